"""Plans for a team of tools: checking, scheduling and running them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proctor.graphs.execution import run_plan
    from proctor.graphs.plan import Plan, PlanTask
    from proctor.graphs.scheduling import schedule

__all__ = ["Plan", "PlanTask", "run_plan", "schedule"]
_HOMES = {"Plan": "plan", "PlanTask": "plan", "run_plan": "execution", "schedule": "scheduling"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"proctor.graphs.{_HOMES[name]}"), name)
