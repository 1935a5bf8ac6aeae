"""Ongoing mode: each period's own estimate, the control chart, and changes of level."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.evidence import FIELDS, Array, Evidence, Mask, Moments
from monitor.plan import chart
from monitor.plan.chart import Baseline
from monitor.plan.effects import estimate_effect
from monitor.plan.increments import Increment, increment, period_is_over
from monitor.plan.model import Outcome, Policy
from monitor.plan.periods import Pooled, pool, scatter_of
from monitor.plan.points import Points
from monitor.stats.change import CANDIDATES, Detector, Period, observe

SETTLED = 4  # periods
CLEAR = 3.0  # standard errors on the wrong side of the threshold, for a young monitor to be judged

# A tally is (..., 4, FIELDS): the totals of two arms, then the two parts of their periods' scatter.
ARMS, SCATTER = np.s_[:, :2], np.s_[:, 2:]


class Chart(NamedTuple):
    """By experiment. The first six are on the natural scale, and NaN where there is no point."""

    period_effect: Array
    period_lower: Array
    period_upper: Array
    centre: Array
    limit_lower: Array
    limit_upper: Array
    change_detected: Mask
    settling: Mask  # too few periods have come in, since a change or at all, for the rules to decide
    changed_at: Array  # the time of the first period at the present level; NaN before any change
    level_before: Array  # on the natural scale, where a change is detected
    level_after: Array
    restarted: Mask  # the evidence dates from the change


class Track(NamedTuple):
    """Where the periods have got to. Every array's first axis is the experiment."""

    opened: Array  # the span elapsed when the period in progress began
    reviewed: Array  # and at the last review
    suspect: Mask  # the period in progress holds data that came in under a hold
    wait: Array  # periods to go until the rules may decide
    closed: Array  # the tally up to the period in progress
    first: Array  # the tally of the baseline


class Marks(NamedTuple):
    """Points from which pooling may start: the tally before each, and the time of its first period."""

    start: Array  # the last change
    start_time: Array
    tallies: Array  # the detector's candidates
    times: Array


Part = TypeVar("Part", Track, Marks, Baseline, Detector)


def fresh_memory(policy: Policy, count: int) -> dict[str, NDArray[Any]]:
    """The chart's part of the state of `count` new experiments. Its keys start with "chart_"."""
    never, tally = np.full(count, np.nan), np.zeros((count, 4, FIELDS))
    return _memory(
        Track(never, never, np.zeros(count, dtype=bool), np.full(count, float(SETTLED)), tally, tally),
        Marks(tally, never, np.zeros((count, CANDIDATES, 4, FIELDS)), np.zeros((count, CANDIDATES))),
        Baseline.fresh(count),
        Detector.fresh(count),
    )


def _memory(*parts: Track | Marks | Baseline | Detector) -> dict[str, NDArray[Any]]:
    return {f"chart_{name}": values for part in parts for name, values in zip(part._fields, part)}


def _recall(kind: type[Part], state: dict[str, NDArray[Any]]) -> Part:
    return kind(*(state[f"chart_{name}"] for name in kind._fields))


def _where(rows: Mask, new: NDArray[Any], old: NDArray[Any]) -> NDArray[Any]:
    return np.where(rows.reshape(-1, *(1,) * (new.ndim - 1)), new, old)


def _updated(rows: Mask, new: Part, old: Part) -> Part:
    return new if rows.all() else type(new)(*(_where(rows, *pair) for pair in zip(new, old)))


@np.errstate(all="ignore")  # rows with no period are worked out too, and then left out
def advance(
    policy: Policy, state: dict[str, NDArray[Any]], evidence: Evidence, points: Points, held: Mask
) -> tuple[Chart, Evidence, dict[str, NDArray[Any]]]:
    """This review's chart, the evidence that the rules should judge, and the chart's new memory."""
    outcome, rules = policy.outcome, policy.rules
    track, marks = _accept_lower_counts(_recall(Track, state), _recall(Marks, state), evidence.arms, held)
    baseline, detector = _recall(Baseline, state), _recall(Detector, state)

    step = increment(outcome, evidence.arms, Moments(track.closed[ARMS]))
    period = chart.as_period(outcome, step.arms)
    over, opened = period_is_over(rules.period, points, track.opened, track.reviewed)
    sound = step.grew & step.possible & ~track.suspect & ~held
    charted = over & sound & np.isfinite(period.value)
    # A step that is too small, or that shrank, stays open. One that is no sample is closed as a gap.
    closes = charted | (over & step.grew & ~sound & ~held)
    own, now = _tallies(outcome, step, sound, evidence.arms, track.closed)

    grows = charted & (baseline.periods < rules.chart_baseline)
    if grows.any():
        moving_range = np.abs(period.value - detector.previous[:, 0])
        baseline = _updated(grows, baseline.extended(outcome, step.arms, moving_range), baseline)
        track = track._replace(first=_where(grows, Moments(track.first).merged(own).values, track.first))
    changed, periods, moved, detector = _detect(detector, period, charted, marks, track.closed, points.time)
    # A young monitor waits by the clock, as its steps may never be samples; after a change, for data.
    counts = closes | (over & ~held & np.isnan(marks.start_time))
    wait = np.where(changed, SETTLED - periods, track.wait - counts)
    track = Track(
        np.where(closes, points.elapsed, opened),
        points.elapsed,
        (track.suspect | (held & ~step.shrank)) & ~closes,
        np.maximum(wait, 0),
        _where(closes, now, track.closed),
        track.first,
    )

    restarted = np.isfinite(moved.start_time) & rules.restart_on_change
    judged, unsound = _evidence(
        outcome, evidence, _where(step.shrank, track.closed, now), now, moved, restarted
    )
    waiting = (track.wait > 0) & rules.restart_on_change
    if (waiting & ~restarted).any():
        waiting &= restarted | _falls_just_short(outcome, evidence.arms)
    drawn = Chart(
        *_draw(outcome, step.arms, charted, track.first, baseline),
        changed,
        waiting | unsound | (restarted & step.shrank),
        moved.start_time,
        *_levels(outcome, changed, marks.start, moved.start, now),
        restarted,
    )
    return drawn, judged, _memory(track, moved, baseline, detector)


def _accept_lower_counts(track: Track, marks: Marks, totals: Moments, held: Mask) -> tuple[Track, Marks]:
    """Totals that fell with no hold were accepted by an amendment. Periods go on from them."""
    closed = Moments(track.closed[ARMS])
    lower = (totals.n < closed.n * (1 - 1e-9)).any(axis=1) & ~held
    if not lower.any():
        return track, marks
    now = np.concatenate([totals.values, track.closed[SCATTER]], axis=1)
    tallies = np.concatenate([marks.start[:, np.newaxis], marks.tallies], axis=1)
    since = Moments(track.closed[:, np.newaxis]).without(Moments(tallies))
    tallies = _where(lower, Moments(now[:, np.newaxis]).without(since).values, tallies)
    return (
        track._replace(closed=_where(lower, now, track.closed)),
        marks._replace(start=tallies[:, 0], tallies=tallies[:, 1:]),
    )


def _tallies(
    outcome: Outcome, step: Increment, sound: Mask, totals: Moments, closed: Array
) -> tuple[Moments, Array]:
    """The tally of the period in progress, and of everything."""
    scatter = _where(sound, scatter_of(outcome, step.arms, totals).values[:, 0], np.zeros(1))
    so_far = Moments(closed[SCATTER]).merged(Moments(scatter)).values
    return Moments(np.hstack([step.arms.values, scatter])), np.hstack([totals.values, so_far])


def _detect(
    detector: Detector, period: Period, charted: Mask, marks: Marks, before: Array, time: Array
) -> tuple[Mask, Array, Marks, Detector]:
    """Where the level has changed, how many periods ago, and the new memory."""
    if not charted.any():
        return charted, np.zeros(len(charted)), marks, detector
    finding, after = observe(detector, period)
    changed, rows = finding.changed & charted, np.arange(len(charted))
    tallies = np.hstack([marks.tallies, before[:, np.newaxis]])
    times = np.hstack([marks.times, time[:, np.newaxis]])
    moved = Marks(
        _where(changed, tallies[rows, finding.likeliest], marks.start),
        np.where(changed, times[rows, finding.likeliest], marks.start_time),
        tallies[rows[:, np.newaxis], finding.kept],
        times[rows[:, np.newaxis], finding.kept],
    )
    return changed, finding.periods, _updated(charted, moved, marks), _updated(charted, after, detector)


def _evidence(
    outcome: Outcome, evidence: Evidence, latest: Array, now: Array, marks: Marks, restarted: Mask
) -> tuple[Evidence, Mask]:
    """What the rules judge, and where the data since a change are no sample that they could judge."""
    arms, scatter, unsound = evidence.arms.values, now[SCATTER], np.zeros_like(restarted)
    if restarted.any():
        since = increment(outcome, Moments(latest[ARMS]), Moments(marks.start[ARMS]))
        unsound = restarted & ~since.possible
        arms = _where(restarted & ~unsound, since.arms.values, arms)
        scatter_since = Moments(now[SCATTER]).without(Moments(marks.start[SCATTER])).values
        scatter = _where(restarted & ~unsound, scatter_since, scatter)
    if outcome.has_control:
        # Periods that disagree replace the totals, which they cannot do if gaps left much out.
        scatter = _where(scatter[:, 1, 1] >= 0.8 * arms[..., 1].sum(axis=1), scatter, np.zeros(1))
    if evidence.scatter is not None and not restarted.all():
        # The source's rows may be finer than the periods. Whichever disagree more have the say.
        rows = evidence.scatter.values[:, 0]
        by_rows, by_periods = (_pooled(outcome, arms, values) for values in (rows, scatter))
        wider = by_periods.effect.se > by_rows.effect.se
        scatter = _where(~restarted & (by_rows.disagree & ~wider)[:, 0], rows, scatter)
    return Evidence(Moments(arms), Moments(scatter[:, np.newaxis])), unsound


def _pooled(outcome: Outcome, arms: Array, scatter: Array) -> Pooled:
    control, treatment = Moments(arms[:, :1]), Moments(arms[:, 1:])
    summed = estimate_effect(outcome, control, treatment)
    return pool(outcome, Moments(scatter[:, np.newaxis]), summed, treatment.weight)


def _falls_just_short(outcome: Outcome, arms: Moments) -> Mask:
    """Until periods have shown how much they vary, one poor day must not raise the alarm."""
    estimate, se, _ = estimate_effect(outcome, arms[:, 0], arms[:, 1])
    margin = (estimate - outcome.scale.to_analysis(outcome.threshold)) * (1 if outcome.higher else -1)
    just_short: Mask = (margin < 0) & (margin > -CLEAR * se)
    return just_short


def _draw(outcome: Outcome, arms: Moments, charted: Mask, first: Array, baseline: Baseline) -> list[Array]:
    """The period's estimate and interval, the centre line and the limits."""
    total = chart.best_reading(outcome, Moments(first[ARMS]))
    centre = total.value
    if outcome.has_control:
        pooled = _pooled(outcome, first[ARMS], first[SCATTER])
        centre = np.where(pooled.disagree[:, 0], pooled.effect.estimate[:, 0], centre)
    value, sigma = chart.best_reading(outcome, arms).value, baseline.sigma(outcome, total, arms)
    lines = np.array(
        [value, *chart.interval(outcome, arms, value, sigma), centre, centre - 3 * sigma, centre + 3 * sigma]
    )
    lines = np.where(charted, lines, np.nan)
    lines[3] = centre
    return list(chart.on_natural_scale(outcome, lines))


def _levels(outcome: Outcome, changed: Mask, *tallies: Array) -> list[Array]:
    """The level between each tally and the next."""
    if not changed.any():
        return [np.full(len(changed), np.nan)] * 2
    spans = (
        increment(outcome, Moments(later[ARMS]), Moments(earlier[ARMS])).arms
        for earlier, later in zip(tallies, tallies[1:])
    )
    levels = np.array([chart.best_reading(outcome, arms).value for arms in spans])
    return list(chart.on_natural_scale(outcome, np.where(changed, levels, np.nan)))


def describe(chart: Chart, row: int, effect: Callable[[float], str], when: Callable[[float], str]) -> str:
    """Sentences on a change of level for one experiment's explanation, or nothing."""
    if chart.change_detected[row]:
        before, after = effect(chart.level_before[row]), effect(chart.level_after[row])
        pooling = "Pooling restarts there" if chart.restarted[row] else "All the data are still pooled"
        return f"The level moved from {before} to {after} at {when(chart.changed_at[row])}. {pooling}."
    if chart.restarted[row]:
        return f"Only the data from {when(chart.changed_at[row])} on are pooled, as the level moved then."
    return ""
