"""Finding the causes of an outcome in a table of results, and choosing the next experiment."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.causal.api.suggest import suggest

__all__ = ["suggest"]
__getattr__ = exports(__name__, {"suggest": "apps.causal.api.suggest"})
