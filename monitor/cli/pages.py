"""The commands that make pages: report and serve."""


def report() -> None:
    """Write an experiment's page as one file."""


def serve() -> None:
    """Serve the dashboard without the scheduler."""
