"""This application finds the causes of an outcome in a table, and chooses the next experiment."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.causal.api.suggest import suggest as suggest

__getattr__, __all__ = lazy_exports(__name__)
