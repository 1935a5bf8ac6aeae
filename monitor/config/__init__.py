"""The config file and the environment, loaded into settings and experiments."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.config.document import read_document
from monitor.config.settings import Channel, Settings, read_settings
from monitor.errors import ConfigError
from monitor.plan.table import Findings, Table

if TYPE_CHECKING:
    from monitor.plan.experiment import Experiment

__all__ = ["Channel", "Config", "Settings", "edit_mark", "load_config", "load_settings", "reloaded"]


@dataclass(frozen=True)
class Config:
    settings: Settings
    experiments: "dict[str, Experiment]"


def load_config(path: Path) -> Config:
    """Raises a ConfigError that lists every mistake."""
    from monitor.config.experiments import read_experiments

    root = Table(read_document(path), Findings())
    settings = read_settings(root, path)
    experiments = read_experiments(root, settings)
    _finish(root, settings)
    return Config(settings, experiments)


def load_settings(path: Path) -> Settings:
    """All but the experiments: enough to open the store, and quick."""
    root = Table(read_document(path), Findings())
    settings = read_settings(root, path)
    root.allow("defaults", "experiments")
    _finish(root, settings)
    return settings


def edit_mark(config: Config) -> tuple[int, ...] | None:
    """It differs once the file has been edited or replaced."""
    with suppress(OSError):
        found = config.settings.path.stat()
        return found.st_mtime_ns, found.st_size, found.st_ino
    return None


def reloaded(config: Config) -> Config:
    """The file as it is now, for a process that is running. Raises ConfigError if it cannot take effect."""
    fresh = load_config(config.settings.path)
    old, new = config.settings, fresh.settings
    if (new.store_url, new.host, new.port) != (old.store_url, old.host, old.port):
        raise ConfigError(["`store.url` and `web.listen` change only with a restart"])
    if old.password and not new.password:  # as in a file that is caught half written
        raise ConfigError(["`web.password` is removed only with a restart"])
    old.secrets.include(new.secrets)  # work under way still uses the old ones
    return replace(fresh, settings=replace(new, secrets=old.secrets))


def _finish(root: Table, settings: Settings) -> None:
    root.close()
    if root.findings.problems:
        problems = dict.fromkeys(f"{place}: {message}" for place, message in root.findings.problems)
        raise ConfigError([settings.secrets.hidden(problem) for problem in problems])
