"""`monitor design`: how a plan's rules behave, and better ones."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigPath, Format, FormatOption
from monitor.errors import UsageError

if TYPE_CHECKING:
    from monitor.design.optimize import Goal
    from monitor.design.study import Study
    from monitor.plan.experiment import Experiment
    from monitor.plan.model import Plan


def _option(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **limits)


def design(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An experiment or a template.")],
    config: ConfigPath = DEFAULT_CONFIG,
    form: FormatOption = Format.table,
    baseline: Annotated[str | None, _option("VALUE", "The control's rate or mean, such as 0.1.")] = None,
    sd: Annotated[float | None, _option("SD", "The standard deviation of one sample.")] = None,
    se: Annotated[
        float | None, _option("SE", "The standard error of one review's data; of the log, for a ratio.")
    ] = None,
    effect: Annotated[
        str | None, _option("SIZE", "The effect that you hope for, such as 1pp or +5%.")
    ] = None,
    per_review: Annotated[float | None, _option("N", "The samples per arm that each review adds.")] = None,
    reviews: Annotated[int | None, _option("K", "The number of reviews.", min=1, max=10**8)] = None,
    arms: Annotated[
        int | None, _option("N", "How many arms, where the plan names only a control.", min=2, max=20)
    ] = None,
    runs: Annotated[
        int | None, _option("N", "Simulate this many experiments, whatever the plan.", min=100, max=10**7)
    ] = None,
    optimize: Annotated[
        bool, typer.Option("--optimize", help="Propose the rules that decide soonest.")
    ] = False,
    false_stop_rate: Annotated[
        str | None, _option("RATE", "To allow at the threshold; 0.05 by default.")
    ] = None,
    power: Annotated[str | None, _option("RATE", "The chance to stop at --effect; 0.8 by default.")] = None,
    max_factor: Annotated[
        float | None,
        _option(
            "X", "Keep max_samples under X times what a single look needs; 1.6 by default.", min=1, max=100
        ),
    ] = None,
) -> None:
    """Show how often a plan stops, abandons or runs out, and propose better rules. It reads no data."""
    from monitor.cli import output
    from monitor.config import load_config
    from monitor.design.request import Request
    from monitor.design.study import COLUMNS, as_declared, optimized

    experiment = _find(load_config(config).experiments, name)
    request = Request(baseline, sd, se, effect, per_review, reviews, arms)
    goal = _goal(experiment, false_stop_rate, power, max_factor)
    if not optimize and (false_stop_rate or power or max_factor):
        raise UsageError("--false-stop-rate, --power and --max-factor are goals for --optimize; add it")
    plan = experiment.plan
    study = optimized(plan, request, goal, runs) if optimize else as_declared(plan, request, runs)
    if form == Format.json:
        output.json(study.record)
    elif form == Format.csv:
        output.data(form, COLUMNS, study.rows)
    else:
        _show(plan, study, assumed=reviews is None and (per_review is None or bool(study.scenario.limit)))
        if optimize:
            _propose(experiment, study, goal)


def _find(experiments: "dict[str, Experiment]", name: str) -> "Experiment":
    from monitor.plan.experiment import declared_name
    from monitor.plan.units import nearest

    if declared_name(name) not in experiments:
        raise UsageError(f"The config has no experiment {name}; the nearest is {nearest(name, experiments)}")
    return experiments[declared_name(name)]


def _goal(
    experiment: "Experiment", false_stop_rate: str | None, power: str | None, max_factor: float | None
) -> "Goal":
    from monitor.design.optimize import Goal
    from monitor.design.request import option
    from monitor.plan import units

    goal = Goal(
        option("--false-stop-rate", units.probability, false_stop_rate or Goal.false_stop_rate),
        option("--power", units.probability, power or Goal.power),
        option("--max-factor", units.number, max_factor or Goal.max_factor),
        free_prior=not any(key.startswith("outcome.prior.") for key in experiment.declared),
    )
    if not 1e-5 <= goal.false_stop_rate < 0.5 <= goal.power <= 0.9999:
        raise UsageError("--false-stop-rate lies from 0.00001 to under 0.5, and --power from 0.5 to 0.9999")
    return goal


def _show(plan: "Plan", study: "Study", assumed: bool) -> None:
    from monitor.cli import output
    from monitor.plan import units, words

    scenario, (_, method, reviews) = study.scenario, study.found
    numeric = scenario.clock.numeric
    pace = f" of {units.figure(scenario.per_review)} samples per arm" if scenario.counted else ""
    if len(set(scenario.sizes) - {0}) > 1:
        pace = pace.replace("per arm", "in the smallest arm")
    step = "one step of `time` apart" if numeric else str(plan.schedule)
    guess = (
        " That number is assumed: give --reviews to change it."
        if assumed and not scenario.rules.max_duration
        else ""
    )
    output.say(f"Up to {reviews:,} review{'s' * (reviews != 1)}{pace}, {step}.{guess}")
    names: dict[float, list[str]] = {}
    for name, effect in study.effects.items():
        names.setdefault(effect, []).append(name)
    rows = {
        effect: [
            f"{words.effect(scenario.outcome, effect)} ({', '.join(names[effect])})",
            *(f"{100 * chance:.1f}%" for chance in chances),
            "-" if samples is None else units.figure(samples),
            units.span(round(duration, 1), numeric),
        ]
        for effect, *chances, samples, _, duration in study.rows
    }
    print()
    header = ("True effect", "Stop", "Abandon", "Inconclusive", "Samples", "Time")
    output.table(header, list(rows.values()), right=range(1, 6))
    print()
    false_stops = study.found.rates[list(study.effects).index("threshold")].stop
    output.say(
        f"The false-stop rate, at the threshold, is {units.percent(false_stops)}. Samples and time are means. "
        f"The chances are {method.how}, and good to about {100 * method.error(0.5):.1g} points."
    )
    for note in _notes(plan, study):
        output.say(note)


def _notes(plan: "Plan", study: "Study") -> list[str]:
    policy, treatments = plan.policy, study.scenario.treatments
    notes = {
        f"All {treatments} treatments have the row's effect, and a stop adopts any one of them.": treatments
        > 1,
        "One treatment is assumed; give --arms for more.": plan.open_arms and treatments == 1,
        "Inconclusive includes experiments that are still running.": study.scenario.limit
        and not policy.rules.max_samples,
        'For an ongoing monitor, these are its first reading: "working", "not working" or none.': policy.ongoing,
        "Guardrails are taken not to interfere; `monitor check` says how often they would.": policy.guardrails,
    }
    return [note for note, applies in notes.items() if applies]


def _propose(experiment: "Experiment", study: "Study", goal: "Goal") -> None:
    from monitor.cli import output
    from monitor.design.spelling import toml
    from monitor.plan.units import figure

    record, fixed = study.record, study.fixed_horizon or 0
    share = (study.rows[0][4] + study.rows[-1][4]) / 2 / fixed
    tables = {"outcome.prior": record["prior"]} if goal.free_prior else {}
    output.say(
        f"A single look with these error rates needs {figure(fixed)} samples per arm. Over the first and last "
        f"rows, these rules need {share:.0%} of that. Put this in place of the experiment's `rules` table:"
    )
    print(f"\n{toml(experiment.name, tables | {'rules': record['rules']})}")
