"""Checking that an agent can take an action space, and naming those that can."""

from typing import Any

from gymnasium import spaces

from proctor.core.errors import InputError
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import ClippedNormal
from proctor.core.spaces import Choice


def check_suitable(agent: str, space: spaces.Space[Any]) -> None:
    try:
        layout = ActionLayout(space)
    except InputError:
        layout = None
    if layout is None:
        raise InputError(
            f"no agent takes the action space {space}. PPO, A3C and Options take Discrete, MultiDiscrete, "
            "MultiBinary, Choice, a Box of floats with finite bounds, and Dict or Tuple of those."
        )
    able = ["PPO", "A3C", "Options"]
    if isinstance(space, spaces.Discrete | Choice):
        able.insert(0, "DQN")
    if not layout.choice and all(isinstance(part, ClippedNormal) for part in layout.parts):
        able = ["SAC", "DDPG", "TD3", *able]
    variants = {"pqn": "dqn", "recurrent-ppo": "ppo"}
    if variants.get(agent, agent) not in [name.lower() for name in able]:
        others = f"{', '.join(able[:-1])} or {able[-1]}"
        raise InputError(f"{agent.upper()} does not take the action space {space}; use {others}")
