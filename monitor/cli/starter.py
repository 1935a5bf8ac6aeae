"""What `monitor init` writes."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

DATA = "landing.csv"

CONFIG = f"""\
# Declare the plan before you look at the data: it is frozen from its first review.
# Try `monitor check`, then `monitor run`, then `monitor status`.

# [store]
# url = "sqlite:///monitor.db"          # or postgresql://user@host/database

# [notify]
# team = "https://example.com/hook"     # a JSON webhook, or any Apprise URL

[experiments.landing-page]
description = "New landing page against the current one (simulated data)"
arms = ["A", "B"]                       # the control first
schedule = "0 9 * * *"                  # cron, or an interval such as "6h"

[experiments.landing-page.outcome]
name = "sign-up"
type = "binary"
threshold = "0.5pp"                     # the smallest effect worth having

[experiments.landing-page.source]
file = "{DATA}"
rows = "periods"                        # a row per day and arm; or "cumulative", or "units"
columns = {{ time = "day", arm = "variant", n = "visitors", events = "sign_ups" }}

# `monitor design landing-page --baseline 0.1 --effect 2pp --per-review 300`
# shows how these rules behave; with --optimize it proposes others.
[experiments.landing-page.rules]
stop = {{ probability = 0.99 }}
abandon = {{ chance_to_stop = 0.05 }}
min_duration = "7d"
max_samples = 8_400
"""


def starter_files(config: Path) -> dict[Path, str]:
    """The config, and two weeks of simulated days that end yesterday."""
    draw, today = random.Random(1), datetime.now(UTC).date()
    lines = ["day,variant,visitors,sign_ups"]
    for days_ago in range(14, 0, -1):
        for arm, rate in (("A", 0.10), ("B", 0.125)):
            visitors = draw.randint(285, 315)
            sign_ups = sum(draw.random() < rate for _ in range(visitors))
            lines.append(f"{today - timedelta(days=days_ago)},{arm},{visitors},{sign_ups}")
    return {config: CONFIG, config.parent / DATA: "\n".join(lines) + "\n"}
