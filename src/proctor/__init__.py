"""Train decision policies against a verifier, and believe only what passes an exam."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proctor.core.episode import Episode, Group
    from proctor.core.errors import InputError
    from proctor.core.policy import Policy
    from proctor.core.spaces import Candidates, Choice
    from proctor.core.task import Stage, Task
    from proctor.ops.objective import Objective
    from proctor.training.pipeline import examine, load, train

__all__ = [
    "Candidates",
    "Choice",
    "Episode",
    "Group",
    "InputError",
    "Objective",
    "Policy",
    "Stage",
    "Task",
    "examine",
    "load",
    "train",
]

# Resolved on first use, so that `import proctor` does not import torch.
_HOMES = {
    "Candidates": "core.spaces",
    "Choice": "core.spaces",
    "Episode": "core.episode",
    "Group": "core.episode",
    "InputError": "core.errors",
    "Objective": "ops.objective",
    "Policy": "core.policy",
    "Stage": "core.task",
    "Task": "core.task",
    "examine": "training.pipeline",
    "load": "training.pipeline",
    "train": "training.pipeline",
}


def __getattr__(name: str) -> Any:
    if name == "apps":
        return import_module("proctor.apps")
    if name not in _HOMES:
        raise AttributeError(f"module 'proctor' has no attribute {name!r}")
    return getattr(import_module(f"proctor.{_HOMES[name]}"), name)
