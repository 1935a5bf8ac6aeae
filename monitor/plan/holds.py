"""Signs that the data are broken, so that no rule should be trusted on them."""

import numpy as np
from scipy.special import chdtrc

from monitor.evidence import Array, Mask, share
from monitor.plan.model import Policy
from monitor.plan.periods import SURPRISE


def planned_shares(policy: Policy, live: Mask) -> Array:
    weights = np.where(live, policy.split or 1.0, 0.0)
    return share(weights, weights.sum(axis=-1, keepdims=True))


def split_is_off(policy: Policy, n: Array, live: Mask) -> Mask:
    """By experiment; `n` and `live` are (experiment, arm)."""
    if not policy.check_split:
        return np.zeros(len(n), dtype=bool)
    counts = np.where(live, n, 0.0)
    total = counts.sum(axis=1, keepdims=True)
    planned = planned_shares(policy, live)
    gap = share(counts, total) - planned
    chi_square = (total * share(gap**2, planned)).sum(axis=1)
    surprising = chdtrc(np.maximum(live.sum(axis=1) - 1, 1), chi_square) < SURPRISE
    off: Mask = surprising & (np.abs(gap).max(axis=1) > policy.rules.split_tolerance + 1e-15)
    return off


def counts_fell(n: Array, highest: Array) -> Mask:
    # An exposure is a sum of floats, whose last digits may differ from pull to pull.
    return n < highest * (1 - 1e-12)
