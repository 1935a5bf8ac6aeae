"""Things that must not get worse."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.evidence import Evidence, Mask
from monitor.plan.analysis import Analysis
from monitor.plan.model import Guardrail, Policy


class Watch(NamedTuple):
    """One guardrail at one review. Arrays are (experiment, treatment)."""

    guardrail: Guardrail
    analysis: Analysis
    unread: Mask
    fell: Mask
    judged: Mask  # whether its own count gates are passed
    breached: Mask
    clear: Mask  # whether it lets a stop go ahead

    @property
    def states(self) -> NDArray[Any]:
        return np.select(
            [self.unread, self.fell, self.breached, ~self.judged, ~self.clear],
            ["unread", "counts_fell", "breached", "too_early", "unclear"],
            "ok",
        )


def watch(policy: Policy, guardrail: Guardrail, evidence: Evidence, fell: Mask, detailed: bool) -> Watch:
    """`fell` is (experiment, arm): where this outcome's own counts are below their highest."""
    analysis = Analysis(guardrail.outcome, evidence, detailed)
    unread = np.isnan(analysis.treatment.weight)
    fell = fell[:, :1] | fell[:, 1:]
    # A minimum counted in people says nothing about an exposure in hours, or the other way round.
    same_unit = (guardrail.outcome.type == "poisson") == (policy.outcome.type == "poisson")
    judged = analysis.passes(policy.rules.min_samples if same_unit else None, policy.rules.min_events) & ~fell
    probability = analysis.posterior.probability
    breached = judged & (probability <= (-1 if guardrail.breach is None else guardrail.breach))
    clear = np.ones_like(judged) if guardrail.clear is None else judged & (probability >= guardrail.clear)
    return Watch(guardrail, analysis, unread, fell, judged, breached, clear)
