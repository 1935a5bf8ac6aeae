"""One Beta distribution, seen through its log odds, where it is smooth and log-concave at any parameters."""

import numpy as np
from scipy.special import betainc

from monitor.evidence import Array

DEPTH = 26.0  # a window ends where the log density is this far below its peak, leaving out under 1e-11
VAST = 1e30  # VAST × Beta(shape, VAST) is Gamma(shape, 1) to rounding, so Gammas need no method of their own


def log_density(a: Array, b: Array, odds: Array) -> Array:
    """The log density of the log odds, less its value at the mode, where the odds are a/b.

    Working from the rarer outcome keeps the digits at any sample size.
    """
    rarer, n = np.minimum(a, b), a + b
    ratio = odds * (b / a)
    if (common := a > b).any():
        ratio = np.where(common, 1 / ratio, ratio)
    return np.asarray(rarer * np.log(ratio) - n * np.log1p((ratio - 1) * (rarer / n)))


def window(a: Array, b: Array) -> Array:
    """The lowest and the highest odds that matter, on a new first axis."""
    reach = DEPTH * (1 / a + 1 / b)
    odds = a / b * np.power.outer(1 + np.sqrt(2 * reach) + reach, [-1.0, 1.0]).transpose(-1, *range(a.ndim))
    for _ in range(3):  # on a concave curve, every Newton step ends on the safe side
        odds = odds * np.exp((log_density(a, b, odds) + DEPTH) * (1 + odds) / (b * odds - a))
    return np.asarray(odds)


def chance_below(a: Array, b: Array, odds: Array) -> Array:
    """The distribution function at these odds, from the end of (0, 1) at which the rate has more digits."""
    low = odds <= 1
    tail = betainc(np.where(low, a, b), np.where(low, b, a), np.where(low, odds, 1) / (1 + odds))
    return np.where(low, tail, 1 - tail)
