"""The commands as whole processes: beside their imports, beside gbstats, and on a store that has grown."""

import os
import sys
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.workloads import monitor, report, scratch, seconds_of
from monitor.store import schema
from tests.test_real_data import asos

# What each command cannot do without.
STORE = "typer, orjson, pydantic_settings, sqlalchemy, sqlalchemy.dialects.sqlite"
LIBRARIES = {
    "calc": "typer, orjson, numpy, scipy.special",
    "history": STORE,
    "status": f"{STORE}, numpy",
}


def start_up():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command sets it
    report("--help", f"{seconds_of(monitor('--help'), 11):.2f} s")
    with scratch() as project:
        project.config.write_text(Path("config.example.toml").read_text())
        (project.folder / "examples").symlink_to(Path("examples").resolve())
        project.run("run", "--once")
        for command in (
            monitor("calc", "--control", "90/1000", "--treatment", "120/1000"),
            monitor("history", project=project),
            monitor("status", project=project),
        ):
            bare = [sys.executable, "-c", f"import {LIBRARIES[command[1]]}"]
            ours, imports = np.median(
                [[seconds_of(one, 1) for one in (command, bare)] for _ in range(15)], axis=0
            )
            report(
                command[1],
                f"{ours:.2f} s, {ours / imports:.2f} times its imports",
                1.3,
                ours <= 1.3 * imports,
            )


def replay():
    from benchmarks.peers import peers_python

    if not os.environ.get("REFERENCE_DATA"):
        report("replay of ASOS", "skipped, since REFERENCE_DATA does not name a folder with asos.csv")
        return
    folder = Path(os.environ["REFERENCE_DATA"]).resolve()
    theirs = seconds_of([peers_python(), Path(__file__).with_name("gbstats_asos.py"), folder / "asos.csv"], 1)
    with scratch() as project:
        never = {"stop": {"probability": 0.99}, "min_duration": 10_000}  # so that no test ends early
        project.declare_all({f"m{metric}": asos(folder, metric, never) for metric in (1, 2, 3, 4)})
        ours = seconds_of(monitor("replay", "--format", "json", project=project), allowed=[1])
        reviews = len(project.json("replay", status=1))
    report(
        f"replay of ASOS, {reviews:,} reviews",
        f"{ours:.2f} s; gbstats {theirs:.1f} s: {theirs / ours:.1f} times",
        5,
        theirs >= 5 * ours,
    )


def multiply_reviews(project, times):
    """Copies each experiment's one review, but x/0's, in the order in which a daemon would write them."""
    steps = f"SELECT 1 UNION ALL SELECT step + 1 FROM steps WHERE step < {times - 1}"
    numbers = f"WITH RECURSIVE steps(step) AS ({steps})"
    for table, counter, first in ((schema.decisions, "review", 1), (schema.log, "sequence", 2)):
        names = ", ".join(f'"{column.name}"' for column in table.c)
        copies = names.replace(f'"{counter}"', f"{counter} + step")
        source = f"steps CROSS JOIN {table.name} WHERE {counter} = {first} AND experiment <> 'x/0'"
        project.sql(f"INSERT INTO {table.name} ({names}) {numbers} SELECT {copies} FROM {source}")
    project.sql(f"UPDATE monitor_experiments SET reviews = {times}, sequence = {times + 1} WHERE reviews = 1")


def grown():
    for database in ("SQLite", "Postgres"):
        with scratch(database) as project:
            workloads.from_one_query(project, 1_000, "@yearly")
            project.run("run", "--once")
            commands = {"a review": ("review", "x/0"), "status": ("status",)}
            small = {label: seconds_of(monitor(*one, project=project), 7) for label, one in commands.items()}
            multiply_reviews(project, 1_002)
            for label, command in (commands | {"a review": ("review", "x/1")}).items():
                large = seconds_of(monitor(*command, project=project), 7)
                figure = (
                    f"{large:.2f} s with a million stored, {large / small[label]:.2f} times that with 1,000"
                )
                report(f"{database}, {label}", figure, 1.5, large <= 1.5 * small[label])


if __name__ == "__main__":
    start_up()
    replay()
    grown()
