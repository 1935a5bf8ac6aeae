"""gbstats on every row of the ASOS file. It runs in the peers' environment."""

import csv
import sys
from pathlib import Path

from gbstats.bayesian.tests import EffectBayesianABTest, EffectBayesianConfig
from gbstats.models.statistics import ProportionStatistic, SampleMeanStatistic


def arm(row, side):
    n, mean = int(float(row[f"count_{side}"])), float(row[f"mean_{side}"])
    if row["metric_id"] == "1":
        return ProportionStatistic(n=n, sum=round(n * mean))
    squares = float(row[f"variance_{side}"]) * (n - 1) + n * mean**2
    return SampleMeanStatistic(n=n, sum=n * mean, sum_squares=squares)


config = EffectBayesianConfig(difference_type="absolute")
with Path(sys.argv[1]).open() as file:
    for row in csv.DictReader(file):
        if row["metric_id"] == "1" or (row["variance_c"] and row["variance_t"]):
            result = EffectBayesianABTest(arm(row, "c"), arm(row, "t"), config).compute_result()
            print(result.chance_to_win, result.ci, result.risk)
