"""Stable-Baselines3's algorithms, with its signatures and defaults, on Proctor's agents."""

from typing import Any

from proctor.core.errors import InputError
from proctor.sb3.algorithms import DDPG, DQN, PPO, SAC, TD3, RecurrentPPO

__all__ = ["DDPG", "DQN", "PPO", "SAC", "TD3", "RecurrentPPO"]
_LACKING = {
    "A2C": "proctor.A3C is the nearest",
    "MaskablePPO": "proctor.PPO obeys action masks",
    **dict.fromkeys(("ARS", "CrossQ", "HerReplayBuffer", "QRDQN", "TQC", "TRPO"), "keep its own import"),
}


def __getattr__(name: str) -> Any:
    if name in _LACKING:
        raise InputError(f"proctor.sb3 has no {name}; {_LACKING[name]}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
