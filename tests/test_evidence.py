import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from monitor.evidence import Moments

GROUPS = st.lists(st.integers(0, 6), min_size=2, max_size=8).filter(lambda sizes: sizes[-1] > 1)


def moments(y, x):
    if not len(y):
        return Moments.of(n=0, mean=0).values
    dy, dx = y - y.mean(), x - x.mean()
    return Moments.of(
        n=len(y), mean=y.mean(), m2=dy @ dy, aux_mean=x.mean(), aux_m2=dx @ dx, cross=dy @ dx
    ).values


@given(GROUPS, st.sampled_from([0, 1e9]), st.integers(0, 99))
def test_parts_add_up_to_the_whole_and_can_be_taken_out_again(sizes, offset, seed):
    y, x = np.random.default_rng(seed).normal(offset, 1, (2, sum(sizes)))
    cuts = np.cumsum(sizes)[:-1]
    parts = np.array([moments(*pair) for pair in zip(np.split(y, cuts), np.split(x, cuts))])
    totals = Moments(parts).accumulate()
    assert totals[-1].values == approx(moments(y, x), rel=1e-12, abs=1e-4)
    assert totals[-1].without(totals[-2]).values == approx(parts[-1], rel=1e-12, abs=1e-3)
