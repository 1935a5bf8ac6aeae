"""The dashboard, its JSON API and the one-file report. Nothing here writes to the store."""

from monitor.web.server import serve, serve_beside

__all__ = ["serve", "serve_beside"]
