"""What the pages are made from."""

from collections.abc import Callable
from dataclasses import dataclass

from monitor.config import Config
from monitor.service.vitals import Vitals
from monitor.store import Store


@dataclass
class Site:
    store: Store
    config: Callable[[], Config]  # it may be reloaded at any time
    vitals: Vitals | None = None  # None without a scheduler
