"""This application explains and repairs infeasible linear and mixed-integer models."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.lp.api.explain import explain as explain
    from proctor.apps.lp.api.repair import repair as repair

__getattr__, __all__ = lazy_exports(__name__)
