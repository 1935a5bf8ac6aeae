"""The long forms of the trials on real daemons. It takes about a quarter of an hour."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import workloads
from benchmarks.workloads import megabytes, report, scratch
from tests.postgres import Postgres
from tests.project import Project, wait_for
from tests.service import trials
from tests.webhook import Webhook


def intact(label, reviews):
    report(label, f"{reviews:,} reviews, none twice or half-written; every decision delivered; verify passes")


def kills(count=200):
    for database, daemons in (("SQLite", 1), ("Postgres", 3)):
        with scratch(database) as project, Webhook() as webhook:
            reviews = trials.kill_at_random(trials.Fleet(project, webhook, size=1_200), daemons, count)
        intact(f"{count} kill -9s of {daemons} on {database}", reviews)


def outages():
    with Postgres() as server:
        for label, trial in {
            "Postgres restarted 10 times": lambda fleet: trials.restart_postgres(fleet, server, times=10),
            "a daemon frozen past its lease 10 times": lambda fleet: trials.freeze_past_the_lease(
                fleet, times=10
            ),
            "a webhook down for 20 s": lambda fleet: trials.webhook_outage(fleet, seconds=20),
        }.items():
            with TemporaryDirectory() as folder, Webhook() as webhook:
                intact(
                    label,
                    trial(trials.Fleet(Project(Path(folder), server.new_database()), webhook, size=500)),
                )


def hung():
    for own_files, shape in ((False, "one file"), (True, "a file each")):
        with scratch() as project:
            late = trials.beside_hung_sources(project, hung=20, others=1_000, seconds=17, own_files=own_files)
        report(
            f"1,000 experiments on {shape}, beside 20 hung sources",
            f"at worst {late:.2f} s late",
            "2 s",
            late < 2,
        )


def scale_out():
    rates = {}
    with Postgres() as server:
        for daemons in (1, 4):
            with TemporaryDirectory() as folder:
                project = Project(Path(folder), server.new_database())
                rates[daemons] = trials.reviews_with_slow_sources(
                    project, server.new_database(), daemons, seconds=15
                )
    gain = rates[4] / rates[1]
    report(
        "sources of 200 ms",
        f"{rates[1]:.1f} reviews/s with one daemon, {rates[4]:.1f} with four: {gain:.2f} times",
        3.5,
        gain >= 3.5,
    )


def memory():
    with scratch() as project:
        workloads.from_one_query(project, 2_000, "1s")
        sizes = []
        with project.daemon() as process:
            for reviews in range(20_000, 120_001, 20_000):
                wait_for(lambda: project.count("decision_history") >= reviews or workloads.grow(project), 120)  # noqa: B023
                time.sleep(0.3)
                sizes.append(megabytes(process))
    flat = sizes[-1] < 1.05 * sizes[0]
    report("memory at every 20,000 reviews", ", ".join(f"{size:.0f}" for size in sizes) + " MB", "flat", flat)


if __name__ == "__main__":
    for trial in (kills, outages, hung, scale_out, memory):
        if trial.__name__ in (sys.argv[1:] or [trial.__name__]):
            trial()
