"""When a review happens, and how far the experiment has run by then."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple, overload

import numpy as np

from monitor.evidence import Array, Mask


class Point(NamedTuple):
    kind: str  # "scheduled", "backfilled" or "manual"
    scheduled_for: float | None
    time: float  # of the newest row used; the review's own where rows have none
    numeric: bool  # whether `time` is a plain number
    elapsed: float  # the span that the data cover, so that a stalled source runs no clock down
    waited: float  # the span up to the review itself
    stalled: float | None = None  # rows with no time had gone stale: what they cover, unless they are new


class Points(NamedTuple):
    """The same, for a batch."""

    scheduled: Mask
    backfilled: Mask
    time: Array
    numeric: Mask
    elapsed: Array
    waited: Array
    stalled: Array | float = np.nan

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Points":
        kind, _, time, numeric, elapsed, waited, stalled = map(np.array, zip(*points))
        scheduled, backfilled = kind == "scheduled", kind == "backfilled"
        return cls(scheduled, backfilled, time, numeric, elapsed, waited, stalled.astype(float))

    def given(self, new_data: Mask) -> "Points":
        return self._replace(elapsed=np.where(new_data | np.isnan(self.stalled), self.elapsed, self.stalled))


@overload
def utc(moment: float) -> datetime: ...
@overload
def utc(moment: float | None) -> datetime | None: ...
def utc(moment: float | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC)
