import numpy as np
import pytest

from monitor.stats.change import Detector, Period, observe


def signals(values, variance=np.nan, size=1.0):
    """By (period, series): the position of the first period at a new level, or 0."""
    values = np.reshape(values, (len(values), -1)).astype(float)
    detector, found = Detector.fresh(values.shape[1]), []
    for position, period in enumerate(zip(*np.broadcast_arrays(values, variance, size))):
        finding, detector = observe(detector, Period(*period))
        found.append(np.where(finding.changed, position + 1 - finding.periods, 0))
    return np.array(found)


def noise(periods, series=200):
    return np.random.default_rng(7).normal(size=(periods, series))


@pytest.mark.parametrize("shift", [-8, 8, 1e6])
def test_a_clear_shift_is_dated_exactly_and_signalled_once(shift):
    values = noise(40)
    values[25:] += shift
    found = signals(values)
    assert (found[26:28] == 25).any(axis=0).mean() > 0.95
    assert np.count_nonzero(found) < 1.05 * 200


def test_a_small_shift_is_found_in_time():
    values = noise(120)
    values[60:] += 1
    assert signals(values)[60:].any(axis=0).mean() > 0.85


def test_units_and_direction_make_no_difference():
    values = noise(40)
    values[20:] += 3
    assert np.array_equal(signals(values, 0.5), signals(500 - 1e-3 * values, 0.5e-6))


def test_precise_periods_that_vary_by_day_do_not_keep_signalling():
    assert np.count_nonzero(signals(noise(100), variance=1e-6)) / 20_000 < 1 / 500


def test_small_periods_are_allowed_their_noise():
    size = np.exp(2 * noise(100)[::-1])
    assert np.count_nonzero(signals(noise(100) / np.sqrt(size), 1 / size, size)) / 20_000 < 1 / 500


def test_a_weekly_pattern_is_learnt():
    weekends = np.where(np.arange(140) % 7 > 4, -20, 0)[:, np.newaxis]
    assert not signals(weekends + noise(140))[28:].any()


def test_a_constant_series_signals_only_when_it_moves():
    found = signals([0.1] * 20 + [0.1 + 1e-16] * 10 + [0.2] * 5)
    assert found[found > 0].tolist() == [30]
