"""Placing jobs on unequal nodes whose speed drifts, and which sometimes die."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.dispatch.dispatcher import Dispatcher
    from proctor.apps.dispatch.trace_replay import replay

__all__ = ["Dispatcher", "replay"]
__getattr__ = exports(
    __name__, {"Dispatcher": "apps.dispatch.dispatcher", "replay": "apps.dispatch.trace_replay"}
)
