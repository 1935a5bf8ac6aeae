"""How soon an ongoing monitor notices a change, and how often it sees one that is not there.

Seeded simulations through the step that decides every review. Run `python -m benchmarks.ongoing`.
"""

from typing import NamedTuple

import numpy as np

from monitor.evidence import Evidence, Moments
from monitor.plan.model import AbandonRule, Outcome, Policy, Rules, StopRule
from monitor.plan.outcomes import TYPES
from monitor.plan.points import Points
from monitor.plan.state import fresh_state
from monitor.plan.step import Reason, step


class History(NamedTuple):
    """By (review, run)."""

    changed: np.ndarray
    working: np.ndarray
    not_working: np.ndarray


def monitor_of(kind, measure, threshold, adjustment=None, **rules):
    prior = None if adjustment else TYPES[kind].default_prior
    outcome = Outcome(kind, measure, threshold, prior=prior, adjustment=adjustment)
    return Policy(outcome, Rules(StopRule(0.95), AbandonRule(0.10), **rules), ongoing=True, check_split=False)


def reviews_of(policy, totals, times=None, numeric=True):
    """A review of each row of `totals`, which is (review, run, arm)."""
    runs = totals.values.shape[1]
    state, yes = fresh_state(policy, runs, 1), np.ones(runs, dtype=bool)
    for row, time in enumerate(range(len(totals.values)) if times is None else times):
        time = np.full(runs, float(time))
        points = Points(yes, ~yes, time, yes & numeric, time, time)
        review, state = step(policy, state, [Evidence(totals[row])], points, detailed=False)
        yield review


def simulate(policy, periods):
    rows = [
        (review.chart.change_detected, review.reason) for review in reviews_of(policy, periods.accumulate())
    ]
    changed, reasons = map(np.array, zip(*rows))
    return History(changed, reasons == Reason.stop_rule, reasons == Reason.abandon_rule)


def arms(treatment, control=None):
    control = np.zeros_like(treatment.values) if control is None else control.values
    return Moments(np.stack([control, treatment.values], axis=-2))


def estimates(rng, effect, se=2.5, spread=1.0):
    return arms(Moments.of_estimate(rng.normal(effect, spread * se), se))


def delay(happened, after):
    """The median number of periods until it first happens."""
    return np.median(np.where(happened[after:].any(axis=0), happened[after:].argmax(axis=0) + 1, np.inf))


def binary(rng, rate, n):
    n = np.broadcast_to(n, rate.shape)
    return Moments.of_counts(rng.binomial(n, rate), n)


def poisson(rng, rate, exposure):
    return Moments.of_counts(rng.poisson(rate * exposure), exposure)


def units(values, second=0.0):
    """Moments over the last axis."""
    values, second = np.broadcast_arrays(values, second)
    x, y = (column - column.mean(axis=-1, keepdims=True) for column in (values, second))
    return Moments.of(
        n=values.shape[-1],
        mean=values.mean(axis=-1),
        m2=(x * x).sum(axis=-1),
        aux_mean=second.mean(axis=-1),
        aux_m2=(y * y).sum(axis=-1),
        cross=(x * y).sum(axis=-1),
    )
