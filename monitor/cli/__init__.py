"""Arguments in, text out. Each command imports what it needs when it runs, so that all start quickly."""

import os
import sys

from monitor.errors import ConfigError, MonitorError, UsageError


def main() -> None:
    # Our matrices are small: a pool of BLAS threads only takes time to start, and spins beside the daemon.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from monitor.cli.app import app

    try:
        app(prog_name="monitor")
    except MonitorError as error:
        _report(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _report(error: MonitorError) -> None:
    if not isinstance(error, ConfigError):
        print(f"monitor: {error}", file=sys.stderr)
        return
    count = len(error.problems)
    print(f"monitor: the config has {count} mistake{'s' if count > 1 else ''}", file=sys.stderr)
    for problem in error.problems:
        print(f"  {problem}", file=sys.stderr)
