"""Alembic revisions. A released one never changes, and none rewrites the log's text."""
