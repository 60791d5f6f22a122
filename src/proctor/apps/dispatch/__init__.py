"""This application places jobs on unequal nodes whose speed drifts, and which sometimes die."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.dispatch.dispatcher import Dispatcher as Dispatcher
    from proctor.apps.dispatch.executors.ray_executor import RayExecutor as RayExecutor
    from proctor.apps.dispatch.jobs import Job as Job
    from proctor.apps.dispatch.simulation.trace_replay import replay as replay

__getattr__, __all__ = lazy_exports(__name__)
