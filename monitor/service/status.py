"""Where each experiment stands, for `monitor status` and the dashboard."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from monitor.plan.columns import DECISION_HISTORY, HOLDS, ONGOING_READINGS
from monitor.plan.experiment import Experiment, declaration_of, declared_name
from monitor.plan.model import Plan
from monitor.plan.points import utc
from monitor.plan.units import span
from monitor.service.registry import Plans, changed_plan
from monitor.store import Store, outbox

# In the order in which they need a person.
STATES = (
    "plan_changed",
    "failing",
    "hold",
    "stale",
    "overdue",
    "ended",
    "running",
    "waiting",
    "new",
    "paused",
)
OVERDUE = 300.0  # seconds past due, after which no daemon seems to be running

STATUS_COLUMNS = (
    *("experiment", "state", "description", "reading", "note", "next_review"),
    *("forecast_samples", "forecast_at", "forecast", "undelivered"),
    *DECISION_HISTORY[1:],
)
_HEAD = (
    *("name", "plan", "is_template", "description", "decision", "reason"),
    *("reviewed_at", "due_at", "failure", "waiting", "alerts", "new_data_at"),
)


class Standing(NamedTuple):
    name: str
    state: str
    description: str | None = None
    decision: str | None = None
    reason: str | None = None
    reviewed_at: float | None = None
    due_at: float | None = None  # None if no review is to come
    note: str | None = None  # what a person should know about its state
    plan: str | None = None  # the digest; None until registered


def standings(
    store: Store | None, experiments: Mapping[str, Experiment], now: float | None
) -> list[Standing]:
    """Every experiment that is stored or declared, by name. With no `now`, none is overdue."""
    found: dict[str, Standing] = {}
    if store:
        with store.read() as reader:
            heads = reader.head_columns(_HEAD)
        plans, has_members = Plans(store), {declared_name(head[0]) for head in heads if "/" in head[0]}
        declared = [declaration_of(head[0], experiments) for head in heads]
        plans.load(head[1] for head, one in zip(heads, declared) if one and one.digest != head[1])
        for head, experiment in zip(heads, declared):
            standing = _standing(
                head, experiment, plans.changes(experiment, head[1]) if experiment else [], now
            )
            # A template shows only while it has no members, or for trouble of its own.
            if not (head[2] and standing.name in has_members and standing.state != "failing"):
                found[standing.name] = standing
    stored = set(map(declared_name, found))
    for name in experiments.keys() - stored:
        found[name] = Standing(
            name, "new", experiments[name].description, note="Not registered yet: `monitor run` does that."
        )
    return [found[name] for name in sorted(found)]


def _standing(head: Any, experiment: Experiment | None, changes: list[str], now: float | None) -> Standing:
    (
        name,
        plan,
        _,
        description,
        decision,
        reason,
        reviewed_at,
        due_at,
        failure,
        waiting,
        alerts,
        new_data_at,
    ) = head
    state, note = "running", None
    if due_at is None:
        state = "ended"
    elif experiment is None:
        state, note, due_at = "paused", "Not in this config, so it is not reviewed.", None
    elif changes and reviewed_at is not None:
        state, note, due_at = "plan_changed", changed_plan(experiment.name, changes), None
    elif failure and not waiting:
        state, note = "failing", f"No decision, since the last pull failed: {failure}"
    elif reason in HOLDS:
        state = "hold"
    elif "source.stale" in alerts:
        state, note = (
            "stale",
            f"The source has given no new data since {utc(new_data_at):%Y-%m-%d %H:%M} UTC.",
        )
    elif now is not None and now - due_at > OVERDUE:
        state, note = (
            "overdue",
            f"Its review was due {span(now - due_at, False)} ago. Is `monitor run` running?",
        )
    elif reviewed_at is None:
        state, note = (
            "waiting",
            f"Waiting for its first row: {failure}" if failure else "Waiting for its first review.",
        )
    return Standing(name, state, description, decision, reason, reviewed_at, due_at, note, plan)


def details(store: Store | None, chosen: Sequence[Standing]) -> list[dict[str, Any]]:
    """A dict of STATUS_COLUMNS for each: its standing, a forecast, and its latest review's leading row."""
    blank = dict.fromkeys(STATUS_COLUMNS) | {"undelivered": 0}
    found: dict[str, dict[str, Any]] = {
        one.name: blank
        | {"experiment": one.name, "state": one.state, "description": one.description}
        | {"note": one.note, "next_review": utc(one.due_at)}
        for one in chosen
    }
    if store is None:
        return list(found.values())
    plans = Plans(store)
    plans.load(one.plan for one in chosen if one.plan)
    with store.read() as reader:
        for name, row in reader.latest(found).items():
            found[name].update(zip(DECISION_HISTORY, row))
        progress = dict(reader.head_columns(["name", "progress"], found))
    open_tests = defaultdict(list)
    for one in chosen:
        if one.plan and one.decision:
            plan = plans.in_force(None, one.plan)
            if plan.policy.ongoing and one.reason != "manual":
                found[one.name]["reading"] = ONGOING_READINGS[one.decision]
            elif one.state == "running" and one.reason in ("collecting", "too_early"):
                open_tests[plan.policy.key].append((plan, found[one.name], orjson.loads(progress[one.name])))
    for tests in open_tests.values():
        _add_forecasts(tests)
    for backlog in outbox.backlog(store):
        if detail := found.get(backlog.experiment):
            detail["undelivered"] += backlog.undelivered
            if backlog.error:
                detail["note"] = (
                    f"{detail['note'] or ''} Channel {backlog.channel} is behind: {backlog.error}.".strip()
                )
    return list(found.values())


def _add_forecasts(tests: list[tuple[Plan, dict[str, Any], dict[str, Any]]]) -> None:
    import numpy as np

    from monitor.plan.forecast import forecast

    columns = ("posterior_mean", "posterior_sd", "n_control", "n_treatment")
    mean, sd, *sizes = np.array([[detail[name] for name in columns] for _, detail, _ in tests], dtype=float).T
    samples = np.fmin(*sizes)
    factors = forecast(tests[0][0].policy, mean, sd, samples)
    for (plan, detail, progress), factor, n in zip(tests, factors.tolist(), samples.tolist()):
        if not math.isnan(factor):
            detail.update(_forecast(plan, detail, progress["elapsed"], factor, n))


def _forecast(
    plan: Plan, detail: Mapping[str, Any], elapsed: float, factor: float, n: float
) -> dict[str, Any]:
    """If data keep coming as fast as they have."""
    rules = plan.policy.rules
    if elapsed > 0:
        factor = min(
            max(factor, (rules.min_duration or 0) / elapsed), (rules.max_duration or math.inf) / elapsed
        )
    if math.isinf(factor):
        return {"forecast": "No decision is likely within 100 times the data so far."}
    more = None if math.isnan(n) else max(math.ceil(n * (factor - 1)), 1)
    words = (
        f"{factor:.2g} times the data so far"
        if more is None
        else f"{float(f'{more:.2g}'):,.0f} more samples per arm"
    )
    wait, at = elapsed * (factor - 1), None
    if detail["data_time"] is not None:
        words += f", around time {detail['data_time'] + wait:.4g}" if wait > 0 else ""
    # Where the first review found data with no times, nothing says how fast they came.
    elif 0 < wait < 3e9 and elapsed >= plan.schedule.interval(detail["reviewed_at"].timestamp()):
        at = utc(float(round(detail["reviewed_at"].timestamp() + wait)))
        words += f", around {at:%Y-%m-%d}"
    return {
        "forecast_samples": more,
        "forecast_at": at,
        "forecast": f"A decision is likely to need about {words}.",
    }
