"""Where an outcome's rows come from, and how they are read."""

from dataclasses import dataclass, field
from pathlib import Path

from monitor.plan.model import Outcome
from monitor.plan.schedule import Schedule
from monitor.plan.units import Time

# One value for all arms, or (arm, value) pairs.
PerArm = tuple[tuple[str | None, str], ...]


@dataclass(frozen=True)
class Location:
    """One pull. Experiments that are due together and have equal locations share it."""

    kind: str  # "file", "connection", "url" or "command"
    folder: Path  # the config's
    file: PerArm = ()
    sheet: PerArm = ()
    connection: str | None = None  # its name
    url: str | None = field(default=None, repr=False)  # the connection's, or the one to fetch
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    path: str | None = None  # to the rows in JSON
    query: str | None = None
    encoding: str | None = None
    timeout: float = 60.0
    start: Time | None = None  # the experiment's, only where a query or a command is told it


@dataclass(frozen=True)
class Source:
    """All that it takes to turn a location's rows into one outcome's series."""

    location: Location
    outcome: Outcome
    schedule: Schedule  # gives the time zone, and how finely unit rows must be grouped
    start: Time | None = None
    for_each: tuple[str, ...] = ()
    rows: str | None = None  # "cumulative", "periods" or "units"; None allows one row per arm
    columns: tuple[tuple[str, PerArm], ...] = ()  # by role
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()
    time_format: str | None = None
    lag: float = 0.0
    missing: str | None = None  # "zero" or "skip"
    estimate_scale: str | None = None
    interval_level: float = 0.95
