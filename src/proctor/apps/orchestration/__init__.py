"""This application learns which modules to call for a request, and in which pattern."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.orchestration.modules import Request as Request
    from proctor.apps.orchestration.orchestrator import Orchestrator as Orchestrator

__getattr__, __all__ = lazy_exports(__name__)
