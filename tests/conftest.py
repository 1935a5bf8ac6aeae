import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.postgres import Postgres, postgres_binaries
from tests.project import Project
from tests.webhook import Webhook

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("MONITOR_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def reference_data():
    if not os.environ.get("REFERENCE_DATA"):
        pytest.skip("REFERENCE_DATA does not name the folder of public data sets")
    return Path(os.environ["REFERENCE_DATA"]).resolve()


@pytest.fixture(scope="session")
def postgres():
    if not postgres_binaries():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Postgres's server is not installed")
    with Postgres(durable=False) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'monitor.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def on_both(tmp_path, store_url):
    """A project on each kind of store."""
    return Project(tmp_path, store_url)


@pytest.fixture
def webhook():
    with Webhook() as hook:
        yield hook
