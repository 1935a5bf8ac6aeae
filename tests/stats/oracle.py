"""Slow answers by adaptive quadrature, sharing no code with the product."""

import warnings

import numpy as np
from scipy import integrate, special

SCALES = {
    "difference": (lambda rate: rate, lambda value: value),
    "risk_ratio": (np.log, np.exp),
    "ratio": (np.log, np.exp),
    "odds_ratio": (special.logit, special.expit),
}
LEVELS = special.expit(np.array([-30, -20, -12, -7, -4, -2, 0, 2, 4, 7, 12, 20, 30.0]))


class Beta:
    def __init__(self, a, b):
        self.cdf = lambda x: special.betainc(a, b, min(max(x, 0), 1))
        self.ppf = lambda level: special.betaincinv(a, b, np.maximum(level, 1e-30))


class Gamma:
    def __init__(self, shape, rate):
        self.cdf = lambda x: special.gammainc(shape, rate * max(x, 0))
        self.ppf = lambda level: special.gammaincinv(shape, level) / rate


def _integral(function, breaks, tolerance):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        breaks = np.unique([point for point in breaks if np.isfinite(point)])
        pieces = zip(breaks, breaks[1:])  # noqa: RUF007
        return sum(integrate.quad(function, *piece, epsabs=tolerance, epsrel=1e-11)[0] for piece in pieces)


def chance_above(control, treatment, measure, threshold):
    scale, back = SCALES[measure]
    with np.errstate(all="ignore"):
        breaks = [0, 1, *LEVELS, *(control.cdf(back(scale(x) - threshold)) for x in treatment.ppf(LEVELS))]
        return _integral(lambda u: 1 - treatment.cdf(back(scale(control.ppf(u)) + threshold)), breaks, 1e-13)


def loss_keep(control, treatment, measure, threshold, size):
    """E[max(U − V, 0)] is the integral of P(U > t) P(V < t)."""
    scale, back = SCALES[measure]
    with np.errstate(all="ignore"):
        breaks = [*scale(treatment.ppf(LEVELS)), *scale(control.ppf(LEVELS)) + threshold]
        return _integral(
            lambda t: (1 - treatment.cdf(back(t))) * control.cdf(back(t - threshold)), breaks, 1e-10 * size
        )


def chance_best(arms, which):
    others = arms[:which] + arms[which + 1 :]
    breaks = [0, 1, *LEVELS, *(arms[which].cdf(x) for other in others for x in other.ppf(LEVELS))]
    return _integral(lambda u: np.prod([other.cdf(arms[which].ppf(u)) for other in others]), breaks, 1e-13)
