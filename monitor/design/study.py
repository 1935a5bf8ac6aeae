"""A plan's behaviour as declared or as optimised, ready to print."""

from dataclasses import dataclass, replace
from typing import Any

from monitor.design.operating import Operating, operating
from monitor.design.optimize import Goal, fixed_horizon, lead_at, optimize
from monitor.design.request import Request, effects_of, scenario_of
from monitor.design.scenario import Scenario
from monitor.design.spelling import plain, spelt_prior, spelt_rules
from monitor.errors import UsageError
from monitor.plan import words
from monitor.plan.model import Plan

COLUMNS = ("effect", "stop", "abandon", "inconclusive", "mean_samples", "mean_reviews", "mean_duration")


@dataclass(frozen=True)
class Study:
    scenario: Scenario
    effects: dict[str, float]
    found: Operating
    fixed_horizon: float | None = None  # samples per arm, where the rules were optimised

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        """By effect, with `COLUMNS`. A duration is in seconds, or on the data's scale."""
        scenario = self.scenario
        return [
            (
                effect,
                rates.stop,
                rates.abandon,
                rates.inconclusive,
                rates.mean_reviews * scenario.per_review if scenario.counted else None,
                rates.mean_reviews,
                scenario.clock.elapsed(rates.mean_reviews),
            )
            for effect, rates in zip(self.effects.values(), self.found.rates)
        ]

    @property
    def record(self) -> dict[str, Any]:
        scenario, method = self.scenario, self.found.method
        return {
            "prior": spelt_prior(scenario.outcome),
            "rules": spelt_rules(scenario.rules, scenario.clock.numeric),
            "per_review": plain(scenario.per_review) if scenario.counted else None,
            "operating": [dict(zip(COLUMNS, row)) for row in self.rows],
            "reviews": self.found.reviews,
            "method": method.name,
            "runs": method.runs,
            "error": method.error(0.5),
            "fixed_horizon_samples": self.fixed_horizon,
        }


def as_declared(plan: Plan, request: Request, runs: int | None = None) -> Study:
    scenario = scenario_of(plan, request).with_horizon()
    effects = effects_of(scenario, request)
    return Study(scenario, effects, operating(scenario, list(effects.values()), runs))


def optimized(plan: Plan, request: Request, goal: Goal, runs: int | None = None) -> Study:
    if plan.policy.ongoing:
        raise UsageError(
            "An ongoing monitor has no last sample to optimise; to hold its false stops down, "
            "declare stop = { always_valid = 0.05 }"
        )
    if request.per_review is not None and request.reviews:
        raise UsageError("--optimize chooses `max_samples`, so give only one of --per-review and --reviews")
    scenario = scenario_of(plan, request, sizing=True)
    if scenario.treatments > 1:
        raise UsageError("--optimize is for one comparison; leave it out to see the rates for several arms")
    effects, outcome = effects_of(scenario, request), scenario.outcome
    if "hoped for" not in effects or lead_at(scenario, effects["hoped for"]) <= 0:
        raise UsageError(
            f"--optimize needs the effect that you hope for, as --effect; it must be "
            f"{'above' if outcome.higher else 'below'} the threshold of {words.effect(outcome, outcome.threshold)}"
        )
    reviews = None
    if request.per_review is None:
        allowed = scenario.clock.assumed_reviews(scenario.rules)
        reviews = (
            min(request.reviews or allowed, allowed)
            if scenario.rules.max_duration
            else request.reviews or allowed
        )
    goal = replace(goal, reviews=reviews)
    scenario, found = optimize(scenario, goal, list(effects.values()), runs)
    return Study(scenario, effects, found, fixed_horizon(scenario, goal, effects["hoped for"]))
