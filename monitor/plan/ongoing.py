"""Ongoing mode: each period's own estimate, the control chart, and changes of level."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.evidence import Array, Evidence, Mask
from monitor.plan.model import Policy
from monitor.plan.points import Points


class Chart(NamedTuple):
    """By experiment. The first six are on the natural scale, and NaN where there is no point."""

    period_effect: Array
    period_lower: Array
    period_upper: Array
    centre: Array
    limit_lower: Array
    limit_upper: Array
    change_detected: Mask
    settling: Mask  # too few periods have come in since a change for the rules to decide


def fresh_memory(policy: Policy, count: int) -> dict[str, NDArray[Any]]:
    """The chart's part of the state of `count` new experiments. Its keys start with "chart_"."""
    return {}


def advance(
    policy: Policy, state: dict[str, NDArray[Any]], evidence: Evidence, points: Points, held: Mask
) -> tuple[Chart, Evidence, dict[str, NDArray[Any]]]:
    """This review's chart, the evidence that the rules should judge, and the chart's new memory."""
    gap, no = np.full(len(held), np.nan), np.zeros_like(held)
    return Chart(gap, gap, gap, gap, gap, gap, no, no), evidence, {}


def describe(chart: Chart, row: int, effect: Callable[[float], str], when: Callable[[float], str]) -> str:
    """Sentences on a change of level for one experiment's explanation, or nothing."""
    return ""
