"""An experiment's charts over time."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from monitor.evidence import Array, Mask
from monitor.plan import words
from monitor.plan.columns import CHART
from monitor.plan.model import Guardrail, Policy
from monitor.store import Store, charts
from monitor.web.dossier import Dossier
from monitor.web.drawing import PROBABILITY, Axis, Chart, Layer, effect_axis, layer
from monitor.web.thinning import reviews_to_draw

_FIGURES = ("probability", "effect", "lower", "upper", "loss_adopt", "loss_keep", *CHART)
_COLUMNS = (
    *_FIGURES,
    *("review", "arm", "plan_version", "arm_decision", "reason"),
    *("data_time", "data_as_of", "scheduled_for", "reviewed_at"),
)


class Trends:
    """The reviews that are drawn, on one time axis. Arrays are (treatment, review), NaN for a gap."""

    def __init__(self, store: Store, dossier: Dossier) -> None:
        self.store, self.dossier, self.outcome = store, dossier, dossier.outcome
        self.arms = {row["arm"]: place for place, row in enumerate(dossier.rows)}
        wanted = reviews_to_draw(store, dossier.head, len(self.arms))
        rows = charts.decisions_at(store, dossier.head.name, wanted, _COLUMNS)
        self.rows = [row for row in rows if row.reason != "manual" and row.arm in self.arms]
        self.reviews = list({row.review: row for row in self.rows}.values())
        self.position = {row.review: place for place, row in enumerate(self.reviews)}
        self.versions = np.array([row.plan_version for row in self.reviews])
        self.figures = dict(zip(_FIGURES, self._laid_out(self.rows, len(_FIGURES))))
        # An effect that was measured another way under an earlier plan does not belong on the same axis.
        self.comparable = (
            self._by_plan(lambda policy: _scale_of(policy) == _scale_of(dossier.judged_by.policy)) == 1
        )

    def _laid_out(self, rows: Sequence[Any], columns: int) -> Array:
        values = np.full((columns, len(self.arms), len(self.reviews)), np.nan)
        if rows:
            at = [self.arms[row.arm] for row in rows], [self.position[row.review] for row in rows]
            values[:, at[0], at[1]] = np.array([row[:columns] for row in rows], dtype=float).T
        return values

    def _by_plan(self, read: Callable[[Policy], float | None]) -> Array:
        """At each review, what its own version of the plan says."""
        values = np.full(len(self.reviews), np.nan)
        for number, version in self.dossier.versions.items():
            values[self.versions == number] = read(version.plan.policy)
        return values

    @cached_property
    def time(self) -> dict[str, Any]:
        """The data's own time where that tells the reviews apart."""
        reviews, zone = self.reviews, self.dossier.judged_by.schedule.zone
        numbers, moments = [row.data_time for row in reviews], [row.data_as_of for row in reviews]
        if None not in numbers and 2 * len(set(numbers)) > len(numbers):
            return {"type": "linear", "title": "Time", "values": numbers}
        if None in moments:
            return {"type": "linear", "title": "Review", "values": list(self.position)}
        if 2 * len(set(moments)) <= len(moments):
            moments = [row.scheduled_for or row.reviewed_at for row in reviews]
        local = [moment.astimezone(zone).isoformat(" ")[:19] for moment in moments]
        return {"type": "date", "title": "", "values": local}

    def charts(self) -> dict[str, Chart]:
        policy = self.dossier.judged_by.policy
        drawn = {"probability": self.probability(), "effect": self.effect(), "loss": self.loss()}
        return drawn | ({"control": self.control()} if policy.ongoing else {}) | self.guardrails()

    def probability(self) -> Chart:
        values, ongoing = 100 * self.figures["probability"], self.dossier.judged_by.policy.ongoing
        stop, abandon = ("Working", "Not working") if ongoing else ("Adopt", "Abandon")
        layers = [
            *self._lines(values, "Probability"),
            *self._bar(f"{stop} at", "good", lambda policy: policy.rules.stop.probability),
            *self._bar(f"{abandon} at", "bad", lambda policy: policy.rules.abandon.probability),
            *self._turns(values, "stop", f"Decided: {stop.lower()}", "good", "triangle-up"),
            *self._turns(values, "abandon", f"Decided: {abandon.lower()}", "bad", "triangle-down"),
        ]
        return self._chart(PROBABILITY.shown([-4, 104]), layers)

    def effect(self) -> Chart:
        axis = effect_axis(self.outcome)
        effect, lower, upper, threshold = self._on(axis, "effect", "lower", "upper")
        layers = [
            *self._lines(effect, "Estimate"),
            *(
                layer("band", "95% interval", arm, arm=arm, lower=lower[arm], upper=upper[arm])
                for arm in self.arms.values()
            ),
            self._threshold(threshold),
        ]
        # The first intervals can be so wide that the rest would be a thread.
        width = np.log(upper / lower) if axis.log else upper - lower
        usual = width <= 3 * np.median(np.append(width[np.isfinite(width)], np.inf))
        return self._chart(axis.around(effect[usual], lower[usual], upper[usual], threshold), layers)

    def loss(self) -> Chart:
        is_ratio = self.outcome.scale.is_ratio
        suffix = "%" if is_ratio else "pp" if self.outcome.of_rates else ""
        axis = Axis("Expected loss (log scale)", suffix, 100 if suffix else 1, log=True)

        def shown(losses: Array) -> Array:
            values = axis.factor * (np.expm1(np.minimum(losses, 50)) if is_ratio else losses)
            return np.where(self.comparable, np.maximum(values, 1e-30), np.nan)

        layers, tolerances = [], []
        for name, action, colour, tolerated in (
            ("loss_adopt", "adopting", 0, self._by_plan(lambda policy: policy.rules.stop.expected_loss)),
            (
                "loss_keep",
                "not adopting",
                1,
                self._by_plan(lambda policy: policy.rules.abandon.expected_loss),
            ),
        ):
            for arm, losses in enumerate(shown(self.figures[name])):
                layers.append(layer("line", f"Loss of {action}", colour, arm=arm, alone=True, y=losses))
            if np.isfinite(tolerated).any():
                tolerances.append(shown(tolerated))
                layers.append(layer("rule", f"Tolerated for {action}", colour, y=tolerances[-1]))
        losses = shown(np.array([self.figures["loss_adopt"], self.figures["loss_keep"]]))
        floor = np.fmin.reduce(np.ravel([np.fmax.reduce(losses, axis=(0, 1)), *tolerances])) / 1_000
        return self._chart(axis.around(np.maximum(losses, floor), *tolerances), layers)

    def control(self) -> Chart:
        axis = effect_axis(self.outcome)
        *lines, threshold = self._on(axis, *CHART[:-1])
        point, lower, upper, centre, low, high = (line[0] for line in lines)
        outside = np.where((point < low) | (point > high), point, np.nan)
        layers = [
            layer("periods", "Each period, with its 95% interval", y=point, lower=lower, upper=upper),
            layer("points", "Outside the limits", "bad", y=outside, symbol="diamond"),
            layer("centre", "Centre", "muted", y=centre),
            layer("limits", "3-sigma limits", "muted", lower=low, upper=high),
            self._threshold(threshold),
        ]
        return self._chart(axis.around(point, lower, upper, low, high, threshold), layers)

    def guardrails(self) -> dict[str, Chart]:
        declared = self.dossier.judged_by.policy.guardrails
        columns = ("probability", "review", "arm", "guardrail")
        rows = (
            charts.guardrails_at(self.store, self.dossier.head.name, list(self.position), columns)
            if declared
            else []
        )
        return {
            f"guardrail-{place}": self._guardrail(
                guardrail, [row for row in rows if row.guardrail == guardrail.label and row.arm in self.arms]
            )
            for place, guardrail in enumerate(declared)
        }

    def _guardrail(self, guardrail: Guardrail, rows: list[Any]) -> Chart:
        def bar(name: str) -> Callable[[Policy], float | None]:
            return lambda policy: next(
                (getattr(one, name) for one in policy.guardrails if one.label == guardrail.label), None
            )

        layers = [
            *self._lines(100 * self._laid_out(rows, 1)[0], "Probability"),
            *self._bar("Clear at", "good", bar("clear")),
            *self._bar("Breached at", "bad", bar("breach")),
        ]
        return self._chart(PROBABILITY.shown([-4, 104]), layers)

    def _on(self, axis: Axis, *columns: str) -> list[Array]:
        """These columns, and then the threshold."""
        values = [
            *(self.figures[name] for name in columns),
            self._by_plan(lambda policy: policy.outcome.threshold),
        ]
        return [np.where(self.comparable, axis.factor * column, np.nan) for column in values]

    def _lines(self, values: Array, label: str) -> list[Layer]:
        names = list(self.arms) if len(self.arms) > 1 else [label]
        return [layer("line", str(name), arm, arm=arm, y=values[arm]) for arm, name in enumerate(names)]

    def _threshold(self, values: Array) -> Layer:
        return layer(
            "rule", f"Threshold {words.effect(self.outcome, self.outcome.threshold)}", "ink", y=values
        )

    def _bar(self, label: str, colour: str, read: Callable[[Policy], float | None]) -> list[Layer]:
        values = self._by_plan(read)
        known = values[np.isfinite(values)]
        spelt = ", then ".join(map(words.bar, known[np.diff(known, prepend=np.nan) != 0]))
        return [layer("rule", f"{label} {spelt}", colour, y=100 * values)] if spelt else []

    def _turns(self, values: Array, decision: str, label: str, colour: str, symbol: str) -> list[Layer]:
        """Where each arm came to this decision."""
        rows = [row for row in self.rows if row.arm_decision == decision]
        holds = np.isfinite(self._laid_out(rows, 1)[0])
        began = np.where(holds & np.diff(holds, axis=1, prepend=False), values, np.nan)
        return [
            layer("points", label, colour, y=marks, symbol=symbol)
            for marks in began
            if np.isfinite(marks).any()
        ]

    def _chart(self, y: dict[str, Any], layers: list[Layer]) -> Chart:
        dividers = [
            layer(
                "divider", label, colour, at=[self.time["values"][place] for place in np.flatnonzero(where)]
            )
            for label, colour, where in self._events
            if where.any()
        ]
        return {"y": y, "layers": layers + dividers}

    @property
    def _events(self) -> list[tuple[str, str, Mask]]:
        return [
            ("Change detected", "change", self.figures["change_detected"][0] == 1),
            ("Plan amended", "muted", np.diff(self.versions, prepend=self.versions[:1]) > 0),
        ]


def _scale_of(policy: Policy) -> tuple[str, str]:
    return policy.outcome.type, policy.outcome.measure
