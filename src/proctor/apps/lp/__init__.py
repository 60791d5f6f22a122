"""Explaining and repairing infeasible linear and mixed-integer models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proctor.apps.lp.explanation import explain
    from proctor.apps.lp.repairing import repair

__all__ = ["explain", "repair"]
_HOMES = {"explain": "explanation", "repair": "repairing"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
