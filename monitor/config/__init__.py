"""The config file and the environment, loaded into settings and experiments."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.config.document import read_document
from monitor.config.settings import Channel, Settings, read_settings
from monitor.errors import ConfigError
from monitor.plan.table import Findings, Table

if TYPE_CHECKING:
    from monitor.plan.experiment import Experiment

__all__ = ["Channel", "Config", "Settings", "load_config", "load_settings"]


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


def _finish(root: Table, settings: Settings) -> None:
    root.close()
    if root.findings.problems:
        problems = dict.fromkeys(f"{place}: {message}" for place, message in root.findings.problems)
        raise ConfigError([settings.secrets.hidden(problem) for problem in problems])
