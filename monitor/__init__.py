"""Bayesian sequential monitoring of A/B tests and interventions."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.calculator import Result, from_counts, from_estimate

__all__ = ["Result", "from_counts", "from_estimate"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `monitor --help` does not wait for SciPy.
    if name not in __all__:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    from monitor import calculator

    return globals().setdefault(name, getattr(calculator, name))


def __dir__() -> list[str]:
    return __all__
