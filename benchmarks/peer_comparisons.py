"""The peers' seconds per test, for the (events, n) arms on standard input. It runs in their environment."""

import json
import sys
from time import process_time

from bayesian_testing.experiments import BinaryDataTest
from gbstats.bayesian.tests import EffectBayesianABTest, EffectBayesianConfig
from gbstats.models.statistics import ProportionStatistic


def gbstats(arms):
    statistics = [ProportionStatistic(n=n, sum=events) for events, n in arms]
    return EffectBayesianABTest(
        *statistics, EffectBayesianConfig(difference_type="absolute")
    ).compute_result()


def bayesian_testing(arms):
    test = BinaryDataTest()
    for name, (events, n) in enumerate(arms):
        test.add_variant_data_agg(str(name), n, events, a_prior=1, b_prior=1)
    return test.evaluate()


def seconds_each(peer, tests):
    start = process_time()
    for arms in tests:
        peer(arms)
    return (process_time() - start) / len(tests)


if __name__ == "__main__":
    peer, tests = (
        {"gbstats": gbstats, "bayesian-testing": bayesian_testing}[sys.argv[1]],
        json.load(sys.stdin),
    )
    print(min(seconds_each(peer, tests) for _ in range(3)))
