"""Plans for a team of tools: making, checking, scheduling and running them."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.planning.planner import HTDAGPlanner
    from proctor.graphs.execution import run_plan
    from proctor.graphs.plan import Plan, PlanTask
    from proctor.graphs.scheduling import schedule

__all__ = ["HTDAGPlanner", "Plan", "PlanTask", "run_plan", "schedule"]
__getattr__ = exports(
    __name__,
    {
        "HTDAGPlanner": "apps.planning.planner",
        "Plan": "graphs.plan",
        "PlanTask": "graphs.plan",
        "run_plan": "graphs.execution",
        "schedule": "graphs.scheduling",
    },
)
