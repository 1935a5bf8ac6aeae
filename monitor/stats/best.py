"""Each arm's exact chance of being the best: the integral of its density times the others' distributions.

Inputs have the shape (rows, arms). An arm with a NaN parameter is out of the running, and gets NaN.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr

from monitor.evidence import Array
from monitor.stats import beta as betas
from monitor.stats import fourier, overlap
from monitor.stats.batches import Kernel, by_kind, in_pieces
from monitor.stats.quadrature import Rule, gauss_rule
from monitor.stats.scales import DIFFERENCE, LOGIT

_NORMAL_REACH = np.sqrt(2 * betas.DEPTH)
_SIZES, _LENGTHS = (96, 192, 384), (4.0, 20.0)  # nodes in a panel, by its greatest length in log odds
_CELLS = 30_000  # arms times nodes times rows at a time


def best_of_betas(alpha: Array, beta: Array, higher: bool) -> Array:
    """The lowest rate of yes is the highest rate of no."""
    return _best(_two_betas, _many_betas, *((alpha, beta) if higher else (beta, alpha)))


def best_of_gammas(shape: Array, rate: Array, higher: bool) -> Array:
    with np.errstate(all="ignore"):
        relative = np.minimum(rate / np.fmin.reduce(rate, axis=-1, keepdims=True), 1e100)
    return best_of_betas(shape, relative * betas.VAST, higher)


def best_of_normals(mean: Array, sd: Array, higher: bool) -> Array:
    return _best(_two_normals, _many_normals, mean if higher else np.negative(mean), sd)


def _best(two: Kernel, many: Kernel, first: Array, second: Array) -> Array:
    """Group the rows by their number of live arms, and give each kernel a (2, arms, rows) table of those."""
    parameters = np.array(np.broadcast_arrays(first, second), dtype=np.float64)
    live = ~np.isnan(parameters).any(axis=0)
    counts = live.sum(axis=-1, keepdims=True)
    result = np.where(live, 1.0, np.nan)
    with np.errstate(all="ignore"):
        for count in np.unique(counts[counts > 1]):
            chosen = live & (counts == count)
            table = np.array([values[chosen].reshape(-1, count).T for values in parameters])
            result[chosen] = in_pieces(two if count == 2 else many, table, 1024).T.ravel()
    return result


def _two_betas(table: Array) -> Array:
    def second_wins(plentiful: int, rows: Array) -> Array:
        tie = np.zeros(rows.shape[-1])
        if plentiful:
            return fourier.compare(DIFFERENCE, rows[0], rows[1], tie, intervals=False)[2:3]
        return overlap.chance_above(LOGIT, rows[0], rows[1], tie)[None]

    (chance,) = by_kind(second_wins, table.min(axis=(0, 1)) >= fourier.SMALLEST_PARAMETER, table)
    return np.array([1 - chance, chance])


def _two_normals(table: Array) -> Array:
    mean, sd = table
    return np.asarray(ndtr((mean - mean[::-1]) / np.hypot(sd[0], sd[1])))


def _many_betas(table: Array) -> Array:
    low, high = betas.window(table[0], table[1])
    start = np.broadcast_to(low.max(axis=0), low.shape)  # no arm wins below the highest lower end
    ends = np.log(np.maximum(high / start, 1))
    mass = 1 - betas.chance_below(table[0], table[1], start)

    def race(kind: int, rows: Array) -> Array:
        return _race(
            gauss_rule(_SIZES[kind]),
            lambda at, a, b, start: betas.log_density(a, b, start * np.exp(at)),
            rows,
        )

    return by_kind(race, np.searchsorted(_LENGTHS, ends.max(axis=0)), np.array([ends, mass, *table, start]))


def _many_normals(table: Array) -> Array:
    mean, sd = table
    leader = (mean - _NORMAL_REACH * sd).argmax(axis=0, keepdims=True)
    mean = mean - np.take_along_axis(mean, leader, axis=0)  # or a very narrow arm is lost to rounding
    mean -= (mean - _NORMAL_REACH * sd).max(axis=0)
    rows = np.array([np.maximum(mean + _NORMAL_REACH * sd, 0), ndtr(mean / sd), mean, sd])
    return _race(gauss_rule(_SIZES[0]), lambda at, mean, sd: -(((at - mean) / sd) ** 2) / 2, rows)


def _race(rule: Rule, log_density: Callable[..., Array], table: Array) -> Array:
    """The table holds each arm's upper end, its mass above zero, and its density's parameters.

    A panel ends wherever an arm does, so each lies within the window of every arm that has mass in it.
    """

    def integrate(rows: Array) -> Array:
        ends, mass, *parameters = rows.transpose(0, 2, 1)[..., None, None]  # rows, arms, panels, nodes
        edges = np.sort(ends, axis=1).swapaxes(1, 2)
        widths = np.diff(edges, axis=2, prepend=0)
        density = np.exp(log_density(edges - widths + widths * rule.nodes.T, *parameters)) * widths
        density *= edges <= ends
        panels = (density @ rule.weights)[..., None]
        scale = mass / np.maximum(panels.sum(axis=2, keepdims=True), 1e-300)
        running = (density.reshape(-1, len(rule.nodes)) @ rule.running.T).reshape(density.shape)
        below = np.maximum(1 - mass + (panels.cumsum(axis=2) - panels + running) * scale, 1e-15)
        wins = density * scale * (below.prod(axis=1, keepdims=True) / below)
        return np.asarray(np.minimum((wins @ rule.weights).sum(axis=2), 1).T)

    return in_pieces(integrate, table, max(1, _CELLS // (table.shape[1] ** 2 * len(rule.nodes))))
