"""Explaining and repairing infeasible linear and mixed-integer models."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.lp.explanation import explain
    from proctor.apps.lp.repairing import repair

__all__ = ["explain", "repair"]
__getattr__ = exports(__name__, {"explain": "apps.lp.explanation", "repair": "apps.lp.repairing"})
