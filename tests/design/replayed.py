"""Simulated experiments through the real `monitor replay`, to hold `monitor design` against.

The data are drawn here, from the effect's definition, without the design package.
"""

from typing import NamedTuple

import numpy as np


class Replayed(NamedTuple):
    stop: float
    abandon: float
    mean_samples: float
    samples_error: float  # the standard error of the mean
    runs: int

    def agrees_with(self, design, row):
        """Whether a row of `design`'s is within 3.5 standard errors, its own included if it simulated."""
        said, both = design["operating"][row], 1 + self.runs / (design["runs"] or np.inf)
        errors = {
            name: np.sqrt(said[name] * (1 - said[name]) / self.runs + 1e-6) for name in ("stop", "abandon")
        }
        errors["mean_samples"] = self.samples_error + 1e-6
        return all(
            abs(getattr(self, name) - said[name]) <= 3.5 * np.sqrt(both) * error
            for name, error in errors.items()
        )


def treated(outcome, baseline, effect):
    measure = outcome.get("measure", "difference")
    if measure == "odds_ratio":
        return 1 / (1 + (1 - baseline) / baseline / effect)
    if measure == "level" or outcome["type"] == "estimate":
        return effect
    return baseline + effect if measure == "difference" else baseline * effect


def totals(random, kind, value, sd, n, runs):
    """Columns of running totals by (run, review), at sample sizes `n`."""
    added, shape = np.diff(n, prepend=0), (runs, len(n))
    if kind == "binary":
        return {"n": n, "events": random.binomial(added.astype(int), value, shape).cumsum(axis=1)}
    if kind == "poisson":
        return {"exposure": n, "events": random.poisson(value * added, shape).cumsum(axis=1)}
    sums = random.normal(value * added, sd * np.sqrt(added), shape)
    if kind == "estimate":
        return {"n": n, "estimate": sums.cumsum(axis=1) / n, "se": sd / np.sqrt(n)}
    squares = sd**2 * random.chisquare(added - 1, shape) + sums**2 / added
    return {"n": n, "sum": sums.cumsum(axis=1), "sum_squares": squares.cumsum(axis=1)}


def write_data(project, plan, design, effect, baseline, sd, runs, seed):
    random, outcome = np.random.default_rng(seed), plan["outcome"]
    arms, reviews = plan.get("arms", [None]), np.arange(1, design["reviews"] + 1)
    weights = plan.get("split") or [1] * len(arms)
    lines = []
    for place, (arm, weight) in enumerate(zip(arms, weights)):
        value = baseline if arm and not place else treated(outcome, baseline, effect)
        n = reviews * design["per_review"] * weight / min(weights)
        n = n if outcome["type"] == "poisson" else np.floor(n + 1e-6)
        columns = {"run": np.arange(runs)[:, np.newaxis], "time": reviews}
        columns |= totals(random, outcome["type"], value, sd, n, runs)
        cells = zip(
            *(np.broadcast_to(column, (runs, len(n))).ravel().tolist() for column in columns.values())
        )
        lines += [(arm, *row) if arm else row for row in cells]
    project.rows(",".join(["arm"] * bool(arms[0]) + list(columns)), *lines)


def replay(project, plan, design, effect, *, baseline=0.0, sd=1.0, runs=1_000, seed=1):
    """How `runs` experiments end under the prior and rules in `design`, which is that command's JSON."""
    write_data(project, plan, design, effect, baseline, sd, runs, seed)
    template = plan | {"for_each": ["run"]}
    template |= {"rules": design["rules"], "outcome": plan["outcome"] | {"prior": design["prior"]}}
    project.declare_all({"x": template})
    last = {row["experiment"]: row for row in project.json("replay")}.values()
    assert len(last) == runs
    reasons = np.array([row["reason"] for row in last])
    samples = np.array([row["data_time"] for row in last]) * design["per_review"]
    stop, abandon = ((reasons == reason).mean() for reason in ("stop_rule", "abandon_rule"))
    return Replayed(stop, abandon, samples.mean(), samples.std() / np.sqrt(runs), runs)
