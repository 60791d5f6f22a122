"""Explaining and repairing infeasible linear and mixed-integer models."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.lp.api.explain import explain
    from proctor.apps.lp.api.repair import repair

__all__ = ["explain", "repair"]
__getattr__ = exports(__name__, {"explain": "apps.lp.api.explain", "repair": "apps.lp.api.repair"})
