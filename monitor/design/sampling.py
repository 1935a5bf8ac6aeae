"""How each outcome type's data scatter around an arm's true value."""

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, xlog1py, xlogy

from monitor.evidence import Array, Moments, share


class Sampling:
    """Normal, with a known `sd` per sample: an estimate. Its values are on the analysis scale."""

    bounds = (-np.inf, np.inf)

    def __init__(self, sd: float, counted: bool) -> None:
        self.sd, self.counted = sd, counted

    def sizes(self, n: Array) -> Array:
        """The sample sizes nearest to `n` that can occur."""
        return n

    def variance(self, value: Array) -> Array:
        """Of one sample, as is `third_moment`."""
        return np.full_like(value, self.sd**2)

    def third_moment(self, value: Array) -> Array:
        return np.zeros_like(value)

    def seen(self, value: Array, n: Array) -> Moments:
        """The data if n samples came to just this value."""
        return Moments.of(n=n if self.counted else np.nan, weight=n / self.sd**2, mean=value)

    def grown(self, random: Generator, so_far: Moments, value: Array, before: Array, n: Array) -> Moments:
        """The data once `before` samples have become `n`."""
        added = n - before
        total = value * added + self.sd * np.sqrt(added) * random.standard_normal(so_far.n.shape)
        return self.seen(share(so_far.mean * before + total, n), n)


class Continuous(Sampling):
    def sizes(self, n: Array) -> Array:
        return np.floor(n + 1e-6)

    def seen(self, value: Array, n: Array) -> Moments:
        return Moments.of(n=n, mean=value, m2=self.sd**2 * np.maximum(n - 1, 0))

    def grown(self, random: Generator, so_far: Moments, value: Array, before: Array, n: Array) -> Moments:
        added, shape = n - before, so_far.n.shape
        mean = value + share(self.sd * random.standard_normal(shape), np.sqrt(added))
        m2 = self.sd**2 * random.gamma(np.maximum(added - 1, 0) / 2, 2, shape)
        return so_far.merged(Moments.of(n=added, mean=mean, m2=m2))


class Poisson(Sampling):
    bounds = (0.0, np.inf)

    def variance(self, value: Array) -> Array:
        return value

    def third_moment(self, value: Array) -> Array:
        return value

    def seen(self, value: Array, n: Array) -> Moments:
        return Moments.of_counts(value * n, n)

    def grown(self, random: Generator, so_far: Moments, value: Array, before: Array, n: Array) -> Moments:
        return Moments.of_counts(so_far.events + random.poisson(value * (n - before), so_far.n.shape), n)

    def chances(self, events: Array, value: float, n: float) -> Array:
        """Of each number of events, none of them negative, in n samples."""
        chances: Array = np.exp(xlogy(events, value * n) - value * n - gammaln(events + 1))
        return chances


class Binomial(Poisson):
    bounds = (0.0, 1.0)
    sizes = Continuous.sizes

    def variance(self, value: Array) -> Array:
        return value * (1 - value)

    def third_moment(self, value: Array) -> Array:
        return value * (1 - value) * (1 - 2 * value)

    def grown(self, random: Generator, so_far: Moments, value: Array, before: Array, n: Array) -> Moments:
        added = (n - before).astype(np.int64)
        return Moments.of_counts(so_far.events + random.binomial(added, value, so_far.n.shape), n)

    def chances(self, events: Array, value: float, n: float) -> Array:
        others = np.maximum(n - events, 0)
        ways = gammaln(n + 1) - gammaln(events + 1) - gammaln(others + 1)
        return np.where(events > n, 0.0, np.exp(ways + xlogy(events, value) + xlog1py(others, -value)))


SAMPLING: dict[str, type[Sampling]] = {
    "estimate": Sampling,
    "continuous": Continuous,
    "poisson": Poisson,
    "binary": Binomial,
}
