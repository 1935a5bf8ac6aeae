"""Pulls on worker threads: so many at once, fewer on any one connection."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from monitor import sources
from monitor.config import Settings
from monitor.errors import DataError, NoRowsError
from monitor.evidence import Series
from monitor.plan.experiment import Experiment
from monitor.plan.source import Location, Source

log = logging.getLogger("monitor")

Pulled = sources.Reading | DataError
Readings = Sequence[Series | DataError]  # by outcome

_CONTROLS = dict.fromkeys(range(32), " ")
_LONGEST_NAME = 500
_LONGEST_MESSAGE = 2_000


def by_location(experiments: Iterable[Experiment]) -> dict[Location, list[tuple[Experiment, int]]]:
    """Which outcomes of which experiments each location serves."""
    users = defaultdict(list)
    for experiment in experiments:
        for position, source in enumerate(experiment.sources):
            users[source.location].append((experiment, position))
    return users


def pull_safely(
    location: Location, wanted: Sequence[Source], as_of: float, settings: Settings
) -> list[Pulled]:
    """Never raises, and gives failures whose text is fit to store."""
    try:
        pulled = sources.pull(location, wanted, as_of)
    except Exception as error:
        log.exception("reading a source failed in a way that was not foreseen")
        pulled = [DataError(f"the source could not be read: {type(error).__name__}: {error}")] * len(wanted)
    for reading in pulled:
        for part in [reading] if isinstance(reading, DataError) else reading.series.values():
            if isinstance(part, DataError):
                part.args = (storable(str(part), settings),)
    return pulled


def storable(message: str, settings: Settings) -> str:
    return settings.secrets.hidden(message).translate(_CONTROLS)[:_LONGEST_MESSAGE]


def pull_in_turn(experiments: Sequence[Experiment], settings: Settings) -> dict[str, list[Pulled]]:
    """Each experiment's pulls, by outcome, for a command that has nothing else to do meanwhile."""
    found: dict[str, dict[int, Pulled]] = defaultdict(dict)
    for location, users in by_location(experiments).items():
        wanted = [experiment.sources[position] for experiment, position in users]
        for (experiment, position), pulled in zip(
            users, pull_safely(location, wanted, time.time(), settings)
        ):
            found[experiment.name][position] = pulled
    return {name: [parts[position] for position in sorted(parts)] for name, parts in found.items()}


def members(experiment: Experiment, pulled: Sequence[Pulled]) -> tuple[dict[str, Readings], DataError | None]:
    """The series of each experiment that the pull found, and any trouble with the pull as a whole."""
    primary, others = pulled[0], pulled[1:]
    if isinstance(primary, DataError):
        return {}, primary
    found: dict[str, Readings] = {}
    trouble: DataError | None = None if primary.series else NoRowsError(f"{primary.origin} has no rows yet")
    for key, series in primary.series.items():
        name = experiment.member(key)
        if len(name) > _LONGEST_NAME or (not name.isprintable() and name != name.translate(_CONTROLS)):
            trouble = DataError(
                f"{primary.origin}: {name[:60]!r} is too long for a name, or has a control character"
            )
        else:
            found[name] = [series, *(_series(other, key) for other in others)] if others else [series]
    return found, trouble


def _series(pulled: Pulled, key: tuple[str, ...]) -> Series | DataError:
    if isinstance(pulled, DataError):
        return pulled
    return pulled.series.get(key) or NoRowsError(f"{pulled.origin} has no rows for this experiment")


class Workers:
    """Only the dispatcher's thread calls this; `done` is called on the worker's."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._running: Counter[str | None] = Counter()  # by connection; None counts all
        self._turns: dict[str | None, threading.Semaphore] = defaultdict(
            lambda: threading.Semaphore(self.settings.per_connection)
        )

    @property
    def running(self) -> int:
        return self._running[None]

    def has_room(self, location: Location, failing: bool) -> bool:
        """Sources that failed last time leave a quarter of the places to those that work."""
        limits: dict[str | None, int] = {None: self.settings.workers}
        if location.connection:
            limits[location.connection] = self.settings.per_connection
        return all(
            self._running[lane] < max(most * 3 // 4 if failing else most, 1) for lane, most in limits.items()
        )

    def reserve(self, location: Location) -> None:
        self._running.update({None, location.connection})

    def release(self, location: Location) -> None:
        self._running.subtract({None, location.connection})

    def start(
        self, location: Location, wanted: Sequence[Source], as_of: float, done: Callable[[list[Pulled]], None]
    ) -> None:
        """The caller releases the place once it has heard from `done`."""
        self.reserve(location)
        # A guardrail's pull starts with its outcome's, room or not, and waits its turn here.
        turn = self._turns[location.connection] if location.connection else threading.Semaphore()

        def work() -> None:
            with turn:
                pulled = pull_safely(location, wanted, as_of, self.settings)
            done(pulled)

        threading.Thread(target=work, name="pull", daemon=True).start()
