"""Which agents take which actions."""

from typing import Any

from gymnasium import spaces

from proctor.core.errors import InputError
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import ClippedNormal


def check_suitable(agent: str, space: spaces.Space[Any]) -> None:
    try:
        layout = ActionLayout(space)
    except InputError:
        layout = None
    if layout is None or layout.choice:
        raise InputError(
            f"no agent takes the action space {space}. PPO, A3C and Options take Discrete, MultiDiscrete, "
            "MultiBinary, a Box of floats with finite bounds, and Dict or Tuple of those."
        )
    able = ["PPO", "A3C", "Options"]
    if isinstance(space, spaces.Discrete):
        able.insert(0, "DQN")
    if all(isinstance(part, ClippedNormal) for part in layout.parts):
        able = ["SAC", "DDPG", "TD3", *able]
    if agent not in [name.lower() for name in able]:
        others = f"{', '.join(able[:-1])} or {able[-1]}"
        raise InputError(f"{agent.upper()} does not take the action space {space}; use {others}")
