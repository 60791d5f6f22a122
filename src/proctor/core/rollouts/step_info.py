"""The one reading of what an environment's `step` returns: its rewards, its metrics and its verdict."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import Env

MASK = "action_mask"
_LARGEST = 1e30


class BadStep(ValueError):
    """An environment returned something unusable. The caller adds which problem and turn it was."""


def as_number(name: str, value: Any) -> float:
    """Return a reward or a metric as a float. It must be one finite number, and within float32's range."""
    number = value if type(value) is float else _scalar(value)
    if not isinstance(number, Real | Decimal) or not abs(float(number)) <= _LARGEST:
        raise BadStep(f"'{name}' is {number!r:.60}; rewards and metrics must be finite numbers, up to 1e30")
    return float(number)


def rewards_in(reward: Any, info: Mapping[str, Any]) -> dict[str, float]:
    """Return the named components in `info`, or else the plain reward under the name 'reward'."""
    return (
        _numbers("rewards", info["rewards"]) if "rewards" in info else {"reward": as_number("reward", reward)}
    )


def metrics_in(info: Mapping[str, Any]) -> dict[str, float]:
    return _numbers("metrics", info["metrics"]) if "metrics" in info else {}


def success_in(info: Mapping[str, Any]) -> bool | None:
    """Return the verdict, or None if there is none. Stable-Baselines3's `is_success` is read too."""
    verdict = _scalar(info.get("success", info.get("is_success")))
    if verdict is None:
        return None
    if not (isinstance(verdict, Real) and verdict in (0, 1)):
        raise BadStep(f"'success' is {verdict!r:.60}; it must be True or False")
    return bool(verdict)


def action_mask_in(env: Any, observation: Any, info: Mapping[str, Any]) -> Any:
    """Return the allowed actions from the observation, `info` or the environment's `action_masks()`, or
    None."""
    if isinstance(observation, dict) and MASK in observation:
        return observation[MASK]
    if MASK in info:
        return info[MASK]
    if isinstance(env, Env) and env.has_wrapper_attr("action_masks"):
        return env.get_wrapper_attr("action_masks")()
    return None


def _numbers(key: str, given: Any) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise BadStep(f"info['{key}'] is {given!r:.60}; it must be a dict of numbers")
    return {str(name): as_number(name, value) for name, value in given.items()}


def _scalar(value: Any) -> Any:
    """Unwrap an array or a tensor of one element."""
    return value.item() if hasattr(value, "item") and np.prod(value.shape) == 1 else value
