"""This application makes, checks, schedules and runs plans for a set of tools."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.planning.connections.http_api import openapi_tools as openapi_tools
    from proctor.apps.planning.connections.mcp_servers import mcp_tools as mcp_tools
    from proctor.apps.planning.planner import HTDAGPlanner as HTDAGPlanner
    from proctor.apps.planning.plans.scheduling import schedule as schedule
    from proctor.extend.plans import (
        NoEffect as NoEffect,
        Plan as Plan,
        PlanTask as PlanTask,
        idempotent as idempotent,
        read_only as read_only,
        run_plan as run_plan,
        writes as writes,
    )

__getattr__, __all__ = lazy_exports(__name__)
