"""The routes that people open."""

import mimetypes

from flask import Blueprint, Response, abort, redirect, request
from flask.typing import ResponseReturnValue

from monitor.web import assets, calculator
from monitor.web.dossier import read_history
from monitor.web.overview import GROUPS
from monitor.web.rendering import link, render
from monitor.web.routing import LARGEST, asked_dossier, asked_overview, site, whole

HISTORY_ROWS = 20
_TYPES = mimetypes.MimeTypes()  # Python's own table: a system's may call a script plain text

pages = Blueprint("pages", __name__)


@pages.get("/")
def overview() -> str:
    search, show = request.args.get("q", ""), request.args.get("show")
    return render(
        "overview.html", overview=asked_overview(), groups=GROUPS, search=search, show=show, live=site().live
    )


@pages.get("/experiments/<name:name>")
def experiment(name: str) -> ResponseReturnValue:
    dossier = asked_dossier(name)
    if dossier.head.is_template and all(one.name != name for one in site().standings()):
        return redirect(link("/", q=f"{name}/"))
    last = min(whole("last", LARGEST), dossier.head.reviews)
    history = read_history(site(), dossier, last, HISTORY_ROWS)
    return render("experiment.html", dossier=dossier, history=history, live=site().live)


@pages.get("/calculator")
def calculate() -> str:
    return render("calculator.html", tabs=calculator.TABS, form=calculator.read_form(request.args))


@pages.get("/static/<name>")
def static(name: str) -> Response:
    if name not in assets.paths():
        abort(404)
    headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    kind = _TYPES.guess_type(name)[0]
    if request.accept_encodings["gzip"]:
        return Response(
            assets.compressed(name), headers=headers | {"Content-Encoding": "gzip"}, mimetype=kind
        )
    return Response(assets.paths()[name].read_bytes(), headers=headers, mimetype=kind)
