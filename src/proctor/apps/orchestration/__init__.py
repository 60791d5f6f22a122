"""Choosing a pattern for a request, and the modules within it."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.orchestration.modules import Request
    from proctor.apps.orchestration.orchestrator import Orchestrator

__all__ = ["Orchestrator", "Request"]
__getattr__ = exports(
    __name__, {"Orchestrator": "apps.orchestration.orchestrator", "Request": "apps.orchestration.modules"}
)
