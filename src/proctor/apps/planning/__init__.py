"""Plans for a team of tools: making, checking, scheduling and running them."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.planning.planner import HTDAGPlanner as HTDAGPlanner
    from proctor.graphs.effects import (
        NoEffect as NoEffect,
        idempotent as idempotent,
        read_only as read_only,
        writes as writes,
    )
    from proctor.graphs.execution import run_plan as run_plan
    from proctor.graphs.plan import Plan as Plan, PlanTask as PlanTask
    from proctor.graphs.scheduling import schedule as schedule

__getattr__, __all__ = lazy_exports(__name__)
