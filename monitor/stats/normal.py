"""The normal model: an estimate and its standard error, with a flat or a normal prior."""

import numpy as np
from scipy.special import erfcx, ndtr, ndtri

from monitor.evidence import Array
from monitor.stats.batches import over_rows
from monitor.stats.measures import Measure
from monitor.stats.posterior import QUANTILES, Posterior, summarise

SCORES = ndtri(QUANTILES)


def normal_posterior(
    estimate: Array | float,
    se: Array | float,
    measure: Measure,
    threshold: Array | float,
    higher: bool,
    prior: tuple[float, float] | None = None,
    intervals: bool = True,
) -> Posterior:
    """The estimate, its SE, the threshold and the prior's (mean, SD) are on the analysis scale."""

    def kernel(table: Array) -> Array:
        mean, sd = table[:2] if prior is None else _update(table[0], table[1], table[3], table[4])
        z = (mean - table[2]) / sd
        summary = [mean, sd, ndtr(z if higher else -z), sd * _excess(np.abs(z))]
        return np.vstack([*summary, mean + sd * SCORES] if intervals else summary)

    summary = over_rows(kernel, 7 if intervals else 4, estimate, se, threshold, *(prior or ()))
    return summarise(summary, threshold, measure, higher)


def se_from_interval(lower: Array | float, upper: Array | float, level: float = 0.95) -> Array:
    """The standard error behind a central interval whose ends are on the analysis scale."""
    return np.asarray((upper - lower) / (-2 * ndtri((1 - level) / 2)))


def se_from_p(estimate: Array | float, p_one_tailed: Array | float) -> Array:
    """The standard error behind a p-value in the direction in which the estimate went."""
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(estimate / ndtri(p_one_tailed)))


def _update(estimate: Array, se: Array, prior_mean: Array, prior_sd: Array) -> tuple[Array, Array]:
    """Weigh by precision, without squaring a standard error that may be tiny."""
    spread = np.hypot(se, prior_sd)
    mean = estimate * (prior_sd / spread) ** 2 + prior_mean * (se / spread) ** 2
    return mean, np.minimum(se, prior_sd) * (np.maximum(se, prior_sd) / spread)


def _excess(z: Array) -> Array:
    """E[max(Z − z, 0)] for z ≥ 0. Factoring out the density keeps the far tail accurate and positive."""
    z = np.minimum(z, 40)  # the density is already zero
    return np.asarray(np.exp(-z * z / 2) * (1 / np.sqrt(2 * np.pi) - z / 2 * erfcx(z / np.sqrt(2))))
