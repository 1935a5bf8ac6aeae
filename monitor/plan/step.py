"""The one step that decides. The daemon, back-fill, replay, verification and design all call it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.evidence import Array, Evidence, Mask
from monitor.plan import holds, ongoing
from monitor.plan.analysis import Analysis
from monitor.plan.bars import adopting_loses_less, bars_met
from monitor.plan.guardrails import Watch, watch
from monitor.plan.model import Policy, StopRule
from monitor.plan.points import Points
from monitor.plan.state import State

METHOD = 1  # raise it with any change that could alter a logged number or decision


class Reason(IntEnum):
    """Why an arm stands where it does. A review's reason is the first that any of its arms has."""

    stop_rule = 0
    counts_fell = 1
    split_mismatch = 2
    guardrail_unread = 3
    backfilled = 4
    confirming = 5
    guardrail_unclear = 6
    collecting = 7
    too_early = 8
    inconclusive = 9
    abandon_rule = 10
    guardrail = 11
    outranked = 12  # another arm was adopted
    dropped = 13  # at an earlier review


REASONS = [reason.name for reason in Reason]
DECISIONS = [
    "abandon" if reason >= Reason.inconclusive else "continue" if reason else "stop" for reason in Reason
]


class Verdict(NamedTuple):
    """Arrays are (experiment, treatment)."""

    reasons: NDArray[Any]
    favours_stop: Mask  # which rule it is that awaits confirmation, or held at a back-filled point
    probability_best: Array
    chance_to_stop: Array
    memory: State


@dataclass(frozen=True)
class Review:
    verdict: Verdict
    analysis: Analysis
    guardrails: list[Watch]
    new_data: Mask  # by experiment
    elapsed: Array  # likewise
    highest: Array  # totals so far, by (experiment, arm, outcome)
    fell: Mask  # and where they are now lower
    chart: ongoing.Chart | None
    reasons_if_flat: NDArray[Any] | None  # what the default prior would have given, if another is declared

    @property
    def reason(self) -> NDArray[Any]:
        """By experiment."""
        reason: NDArray[Any] = self.verdict.reasons.min(axis=1)
        return reason


class _Situation(NamedTuple):
    """All that bears on a verdict but the primary outcome's posterior."""

    policy: Policy
    state: State
    points: Points
    breached: Mask
    clear: Mask
    hold: NDArray[Any]  # a Reason by experiment, or 0
    settling: Mask
    uncounted: Mask


def step(
    policy: Policy, state: State, evidence: Sequence[Evidence], points: Points, detailed: bool = True
) -> tuple[Review, State]:
    """Review a batch of experiments, given evidence on each of the policy's outcomes.

    Without `detailed`, figures that no rule needs are left out: simulations want only the reasons.
    """
    totals = np.stack([outcome.arms.values for outcome in evidence], axis=2)
    n = totals[..., 0]
    fell = holds.counts_fell(n, state["highest"])
    guardrails = [
        watch(policy, guardrail, evidence[index], fell[..., index], detailed)
        for index, guardrail in enumerate(policy.guardrails, start=1)
    ]
    breached, unread, clear = (np.full_like(state["dropped"], start) for start in (False, False, True))
    for guardrail in guardrails:
        breached, unread, clear = (
            breached | guardrail.breached,
            unread | guardrail.unread,
            clear & guardrail.clear,
        )
    hold = _hold(policy, n[..., 0], fell, unread, ~state["dropped"] & ~breached)

    changed = _changed(totals, state["last"]) & ~state["dropped"][..., np.newaxis]
    uncounted = state["uncounted"] | changed[..., 0]
    points = points.given(np.any(changed[..., 0], axis=1))
    primary, chart, settling = evidence[0], None, np.zeros(len(n), dtype=bool)
    if policy.ongoing:
        chart, primary, memory = ongoing.advance(policy, state, primary, points, held=hold != 0)
        state, settling = (
            _restarted(state | memory, chart.change_detected & policy.rules.restart_on_change),
            chart.settling,
        )

    situation = _Situation(policy, state, points, breached, clear, hold, settling, uncounted)
    analysis = Analysis(policy.outcome, primary, detailed)
    verdict = _judge(situation, analysis)
    flat = _with_flat_prior(situation, analysis) if detailed else None
    memory = {
        "uncounted": uncounted & ~points.scheduled[:, np.newaxis],
        "highest": np.fmax(state["highest"], n),
        "last": np.where(np.isnan(totals[..., 1:2]), state["last"], totals),  # unread is not new
    }
    review = Review(
        verdict,
        analysis,
        guardrails,
        np.any(changed[..., 0], axis=1),
        points.elapsed,
        state["highest"],
        fell,
        chart,
        flat,
    )
    return review, state | verdict.memory | memory


def _hold(policy: Policy, n: Array, fell: Mask, unread: Mask, live: Mask) -> NDArray[Any]:
    with_control = np.hstack([np.ones((len(live), 1), dtype=bool), live])
    return _first(
        0,
        (np.any(np.any(fell, axis=2) & with_control, axis=1), Reason.counts_fell),
        (holds.split_is_off(policy, n, with_control), Reason.split_mismatch),
        (np.any(unread & live, axis=1), Reason.guardrail_unread),
    )


def _changed(totals: Array, last: Array) -> Mask:
    """By (experiment, treatment, outcome): whether either arm moved by more than rounding error."""
    moved = np.any(np.abs(totals - last) > 1e-12 * np.abs(last) + _rounding(last), axis=-1)
    changed: Mask = moved[:, :1] | moved[:, 1:]
    return changed


def _rounding(last: Array) -> Array:
    """Sums in another order differ in their last digits; a mean near 0 does so relative to the spread."""
    slack = np.abs(last) * (0, 1e-9, 0, 1e-9, 0, 1e-9, 1e-9)
    slack[..., 2] = 1e-12 * np.sqrt(np.abs(last[..., 3]) / np.maximum(last[..., 1], 1))
    slack[..., 4] = 1e-12 * np.sqrt(np.abs(last[..., 5]) / np.maximum(last[..., 1], 1))
    return slack


def _restarted(state: State, restart: Mask) -> State:
    again = restart[:, np.newaxis]
    streaks = {key: np.where(again, 0, state[key]) for key in ("stop_streak", "abandon_streak")}
    return state | streaks | {"first_se": np.where(again, np.nan, state["first_se"])}


def _with_flat_prior(situation: _Situation, analysis: Analysis) -> NDArray[Any] | None:
    outcome = analysis.outcome
    flat = None if outcome.normal_prior or outcome.prior is None else analysis.kind.default_prior
    if outcome.prior == flat:
        return None
    return _judge(
        situation, Analysis(replace(outcome, prior=flat), analysis.evidence, intervals=False)
    ).reasons


def _judge(situation: _Situation, analysis: Analysis) -> Verdict:
    policy, state, points, breached, clear, hold, settling, _ = situation
    rules = policy.rules
    held, backfilled = (hold != 0)[:, np.newaxis], points.backfilled[:, np.newaxis]
    live = ~state["dropped"] & ~breached
    is_open, at_maximum = _limits(policy, analysis, points, live)
    is_open &= live & ~held & ~settling[:, np.newaxis]

    first_se = state["first_se"]
    if rules.stop.always_valid is not None:
        first_se = np.where(np.isnan(first_se) & is_open, analysis.effect.se, first_se)
    bars = bars_met(rules, analysis, first_se, at_maximum)
    stop, best = _best_too(rules.stop, analysis, bars.stop & is_open, ~state["dropped"], at_maximum)
    stop &= ~bars.abandon | adopting_loses_less(analysis.posterior)
    abandon = bars.abandon & is_open & ~stop

    stop_streak, stop_confirmed = _confirm(situation, stop, state["stop_streak"], at_maximum)
    abandon_streak, abandon_confirmed = _confirm(situation, abandon, state["abandon_streak"], at_maximum)
    adopted = stop_confirmed & clear
    winner = adopted & (
        np.arange(live.shape[1]) == np.where(adopted, np.nan_to_num(best), -1).argmax(axis=1)[:, np.newaxis]
    )
    reasons = _first(
        Reason.too_early,
        (state["dropped"], Reason.dropped),
        (breached, Reason.guardrail),
        (held, hold[:, np.newaxis]),
        (winner, Reason.stop_rule),
        (abandon_confirmed, Reason.abandon_rule),
        (winner.any(axis=1, keepdims=True), Reason.outranked),
        (at_maximum, Reason.inconclusive),
        (stop_confirmed, Reason.guardrail_unclear),
        ((stop | abandon) & backfilled, Reason.backfilled),
        (stop | abandon, Reason.confirming),
        (is_open, Reason.collecting),
    )
    dropped = state["dropped"]
    if not policy.ongoing:
        final = (reasons == Reason.stop_rule) | (reasons >= Reason.inconclusive)
        reasons = np.where(final & backfilled & ~dropped, Reason.backfilled, reasons)
        # The review that ends a test drops nobody, so that reopening it resumes the arms then live.
        first = reasons.min(axis=1, keepdims=True)
        dropped = dropped | (
            (reasons >= Reason.inconclusive) & (first > Reason.stop_rule) & (first < Reason.inconclusive)
        )
    memory = {
        "dropped": dropped,
        "stop_streak": stop_streak,
        "abandon_streak": abandon_streak,
        "first_se": first_se,
    }
    return Verdict(reasons, stop, best, np.where(live, bars.chance_to_stop, np.nan), memory)


def _limits(policy: Policy, analysis: Analysis, points: Points, live: Mask) -> tuple[Mask, Mask]:
    """Which comparisons have passed the gates, and which experiments (as a column) are at a maximum."""
    rules = policy.rules
    full = analysis.samples >= (rules.max_samples or np.inf)
    # Once the sample is full its rows may cease, and then only the clock can pass a minimum duration.
    elapsed = np.where(full, points.waited[:, np.newaxis], points.elapsed[:, np.newaxis])
    is_open = analysis.passes(rules.min_samples, rules.min_events) & (
        elapsed >= (rules.min_duration or -np.inf) - 1e-9
    )
    out_of_time = points.elapsed[:, np.newaxis] >= (rules.max_duration or np.inf) - 1e-9
    # An arm with no data at all is more likely misnamed than slow, which is no reason to give up.
    return is_open, np.all((full & is_open) | (out_of_time & analysis.present) | ~live, axis=1, keepdims=True)


def _best_too(
    rule: StopRule, analysis: Analysis, stop: Mask, live: Mask, at_maximum: Mask
) -> tuple[Mask, Array]:
    if analysis.intervals:
        best = analysis.probability_best(live)
    elif (rule.probability_best is not None or live.shape[1] > 1) and stop.any():
        best = analysis.probability_best(live & stop.any(axis=1, keepdims=True))
    else:
        best = np.full(stop.shape, np.nan)
    if rule.probability_best is None:
        return stop, best
    # Waiving a rule's only condition would adopt anything.
    waived = at_maximum & (replace(rule, probability_best=None) != StopRule())
    return stop & ((best >= rule.probability_best) | waived), best


def _confirm(
    situation: _Situation, holds_now: Mask, streak: NDArray[Any], at_maximum: Mask
) -> tuple[NDArray[Any], Mask]:
    """The new streak, and where the rule has held for long enough."""
    needed, scheduled = situation.policy.rules.confirm, situation.points.scheduled[:, np.newaxis]
    if needed == 1:
        return streak, holds_now
    streak = np.where(scheduled, np.clip(streak + situation.uncounted, 1, needed) * holds_now, streak)
    return streak, holds_now & ((streak >= needed) | at_maximum)


def _first(otherwise: int, *cases: tuple[Mask, Any]) -> NDArray[Any]:
    """The value of the first case that holds. It is `np.select` at a third of the overhead."""
    chosen: Any = int(otherwise)
    for condition, value in reversed(cases):
        chosen = np.where(condition, value, chosen)
    return np.asarray(chosen)
