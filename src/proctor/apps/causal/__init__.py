"""Finding the causes of an outcome in a table of results, and choosing the next experiment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proctor.apps.causal.suggesting import suggest

__all__ = ["suggest"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.suggesting").suggest
