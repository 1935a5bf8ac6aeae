"""Every chart of one experiment, as the page's script takes them."""

from typing import Any

from monitor.store import Store
from monitor.web.dossier import Dossier
from monitor.web.posteriors import posterior_charts
from monitor.web.trends import Trends


def figures(store: Store, dossier: Dossier) -> dict[str, Any]:
    if dossier.review is None:
        return {"charts": {}}
    trends = Trends(store, dossier)
    return {
        "arms": list(trends.arms),
        "lead": trends.arms[dossier.lead["arm"]],
        "reviews": list(trends.position),
        "time": trends.time,
        "charts": trends.charts() | posterior_charts(dossier, dossier.review),
    }
