"""The `defaults` and `experiments` tables."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from monitor.config.rules import read_guardrail, read_primary, read_rules
from monitor.config.settings import Settings
from monitor.config.source import Setting, inherit, read_source
from monitor.plan import units
from monitor.plan.experiment import MOST_ARMS, Experiment
from monitor.plan.model import Guardrail, Outcome, Plan, Policy
from monitor.plan.schedule import read_schedule, read_zone, schedule_of
from monitor.plan.source import Source
from monitor.plan.table import Findings, Table, mapping

_MEANT_FALSE = {"split", "breach", "restart_on_change", "non_inferiority"}


def read_experiments(root: Table, settings: Settings) -> dict[str, Experiment]:
    defaults, declared = root.table("defaults").values, root.table("experiments")
    experiments = {}
    for name in declared.values:
        own = declared.take(name, mapping, plan=False)
        if "/" in name or not name.strip() or not name.isprintable() or len(name) > 200:
            declared.refuse(name, "a name is up to 200 printable characters, without /")
        if own is None:
            continue
        findings = Findings()
        experiment = _read_experiment(name, Table(_with_defaults(defaults, own), findings), settings)
        for key, message in findings.problems:
            inherited = _has(defaults, key) and not _has(own, key) and message.startswith("unknown key")
            place = f"defaults.{key}" if inherited else f"experiments.{name}.{key}".rstrip(".")
            root.findings.problems.append((place, message))
        if experiment:
            experiments[name] = experiment
    if not declared.values:
        root.refuse("experiments", "is missing; declare one as [experiments.NAME]")
    return experiments


def _has(table: Any, dotted: str) -> bool:
    for key in dotted.split("."):
        if not isinstance(table, Mapping) or key not in table:
            return False
        table = table[key]
    return True


def _with_defaults(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Table by table; `false` takes a default away."""
    merged = dict(defaults)
    for key, value in own.items():
        below = merged.get(key)
        if value is False and below is not None and key not in _MEANT_FALSE:
            del merged[key]
        elif isinstance(value, Mapping) and isinstance(below, Mapping):
            merged[key] = inherit(below, value) if key == "source" else _with_defaults(below, value)
        else:
            merged[key] = value
    return merged


def _read_experiment(name: str, table: Table, settings: Settings) -> Experiment | None:
    findings = table.findings
    description = table.take("description", units.text, plan=False)
    notify = table.take("notify", partial(_channels, settings), tuple(settings.channels), plan=False)
    ongoing = table.take("mode", units.one_of(["test", "ongoing"]), "test") == "ongoing"
    timezone = table.take("timezone", read_zone, "UTC")
    schedule = schedule_of(table.take("schedule", read_schedule, "1d"), timezone)
    start = table.take("start", partial(units.moment, zone=ZoneInfo(timezone)))
    for_each = table.take("for_each", _columns, ())
    outcome, outcome_name = read_primary(table.table("outcome"))
    arms, open_arms = _read_arms(table, outcome, ongoing)
    check_split, split = _read_split(table, arms, ongoing)
    rules = read_rules(table.table("rules"), outcome, ongoing)

    setting = Setting(settings.folder, settings.connections, schedule, start, for_each, arms, open_arms)
    source_table = table.table("source")
    stale_after = source_table.take("stale_after", units.seconds, plan=False)
    source = _source(source_table, outcome, setting, settings)
    guardrails = _read_guardrails(table.table("guardrails"), source_table.values, setting, settings)
    numeric = _time_is_numeric(table)
    table.close()
    if findings.problems or source is None:
        return None
    policy = Policy(source.outcome, rules, tuple(rail for rail, _ in guardrails), ongoing, check_split, split)
    plan = Plan(policy, schedule, arms, open_arms, start.value if start else None, numeric)
    sources = (source, *(source for _, source in guardrails))
    return Experiment(
        name,
        plan,
        sources,
        findings.declared,
        findings.defaults,
        description,
        outcome_name,
        notify,
        stale_after,
    )


def _source(table: Table, outcome: Outcome | None, setting: Setting, settings: Settings) -> Source | None:
    source = read_source(table, outcome, setting)
    table.close()
    if source and source.location.kind == "url":
        settings.secrets.add_credentials(source.location.url or "")
        for _, value in source.location.headers:
            settings.secrets.add(value.rpartition(" ")[2])  # the token, without "Bearer"
    return source


def _read_guardrails(
    tables: Table, inherited: Mapping[str, Any], setting: Setting, settings: Settings
) -> list[tuple[Guardrail, Source]]:
    guardrails = []
    for label in sorted(tables.values):
        table = tables.table(label)
        guardrail = read_guardrail(label, table)
        outcome = guardrail.outcome if guardrail else None
        if outcome and outcome.has_control and not setting.arms:
            table.refuse("", "compares arms, and this experiment has none; use a level or an estimate")
        if outcome and outcome.type == "estimate" and (setting.open_arms or len(setting.arms) > 2):
            table.refuse("type", "an estimate is of one comparison, and this experiment may have several")
        own = table.table("source")
        merged = Table(inherit(inherited, own.values), table.findings, own.place)
        merged.allow("stale_after")
        armless = outcome is not None and outcome.type == "estimate"
        source = _source(merged, outcome, replace(setting, arms=()) if armless else setting, settings)
        table.close()
        if guardrail and source:
            guardrails.append((replace(guardrail, outcome=source.outcome), source))
    return guardrails


def _read_arms(table: Table, outcome: Outcome | None, ongoing: bool) -> tuple[tuple[str, ...], bool]:
    arms, control = table.take("arms", _arms, ()), table.take("control", units.label)
    given = [key for key in ("arms", "control") if key in table]
    if outcome and not outcome.has_control:
        for key in given:
            table.refuse(key, "an estimate, or one group's level, has no arms; pick rows with `source.where`")
        return (), False
    if len(given) == 2:
        table.refuse("control", "replaces `arms`; give one of the two")
    elif outcome and not given:
        table.refuse(
            "arms", 'is missing; list them with the control first, as in ["A", "B"], or give `control`'
        )
    elif ongoing and (control is not None or len(arms) > 2):
        table.refuse(given[0], "an ongoing monitor follows one comparison; list its two `arms`")
    return ((control,), True) if control is not None else (arms, False)


def _read_split(table: Table, arms: tuple[str, ...], ongoing: bool) -> tuple[bool, tuple[float, ...] | None]:
    """Whether the split is checked, and against which shares (None: equal ones)."""
    split = table.take("split", _split, "equal" if arms and not ongoing else False)
    weights = table.values.get("split")
    if isinstance(weights, list) and ("arms" not in table or (arms and len(weights) != len(arms))):
        table.refuse("split", "needs one weight for each name in `arms`")
    return bool(split), split if isinstance(split, tuple) else None


def _split(value: object) -> tuple[float, ...] | str | bool:
    if value is False:
        return False
    if not isinstance(value, list) or len(value) < 2 or min(map(units.number, value)) <= 0:
        raise ValueError("must be a weight above 0 for each arm, as in [50, 50], or false for no check")
    shares = tuple(float(f"{weight / math.fsum(value):.12g}") for weight in value)
    return shares if len(set(shares)) > 1 else "equal"


def _arms(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not 2 <= len(value) <= MOST_ARMS:
        raise ValueError(f'must list 2 to {MOST_ARMS} names with the control first, as in ["A", "B"]')
    arms = tuple(map(units.label, value))
    if len(set(arms)) < len(arms):
        raise ValueError("names an arm twice")
    return arms


def _names(value: object) -> tuple[str, ...]:
    return tuple(map(units.text, value if isinstance(value, list) else [value]))


def _columns(value: object) -> tuple[str, ...]:
    return tuple(name.strip().lower() for name in _names(value))


def _channels(settings: Settings, value: object) -> tuple[str, ...]:
    for name in _names(value):
        if name not in settings.channels:
            # Not quoted back: a URL put here by mistake holds a token.
            known = ", ".join(settings.channels) or "none yet"
            raise ValueError(f"must list names of channels from the [notify] table, which has: {known}")
    return tuple(dict.fromkeys(_names(value)))


def _time_is_numeric(table: Table) -> bool | None:
    times = {key: value for key, value in table.findings.declared.items() if isinstance(value, units.Time)}
    numbers = [key for key, time in times.items() if time.numeric]
    if numbers and len(numbers) < len(times):
        other = next(key for key in times if key not in numbers)
        table.refuse(
            numbers[0], f'is a plain number, unlike `{other}`; give it a unit or a date ("7d", 2027-01-04)'
        )
    return bool(numbers) if times else None
