"""Comparisons at any counts: integrate along the curve on which the effect equals the threshold.

On every scale that curve is (X − C)(Y − B) = A, where X is the treatment's odds and Y the inverse of the
control's. In ln(X − C) both densities are smooth, and a kink or a pole lies at infinity. Only the stretch
on which both arms have mass needs quadrature; the incomplete beta function gives the mass on either side.

A table of `arms` has the shape (4, 2, rows): a, b and the lowest and highest odds that matter, for Y and X.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtri

from monitor.evidence import Array
from monitor.stats import beta
from monitor.stats.fourier import guess_quantiles
from monitor.stats.normal import SCORES
from monitor.stats.quadrature import Rule, by_length, shares
from monitor.stats.scales import Cumulants, Scale

_REACH = 40  # SDs from the mean, beyond which no effect has mass
_BRACKET = 6.25  # SDs from the mean, within which Cantelli's inequality puts a 2.5% quantile


def compare(scale: Scale, a: Array, b: Array, threshold: Array, intervals: bool) -> Array:
    """The mean, SD, chance of exceeding the threshold, smaller loss and, if wanted, three quantiles."""
    effect = scale.cumulants(a, b, 4 if intervals else 2)
    arms = _arms(a, b)
    threshold = np.clip(threshold, effect.mean - _REACH * effect.sd, effect.mean + _REACH * effect.sd)
    above, loss = _integrate(scale, arms, threshold, effect.mean)
    summary = [effect.mean, effect.sd, above, loss]
    return np.vstack([*summary, _quantiles(scale, arms, effect)] if intervals else summary)


def _arms(a: Array, b: Array) -> Array:
    a, b = np.array([b[0], a[1]]), np.array([a[0], b[1]])
    return np.array([a, b, *beta.window(a, b)])


def _quantiles(scale: Scale, arms: Array, effect: Cumulants) -> Array:
    """Newton's method on the normal score of the distribution function, inside a shrinking bracket."""
    count = len(effect.mean)
    result = (effect.mean + effect.sd * np.clip(guess_quantiles(effect)[0], -3, 3)).ravel()
    mean, sd, goal = np.tile(effect.mean, 3), np.tile(effect.sd, 3), np.repeat(SCORES, count)
    todo, low, high = np.arange(3 * count), mean - _BRACKET * sd, mean + _BRACKET * sd
    for _ in range(60):
        point = result[todo]
        above, density = _integrate(scale, arms.take(todo % count, axis=-1), point)
        score = -ndtri(above)
        miss = goal[todo] - score
        step = miss * np.exp(-score * score / 2) / (np.sqrt(2 * np.pi) * density)
        low, high = np.where(miss >= 0, point, low), np.where(miss <= 0, point, high)
        sound = (point + step >= low) & (point + step <= high)
        result[todo] = np.where(sound, point + step, (low + high) / 2)
        # The density can change abruptly at no effect, so a step near there is trusted less.
        doubt = np.maximum(np.abs(miss), np.fmin(np.abs(step / point), 1))
        rough = np.where(sound, np.abs(step) * doubt, high - low) > 1e-7 * sd[todo]
        if not rough.any():
            break
        todo, low, high = todo[rough], low[rough], high[rough]
    return result.reshape(3, count)


def _integrate(scale: Scale, arms: Array, threshold: Array, mean: Array | None = None) -> Array:
    """The chance of exceeding the threshold, with the smaller loss if given the mean, or else the density."""
    swap = threshold < 0
    if swap.any():
        arms = np.where(swap, [arms[1, ::-1], arms[0, ::-1], *1 / arms[:1:-1, ::-1]], arms)
    product, *floor = scale.boundary(np.abs(threshold))
    least, most = np.maximum(arms[2:] - floor, 0)
    start, end = np.maximum(least, product / most[::-1]), np.minimum(most, product / least[::-1])
    result = np.array([least[0] * least[1] >= product, np.zeros_like(product)])
    (meet,) = (start[1] < end[1]).nonzero()
    if len(meet):
        table = np.array([*arms, floor, start, end]).take(meet, axis=-1)
        upward = None if mean is None else ((mean <= threshold) != swap)[meet]  # away from the mean
        result[:, meet] = _integrate_stretch(scale, table, upward)
    result[0] = np.where(swap, 1 - result[0], result[0])
    return result


def _integrate_stretch(scale: Scale, table: Array, upward: np.ndarray | None) -> Array:
    a, b, low, high, floor, start, end = table
    odds = floor + table[5:]
    below = (odds >= high).astype(np.float64)
    inside = (odds > low) & (odds < high)
    below[inside] = beta.chance_below(np.array([a, a])[inside], np.array([b, b])[inside], odds[inside])
    sides = [] if upward is None else [[upward, upward]]
    stretch = np.array([a, b, floor, start, end, *below, *sides])
    result = _by_length(partial(_within, scale), np.log(end[1] / start[1]), stretch)
    if upward is not None:
        edge, far, mass = np.where(upward, [odds[1], high, 1 - below[1]], [odds[0], low, below[0]])
        result[1] += _beyond(scale, a, b, edge, far, mass)
    return result


def _by_length(kernel: Callable[[Rule, Array], Array], length: Array, table: Array) -> Array:
    """Give each row a rule with enough nodes for its length in log odds."""

    def integrate(kind: int, rows: Array) -> Array:
        return in_pieces(partial(kernel, gauss_rule(_SIZES[kind])), rows, _CELLS // _SIZES[kind])

    return by_kind(integrate, np.searchsorted(_LENGTHS, length), table)


def _within(scale: Scale, rule: Rule, table: Array) -> Array:
    """X rises along the stretch as Y falls. E[max(T − C, 0)] is the integral of P(T > u) P(C < u)."""
    a, b, floor, start, end, before, until, *upward = table
    length = np.log(end[1] / start[1])
    growth = np.exp(rule.nodes * length)
    mass = until - before
    y, _, _ = _density(rule, a[0], b[0], floor[0], end[0] / growth, mass[0])
    x, odds, stretch = _density(rule, a[1], b[1], floor[1], start[1] * growth, mass[1])
    pace = scale.slope(odds) * stretch  # of the analysis scale by ln(X − C)
    y_above = 1 - until[0] + rule.running @ y
    above = np.clip(rule.weights @ (x * y_above) + (1 - until[1]), 0, 1)
    if not upward:
        return np.array([above, rule.weights @ (x * y / pace) / length])
    x_below = before[1] + rule.running @ x
    crossed = np.where(upward[0][0], (1 - x_below) * y_above, x_below * (1 - y_above))
    return np.array([above, np.maximum(rule.weights @ (crossed * pace), 0) * length])


def _density(
    rule: Rule, a: Array, b: Array, floor: Array, rise: Array, mass: Array
) -> tuple[Array, Array, Array]:
    """The density at nodes spaced in ln(odds − floor), the odds, and the slope of their log by that."""
    odds = floor + rise
    stretch = rise / odds
    return shares(rule, np.exp(beta.log_density(a, b, odds)) * stretch, mass), odds, stretch


def _beyond(scale: Scale, a: Array, b: Array, edge: Array, far: Array, mass: Array) -> Array:
    """The loss from past the stretch, where one arm is certain: the other's expected excess over the edge."""
    excess = np.zeros_like(mass)
    if (some := mass > 0).any():
        length = np.log(far / edge)
        a, b, edge, length = np.array([a, b, edge, length])
        a[0], b[0], edge[0], length[0] = (
            b[0].copy(),
            a[0].copy(),
            1 / edge[0],
            -length[0],
        )  # the control's odds
        table = np.array([a, b, edge, length, mass])[:, some]
        excess[some] = _by_length(partial(_excess, scale), np.abs(table[3]), table)[0]
    return np.asarray(excess[0] + excess[1])


def _excess(scale: Scale, rule: Rule, table: Array) -> Array:
    a, b, edge, length, mass = table
    odds = edge * np.exp(rule.nodes * length)
    further = mass - rule.running @ shares(rule, np.exp(beta.log_density(a, b, odds)), mass)
    return np.abs([rule.weights @ (further * scale.slope(odds)) * length])
