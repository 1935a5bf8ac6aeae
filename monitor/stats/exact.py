"""Exact posteriors for counts: Beta for a rate of yes and no, Gamma for a rate of events.

Thresholds are on the analysis scale. Inputs broadcast against each other.
"""

from functools import partial

import numpy as np

from monitor.evidence import Array
from monitor.stats import beta, fourier, overlap
from monitor.stats.batches import by_kind, in_pieces, over_rows
from monitor.stats.measures import MEASURES, Measure
from monitor.stats.posterior import Posterior, summarise
from monitor.stats.scales import DIFFERENCE, LOG, LOGIT, Scale

Parameters = tuple[Array | float, Array | float]

_SCALES = {"difference": DIFFERENCE, "risk_ratio": LOG, "odds_ratio": LOGIT}


def compare_betas(
    control: Parameters,
    treatment: Parameters,
    measure: Measure,
    threshold: Array | float,
    higher: bool,
    intervals: bool = True,
) -> Posterior:
    """Each arm is (alpha, beta). The measure is a difference, a risk ratio or an odds ratio."""
    kernel = partial(_compare, _SCALES[measure.name], higher, intervals)
    summary = over_rows(
        kernel, 7 if intervals else 4, control[0], treatment[0], control[1], treatment[1], threshold
    )
    return summarise(summary, threshold, measure, higher)


def compare_gammas(
    control: Parameters,
    treatment: Parameters,
    measure: Measure,
    threshold: Array | float,
    higher: bool,
    intervals: bool = True,
) -> Posterior:
    """Each arm is (shape, rate). The measure is a difference or a ratio."""
    kernel = partial(_gamma_ratio if measure.is_ratio else _gamma_difference, higher, intervals)
    summary = over_rows(
        kernel, 7 if intervals else 4, control[0], treatment[0], control[1], treatment[1], threshold
    )
    return summarise(summary, threshold, measure, higher)


def beta_level(
    alpha: Array | float, beta: Array | float, threshold: Array | float, higher: bool, intervals: bool = True
) -> Posterior:
    """One group's rate, held against the threshold."""
    summary = over_rows(partial(_level, higher, intervals), 7 if intervals else 4, alpha, beta, threshold)
    return summarise(summary, threshold, MEASURES["level"], higher)


def gamma_level(
    shape: Array | float, rate: Array | float, threshold: Array | float, higher: bool, intervals: bool = True
) -> Posterior:
    """One group's events per unit of exposure, held against the threshold."""
    summary = over_rows(
        partial(_gamma_level, higher, intervals), 7 if intervals else 4, shape, rate, threshold
    )
    return summarise(summary, threshold, MEASURES["level"], higher)


def _compare(scale: Scale, higher: bool, intervals: bool, table: Array) -> Array:
    """The table's rows are both alphas, both betas and the threshold."""

    def compare(plentiful: int, rows: Array) -> Array:
        method = fourier.compare if plentiful else overlap.compare
        return in_pieces(lambda part: method(scale, part[:2], part[2:4], part[4], intervals), rows, 1024)

    summary = by_kind(compare, table[:4].min(axis=0) >= fourier.SMALLEST_PARAMETER, table)
    if not higher:
        summary[2] = 1 - summary[2]
    return summary


def _gamma_ratio(higher: bool, intervals: bool, table: Array) -> Array:
    """Each arm is given the rate that puts its mean at its shape; the rates only shift the log ratio."""
    shape, rate, threshold = table[:2], table[2:4], table[4]
    shift = np.log(rate[0] / rate[1])
    summary = _compare(
        LOGIT, higher, intervals, np.vstack([shape, np.full_like(rate, beta.VAST), threshold - shift])
    )
    summary[0] += shift
    summary[4:] += shift
    return summary


def _gamma_difference(higher: bool, intervals: bool, table: Array) -> Array:
    shape, rate, threshold = table[:2], table[2:4], table[4]
    least = rate.min(axis=0)
    b = np.minimum(rate / least, 1e40) * beta.VAST  # a smaller arm than this is zero beside the other
    return _rescale(
        _compare(DIFFERENCE, higher, intervals, np.vstack([shape, b, threshold * least / beta.VAST])), least
    )


def _gamma_level(higher: bool, intervals: bool, table: Array) -> Array:
    shape, rate, threshold = table
    as_beta = np.array([shape, np.full_like(shape, beta.VAST), threshold * rate / beta.VAST])
    return _rescale(_level(higher, intervals, as_beta), rate)


def _rescale(summary: Array, rate: Array) -> Array:
    probability = summary[2]
    summary = summary * beta.VAST / rate
    summary[2] = probability
    return summary


def _level(higher: bool, intervals: bool, table: Array) -> Array:
    """A level is a difference from a control that is certainly zero."""
    a, b, threshold = table
    nothing = np.ones_like(a)
    return _compare(DIFFERENCE, higher, intervals, np.array([1e3 * nothing, a, 1e70 * nothing, b, threshold]))
