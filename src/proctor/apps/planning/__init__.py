"""Plans for a team of tools: making, checking, scheduling and running them."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.planning.planner import HTDAGPlanner
    from proctor.graphs.effects import NoEffect, idempotent, read_only, writes
    from proctor.graphs.execution import run_plan
    from proctor.graphs.plan import Plan, PlanTask
    from proctor.graphs.scheduling import schedule

__all__ = [
    "HTDAGPlanner",
    "NoEffect",
    "Plan",
    "PlanTask",
    "idempotent",
    "read_only",
    "run_plan",
    "schedule",
    "writes",
]
__getattr__ = exports(
    __name__,
    {
        "HTDAGPlanner": "apps.planning.planner",
        "NoEffect": "graphs.effects",
        "Plan": "graphs.plan",
        "PlanTask": "graphs.plan",
        "idempotent": "graphs.effects",
        "read_only": "graphs.effects",
        "run_plan": "graphs.execution",
        "schedule": "graphs.scheduling",
        "writes": "graphs.effects",
    },
)
