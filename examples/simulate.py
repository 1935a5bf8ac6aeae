"""Writes the example's simulated histories. They are seeded, so running it changes nothing."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

FIRST_DAY = date(2026, 10, 5)


def write(name, header, rows):
    with Path(__file__).with_name(name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def days(count):
    return [FIRST_DAY + timedelta(days=offset) for offset in range(count)]


def tests(random):
    truths = {"checkout": (16, 0.125), "banner": (14, 0.095), "pricing": (9, 0.112)}  # days, and B's rate
    for test, (length, rate) in truths.items():
        for day in days(length):
            for variant, chance in (("A", 0.10), ("B", rate)):
                visitors = random.poisson(300)
                yield test, day, variant, visitors, *random.binomial(visitors, [chance, 0.02])


def coaching(random):
    """Eight more minutes a day, until the effect wears off."""
    for number, day in enumerate(days(42)):
        for group, minutes in (("usual", 30), ("coached", 38 if number < 30 else 30)):
            values = random.normal(minutes, 18, size=random.poisson(100))
            yield day, group, len(values), round(values.mean(), 2), round(values.std(ddof=1), 2)


if __name__ == "__main__":
    header = ["test", "day", "variant", "visitors", "orders", "refunds"]
    write("simulated_tests.csv", header, tests(np.random.default_rng(1)))
    write("simulated_coaching.csv", ["day", "group", "n", "mean", "sd"], coaching(np.random.default_rng(2)))
