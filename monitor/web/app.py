"""The routes."""

from flask import Flask

from monitor.web.site import Site


def create_app(site: Site) -> Flask:
    app = Flask(__name__, static_folder=None)

    @app.get("/healthz")
    def health() -> tuple[str, int]:
        complaint = site.vitals and site.vitals.complaint()
        return (complaint, 503) if complaint else ("ok", 200)

    return app
