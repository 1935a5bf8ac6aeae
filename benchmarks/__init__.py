"""Timings beside peers, and long trials. Run each as `python -m benchmarks.NAME`."""

import compileall
from pathlib import Path

# As pip does when it installs; a checkout may otherwise be compiled anew by every process that is timed.
compileall.compile_dir(Path(__file__).parents[1] / "monitor", quiet=1)
