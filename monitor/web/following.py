"""The config as it is now, for a dashboard that has no daemon to reload it."""

import logging
from contextlib import suppress
from dataclasses import replace
from threading import Lock

from monitor.config import Config, load_config
from monitor.errors import ConfigError, UsageError

log = logging.getLogger("monitor")


class FollowedConfig:
    """Call it for the last good config."""

    def __init__(self, config: Config) -> None:
        self._config, self._lock = config, Lock()
        self._edited = self._last_edit()

    def __call__(self) -> Config:
        with self._lock:
            if (edited := self._last_edit()) != self._edited:
                self._edited = edited
                try:
                    self._config = self._read_again()
                except UsageError as error:
                    log.error("the edited config is not used, and the last good one stays: %s", error)
            return self._config

    def _last_edit(self) -> tuple[int, int] | None:
        with suppress(OSError):
            found = self._config.settings.path.stat()
            return found.st_mtime_ns, found.st_size
        return None

    def _read_again(self) -> Config:
        old = self._config.settings
        config = load_config(old.path)
        new = config.settings
        if (new.store_url, new.host, new.port) != (old.store_url, old.host, old.port):
            raise ConfigError(["`store.url` and `web.listen` change only with a restart"])
        if old.password and not new.password:  # as in a file that is caught half written
            raise ConfigError(["`web.password` is removed only with a restart"])
        old.secrets.add(new.password or "")
        return replace(config, settings=replace(new, secrets=old.secrets))  # those of --store among them
