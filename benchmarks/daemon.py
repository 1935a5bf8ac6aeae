"""Reviews a second through the daemon, beside a plain loop; growth with the count; an idle daemon."""

import os
import re
import time
from pathlib import Path

import httpx
import numpy as np
from sqlalchemy import create_engine, text

from benchmarks import workloads
from benchmarks.workloads import megabytes, monitor, report, scratch, seconds_of
from monitor.store.database import locate
from tests.project import wait_for
from tests.webhook import Webhook


def plain_loop(project, count=150):
    """Reviews a second with 100,000 draws an arm, and a commit for each."""
    random, engine = np.random.default_rng(0), create_engine(locate(project.store_url, project.folder))
    rows = workloads.totals(count)
    with engine.connect() as connection:
        connection.execute(
            text("CREATE TABLE IF NOT EXISTS plain (id integer, probability float, loss float)")
        )
        began = time.perf_counter()
        for pair in zip(rows[::2], rows[1::2]):
            a, b = (random.beta(1 + events, 1 + n - events, 100_000) for _, _, n, events in pair)
            values = {
                "id": pair[0][0],
                "p": float(np.mean(b > a)),
                "loss": float(np.maximum(a - b, 0).mean()),
            }
            connection.execute(text("INSERT INTO plain VALUES (:id, :p, :loss)"), values)
            connection.commit()
    return count / (time.perf_counter() - began)


def running(project, count, period, rounds=3, between=None):
    """Reviews a second, from the review point until the last is committed; and the peak memory."""
    engine = create_engine(locate(project.store_url, project.folder))

    def all_done(point):
        with engine.connect() as connection:
            due = connection.scalar(text("SELECT min(due_at) FROM monitor_experiments"))
        return due > point

    with project.daemon() as process:
        wait_for(lambda: project.count("decision_history") >= count, 300)
        times = []
        for _ in range(rounds):
            if between:
                between(project)
            wait_for(lambda: all_done(time.time()), 300)
            point, before = (time.time() // period + 1) * period, project.count("decision_history")
            time.sleep(point - time.time())
            while not all_done(point):
                time.sleep(0.04)
            times.append(time.time() - point)
            assert project.count("decision_history") == before + count
        return count / np.median(times), megabytes(process, "VmHWM")


def every(seconds):
    return f"*/{seconds} * * * * *" if seconds < 60 else "* * * * *"


def beside_plain(project, label, target, measure):
    """The plain loop runs just before and after, as a shared machine's speed drifts."""
    before, rate, after = plain_loop(project), measure(), plain_loop(project)
    plain = (before + after) / 2
    figure = f"{rate:,.0f} reviews/s; plain loop {plain:.0f}: {rate / plain:.1f} times"
    report(label, figure, target, rate >= target * plain)


def from_one_query(database, declared):
    label = f"{database}, 10,000 from one query, {'each declared' if declared else 'a template'}"
    with scratch(database) as project:
        workloads.from_one_query(project, 10_000, every(6), declared)
        beside_plain(
            project, f"{label}, daemon", 50, lambda: running(project, 10_000, 6, between=workloads.grow)[0]
        )
    with scratch(database) as project:
        workloads.from_one_query(project, 10_000, "1s", declared)
        once = monitor("run", "--once", project=project)
        beside_plain(project, f"{label}, first run --once", 20, lambda: 10_000 / seconds_of(once, 1))
        beside_plain(project, f"{label}, later run --once", 20, lambda: 10_000 / seconds_of(once, 3))
        assert project.count("decision_history") == 40_000


def from_own_files(database):
    with scratch(database) as project:
        workloads.from_own_files(project, 1_000, every(5))
        beside_plain(
            project, f"{database}, 1,000 with a file each, daemon", 2, lambda: running(project, 1_000, 5)[0]
        )


def growth():
    for count, period in ((1_000, 2), (10_000, 5), (100_000, 60)):
        with scratch() as project:
            workloads.from_one_query(project, count, every(period))
            rate, memory = running(project, count, period, rounds=1 if count > 10_000 else 3)
        report(f"{count:,} experiments", f"{1e6 / rate:.0f} µs a review, at most {memory:.0f} MB")


def idle(seconds=20):
    with scratch() as project, Webhook() as webhook:
        project.settings = {"web": {"listen": "127.0.0.1:0"}, "notify": {"hook": webhook.url}}
        workloads.from_own_files(project, 1_000, "@yearly")
        with project.daemon("run") as process:
            wait_for(lambda: project.count("decision_history") == 1_000)
            for path in ("/", "/experiments/e1"):
                httpx.get(re.search(r"http://127.0.0.1:\d+", project.log)[0] + path).raise_for_status()
            stat = Path(f"/proc/{process.pid}/stat")
            before = sum(map(int, stat.read_text().split()[13:15]))
            time.sleep(seconds)
            share = (
                (sum(map(int, stat.read_text().split()[13:15])) - before) / os.sysconf("SC_CLK_TCK") / seconds
            )
            memory = megabytes(process)
    report(
        "idle with 1,000 and the dashboard",
        f"{memory:.0f} MB, {share:.2%} of a core",
        "250 MB, 1%",
        memory < 250 and share < 0.01,
    )


if __name__ == "__main__":
    for kind in ("SQLite", "Postgres"):
        from_one_query(kind, declared=False)
        from_one_query(kind, declared=True)
        from_own_files(kind)
    growth()
    idle()
