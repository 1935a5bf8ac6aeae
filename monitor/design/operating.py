"""How a plan behaves at given true effects, by the best method that fits it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.design.lattice import Lattice
from monitor.design.normal import normal_rates
from monitor.design.sampling import Poisson
from monitor.design.scenario import Rates, Scenario, Span
from monitor.design.simulate import simulate
from monitor.design.walk import RACES
from monitor.evidence import Array
from monitor.plan.analysis import DEFAULT_MIN_EVENTS
from monitor.plan.model import ConjugatePrior
from monitor.plan.outcomes import TYPES

_PLENTY = 600  # events by the last review, from which counts are as good as normal
_FEWEST_SAMPLES = 20  # at the first review that counts, for an SD to be as good as known
_MOST_CELLS = 2e7
_MOST_SIMULATED_REVIEWS = 250
_COMPARISONS = 250_000  # that one effect's simulation may make in the normal model
_EXACT_COST = 5  # of an exact posterior, in such comparisons


class Method(NamedTuple):
    name: str  # "integration" or "simulation"
    how: str
    slack: float = 0.0  # a rate's error, as a share of √(rate (1 − rate))
    runs: int | None = None

    def error(self, rate: float) -> float:
        """How far off a rate may be: two standard errors, where it was simulated."""
        return self.slack * math.sqrt(rate * (1 - rate))


class Operating(NamedTuple):
    rates: list[Rates]  # by effect
    method: Method
    reviews: int  # at most


_EXACT = Method("integration", "summed over every count that can occur", 1e-4)
_NORMAL = Method("integration", "integrated in the normal model", 2e-4)
_NEARLY_NORMAL = _NORMAL._replace(slack=0.004)
_ROUGH = Method(
    "integration", "approximated in the normal model, as there are too many reviews to simulate", 0.03
)


def operating(scenario: Scenario, effects: Sequence[float], runs: int | None = None) -> Operating:
    """With `runs`, it simulates that many experiments whatever the plan."""
    distinct = list(dict.fromkeys(effects))
    rates, method, reviews = _operating(scenario, distinct, runs)
    return Operating([rates[distinct.index(effect)] for effect in effects], method, reviews)


def _operating(scenario: Scenario, effects: list[float], runs: int | None) -> Operating:
    truths = [scenario.truth(effect) for effect in effects]
    spans = [scenario.span(truth) for truth in truths]
    reviews = max(span.last for span in spans)
    single = scenario.treatments == 1 and scenario.rules.confirm == 1
    if not runs and single and all(_is_normal(scenario, *pair) for pair in zip(truths, spans)):
        exactly = scenario.outcome.type == "estimate" and reviews <= 75
        return Operating(_integrated(scenario, effects), _NORMAL if exactly else _NEARLY_NORMAL, reviews)
    # An experiment that is short of events goes on past `max_samples`.
    events = _least_events(scenario)
    unlucky = scenario.with_rules(min_events=events + 4 * math.sqrt(events))
    last = max(unlucky.span(truth).last for truth in truths)
    counts = isinstance(scenario.sampling, Poisson)
    if not runs and single and counts and scenario.rules.stop.always_valid is None and last <= 1_000:
        lattice = Lattice(scenario, effects, last)
        if lattice.cells <= _MOST_CELLS:
            return Operating(lattice.rates(), _EXACT, reviews)
    if not runs and reviews > _MOST_SIMULATED_REVIEWS:
        rough = (
            _ROUGH if scenario.treatments == 1 else _ROUGH._replace(slack=_ROUGH.slack + 2 / math.sqrt(RACES))
        )
        return Operating(_integrated(scenario, effects), rough, reviews)
    runs = runs or _affordable_runs(scenario, reviews)
    method = Method(
        "simulation", f"simulated, with {runs:,} seeded experiments a row", 2 / math.sqrt(runs), runs
    )
    return Operating([simulate(scenario, effect, runs, last) for effect in effects], method, reviews)


def _integrated(scenario: Scenario, effects: list[float]) -> list[Rates]:
    return [normal_rates(scenario, effect) for effect in effects]


def _least_events(scenario: Scenario) -> float:
    return DEFAULT_MIN_EVENTS if scenario.rules.min_events is None else scenario.rules.min_events


def _is_normal(scenario: Scenario, truth: Array, span: Span) -> bool:
    if not isinstance(scenario.sampling, Poisson):
        return scenario.outcome.type == "estimate" or span.first * scenario.per_review >= _FEWEST_SAMPLES
    present = np.array(scenario.sizes) > 0
    each_review = TYPES[scenario.outcome.type].expected_events(
        truth, scenario.per_review * np.array(scenario.sizes)
    )
    fewest = each_review[present].min()
    # A high `min_events` is passed at a review that is itself a matter of chance.
    least = _least_events(scenario)
    nearest = np.abs(fewest * np.array([span.first - 1, span.first]) - least).min()
    in_doubt = least > 30 and scenario.outcome.has_control and nearest < 3 * math.sqrt(least)
    return bool(fewest * span.last >= _PLENTY and not in_doubt)


def _affordable_runs(scenario: Scenario, reviews: int) -> int:
    cost = (
        reviews
        * scenario.treatments
        * (_EXACT_COST if isinstance(scenario.outcome.prior, ConjugatePrior) else 1)
    )
    return int(np.clip(round(_COMPARISONS / cost, -3), 1_000, 20_000))
