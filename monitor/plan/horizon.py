"""Rules that look beyond the present review."""

import numpy as np

from monitor.evidence import Array, Mask
from monitor.plan.analysis import Analysis
from monitor.plan.model import Rules


def chance_to_stop(rules: Rules, analysis: Analysis, first_se: Array) -> Array:
    """The predictive probability that each comparison meets the stop rule at `max_samples`."""
    return np.full(analysis.samples.shape, np.nan)


def always_valid_rejects(rules: Rules, analysis: Analysis, first_se: Array) -> Mask:
    """Whether a test that is valid at every look rejects "no better than the threshold"."""
    raise NotImplementedError
