"""Train decision policies against a verifier, and believe only what passes an exam."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.agents.agent import Agent
    from proctor.agents.algorithms.a3c import A3C
    from proctor.agents.algorithms.ddpg import DDPG, TD3
    from proctor.agents.algorithms.dqn import DQN
    from proctor.agents.algorithms.options import Options
    from proctor.agents.algorithms.ppo import PPO
    from proctor.agents.algorithms.sac import SAC
    from proctor.agents.callbacks import KeepBest
    from proctor.core.episode import Episode, Group
    from proctor.core.errors import InputError
    from proctor.core.policy import Policy
    from proctor.core.spaces import Candidates, Choice
    from proctor.core.task import Stage, Task
    from proctor.core.text import TextView
    from proctor.exam.comparison import compare
    from proctor.live.decider import Decider
    from proctor.live.values.records import Decision
    from proctor.ops.objective import Objective
    from proctor.pipeline.ablation import ablate
    from proctor.pipeline.api import examine, load, train
    from proctor.runs.journal import Alert

__all__ = [
    "A3C",
    "DDPG",
    "DQN",
    "PPO",
    "SAC",
    "TD3",
    "Agent",
    "Alert",
    "Candidates",
    "Choice",
    "Decider",
    "Decision",
    "Episode",
    "Group",
    "InputError",
    "KeepBest",
    "Objective",
    "Options",
    "Policy",
    "Stage",
    "Task",
    "TextView",
    "ablate",
    "compare",
    "examine",
    "load",
    "train",
]

# Resolved on first use, so that `import proctor` does not import torch.
_HOMES = {
    "A3C": "agents.algorithms.a3c",
    "DDPG": "agents.algorithms.ddpg",
    "TD3": "agents.algorithms.ddpg",
    "DQN": "agents.algorithms.dqn",
    "PPO": "agents.algorithms.ppo",
    "SAC": "agents.algorithms.sac",
    "Options": "agents.algorithms.options",
    "Agent": "agents.agent",
    "KeepBest": "agents.callbacks",
    "Candidates": "core.spaces",
    "Choice": "core.spaces",
    "Decider": "live.decider",
    "Decision": "live.values.records",
    "Episode": "core.episode",
    "Group": "core.episode",
    "InputError": "core.errors",
    "Objective": "ops.objective",
    "Policy": "core.policy",
    "Stage": "core.task",
    "Task": "core.task",
    "TextView": "core.text",
    "Alert": "runs.journal",
    "ablate": "pipeline.ablation",
    "compare": "exam.comparison",
    "examine": "pipeline.api",
    "load": "pipeline.api",
    "train": "pipeline.api",
}


def __getattr__(name: str) -> Any:
    return import_module("proctor.apps") if name == "apps" else exports(__name__, _HOMES)(name)
