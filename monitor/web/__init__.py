"""The dashboard, its JSON API and the one-file report. Nothing here adds to the record."""

from monitor.web.server import serve_beside

__all__ = ["serve_beside"]
