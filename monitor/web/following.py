"""The config as it is now, for a dashboard that has no daemon to reload it."""

import logging
from threading import Lock

from monitor.config import Config, edit_mark, reloaded
from monitor.errors import UsageError

log = logging.getLogger("monitor")


class FollowedConfig:
    """Call it for the last good config."""

    def __init__(self, config: Config) -> None:
        self._config, self._lock = config, Lock()
        self._edited = edit_mark(config)

    def __call__(self) -> Config:
        with self._lock:
            if (edited := edit_mark(self._config)) != self._edited:
                self._edited = edited
                try:
                    self._config = reloaded(self._config)
                except UsageError as error:
                    log.error("the edited config is not used, and the last good one stays: %s", error)
            return self._config
