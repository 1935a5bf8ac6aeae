"""A self-starting detector of changes of level, for a batch of series, in constant memory.

It keeps a few candidate change points. At each, it compares the periods before with those after by a t
statistic, whose variance is the sampling error plus the variation between periods that moving ranges show.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from monitor.evidence import Array, Mask, share

CANDIDATES = 3
SIGNAL = 1e-4  # the one-sided p-value at the likeliest candidate; set by benchmarks/ongoing.py
LONE = 2.0  # in SDs: the most that a period counts for, unless a neighbour bears it out
BUSY = 3.0  # the most periods that a large one counts for, as size does not average out a bad day
HISTORY = 10.0  # the same for the first, which may hold many days
FADE = 0.99  # how much of the moving ranges each new period leaves

# Sums over periods, each with a weight w, a value x, a size and a sampling variance v.
PERIODS, W, WX, WW, WW_PER_SIZE, WWV = range(6)


class Period(NamedTuple):
    """By series."""

    value: Array
    variance: Array  # from sampling; NaN where the period cannot tell
    size: Array  # sampling variance goes with its inverse


class Detector(NamedTuple):
    """Every array's first axis is the series."""

    seen: Array  # how many periods
    log_size: Array  # of a typical period
    previous: Array  # the last Period, its weight, and the value that it counted for
    ranges: Array  # moving ranges' weight, their sampling variance, their sum but for two, and those two
    residuals: Array  # the last one, their squares, and the products of neighbours
    sums: Array  # since the last change
    candidates: Array  # the sums as they stood before each candidate's first period
    persistence: Array  # as it stood then too: a change would pass for it afterwards

    @classmethod
    def fresh(cls, count: int) -> "Detector":
        shapes = (), (), (5,), (5,), (3,), (6,), (CANDIDATES, 6), (CANDIDATES,)
        return cls(*(np.zeros((count, *shape)) for shape in shapes))


class Finding(NamedTuple):
    """Candidates are numbered as they were kept, and the newest period comes last."""

    changed: Mask
    likeliest: NDArray[Any]
    periods: Array  # since the likeliest candidate
    kept: NDArray[Any]  # (series, CANDIDATES)


def observe(detector: Detector, period: Period) -> tuple[Finding, Detector]:
    """Take in one more period of every series."""
    seen, sums = detector.seen, _with_first_reweighed(detector, period)
    # The first period may hold a long history, so it says nothing of the typical size.
    log_size = detector.log_size + (np.log(period.size) - detector.log_size) / np.clip(seen, 1, 20)
    weight = np.minimum(period.size / np.exp(log_size), BUSY)
    usual = share(sums[:, WWV], sums[:, WW_PER_SIZE]) / period.size
    period = period._replace(variance=np.where(np.isnan(period.variance), usual, period.variance))
    ranges = _with_range(detector, period, weight)
    between = _between_periods(ranges) + (1e-10 * period.value) ** 2  # rounding error is no change
    sd = np.sqrt(np.maximum(period.variance, usual) + between)
    residuals = _with_residual(detector, share(period.value - share(sums[:, WX], sums[:, W]), sd))
    persistence = np.column_stack([detector.persistence, _persistence(detector)])
    counted, sums = _tamed(detector.previous, sums, period.value, sd)
    candidates = np.concatenate([detector.candidates, sums[:, np.newaxis]], axis=1)
    sums = sums + _sums_of(period._replace(value=counted), weight)
    finding = _search(candidates, sums, between, persistence, freedom=1 + 2 / 3 * ranges[:, 0])

    rows = np.arange(len(seen))
    dropped = candidates[rows, finding.likeliest] * finding.changed[:, np.newaxis]
    candidates = candidates[rows[:, np.newaxis], finding.kept] - dropped[:, np.newaxis]
    candidates *= candidates[..., :1] > 0
    previous = np.stack([*period, weight, counted], axis=1)
    persistence = persistence[rows[:, np.newaxis], finding.kept]
    return finding, Detector(
        seen + 1, log_size, previous, ranges, residuals, sums - dropped, candidates, persistence
    )


def _sums_of(period: Period, weight: Array) -> Array:
    square = weight**2
    sums = [np.ones_like(weight), weight, weight * period.value, square]
    return np.stack([*sums, share(square, period.size), square * period.variance], axis=1)


def _with_first_reweighed(detector: Detector, period: Period) -> Array:
    """The second period shows how many periods the first was worth."""
    second = detector.seen == 1
    if not second.any():
        return detector.sums
    first = Period(*detector.previous.T[:3])
    worth = np.minimum(first.size / period.size, HISTORY)
    sums = _sums_of(first, worth)
    sums[:, WW] /= np.maximum(worth, 1)
    return np.where(second[:, np.newaxis], sums, detector.sums)


def _with_range(detector: Detector, period: Period, weight: Array) -> Array:
    value, variance, size, earlier_weight, _ = detector.previous.T
    earlier_weight = np.where(detector.seen == 1, size / period.size, earlier_weight)
    weight = np.minimum(np.minimum(weight, earlier_weight), 1)
    total, sampling, rest, second, largest = FADE * detector.ranges.T
    least, second, largest = np.sort([weight * (period.value - value) ** 2 / 2, second, largest], axis=0)
    sampling = sampling + weight * (period.variance + variance) / 2
    return np.stack([total + weight, sampling, rest + least, second, largest], axis=1)


def _between_periods(ranges: Array) -> Array:
    """The variance beyond sampling error. The two largest ranges are capped: one outlier makes both."""
    total, sampling, rest, second, largest = ranges.T
    others = np.maximum(total - 2, 1e-9)
    cap = np.maximum(rest / others, share(sampling, total)) * (5 + 60 / others + 200 / others**2)
    cap = np.where(cap > 1e-12 * largest, cap, np.inf)  # a series that never moved sets no scale
    spread = rest + np.minimum(second, cap) + np.minimum(largest, cap)
    return share(np.maximum(spread - sampling, 0), total)


def _with_residual(detector: Detector, residual: Array) -> Array:
    last, squares, products = detector.residuals.T
    residual = np.clip(residual, -LONE, LONE) * (detector.seen > 0)
    return np.stack([residual, FADE * squares + residual**2, FADE * products + residual * last], axis=1)


def _persistence(detector: Detector) -> Array:
    """How far moving ranges understate the variance of a run, where good days follow good days (AR(1))."""
    _, squares, products = detector.residuals.T
    correlation = np.maximum(products / (squares + 1), 0)
    # Shrunk to 0 within a standard error of it, or every monitor would be slower for chance.
    correlation = np.clip(correlation - share(1, correlation * detector.ranges[:, 0]), 0, 0.8)
    return share(1 + correlation, (1 - correlation) ** 2)


def _tamed(previous: Array, sums: Array, value: Array, sd: Array) -> tuple[Array, Array]:
    """What this period counts for, and the sums with as much of the last one as this bears out."""
    earlier, _, _, weight, earlier_counted = previous.T
    level = share(sums[:, WX], sums[:, W])
    now, then = value - level, earlier - level
    support = np.where(now * then > 0, 2 * np.minimum(np.abs(now), np.abs(then)), 0)
    reach = np.maximum(LONE * sd * (1 + share(3, sums[:, PERIODS])), support)
    counted = np.where(sums[:, PERIODS] > 0, level + np.clip(now, -reach, reach), value)
    reach = np.maximum(np.abs(earlier_counted - level), support)
    sums = sums.copy()
    sums[:, WX] += weight * (level + np.clip(then, -reach, reach) - earlier_counted)
    return counted, sums


def _search(candidates: Array, sums: Array, between: Array, persistence: Array, freedom: Array) -> Finding:
    parts = np.stack([candidates, sums[:, np.newaxis] - candidates])  # before and after
    periods, w, wx, ww, ww_per_size, wwv = np.moveaxis(parts, -1, 0)
    # Variance moves with the level. This mix of a run's own and the usual is near the likelihood ratio.
    usual = share(sums[:, WWV], sums[:, WW_PER_SIZE])[:, np.newaxis] * ww_per_size
    sampling = share((wwv + 2 * usual) / 3, w**2).sum(axis=0)
    beyond = between[:, np.newaxis] * share(ww, w**2).sum(axis=0)
    before, after = share(wx, w)
    shift = np.abs(after - before) * (periods[0] > 0)
    t = share(shift, np.sqrt(sampling + beyond))
    likeliest = t.argmax(axis=1)
    at = np.arange(len(t)), likeliest
    since, tested = periods[1][at], share(shift, np.sqrt(sampling + beyond * persistence))[at]
    changed = (since > 1) & (stdtr(freedom, -tested) < SIGNAL)
    # An old candidate has had more chances to look good. The newest always stays.
    promise = np.where(periods[0] > 0, t**2 - np.log(periods[1]), -np.inf)
    places = np.arange(CANDIDATES)
    kept = np.where(places == promise[:, :-1].argmin(axis=1, keepdims=True), CANDIDATES, places)
    return Finding(changed, likeliest, since, kept)
