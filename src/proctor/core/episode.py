"""Frozen records of what happened."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Turn:
    """One observation and the action taken on it.

    A policy also records the tokens that it sampled, and their log-probabilities. A rule has neither.
    """

    observation: Any
    action: Any
    tokens: NDArray[Any] | None = None
    log_probs: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class Episode:
    """One attempt at one problem. `success` is None where the environment gives no verdict."""

    turns: tuple[Turn, ...]
    rewards: Mapping[str, float]
    metrics: Mapping[str, float]
    success: bool | None
    truncated: bool

    @property
    def terminated(self) -> bool:
        return not self.truncated

    @property
    def reward(self) -> float:
        return sum(self.rewards.values())

    def without_turns(self) -> "Episode":
        """The outcome alone, which is cheap to keep and to send between processes."""
        return replace(self, turns=())

    def scores(self, *, judged: bool) -> dict[str, float]:
        """The verdict, the total reward and the unrewarded metrics, as numbers to average.

        Where other episodes are `judged`, one that ended with no verdict counts as a failure.
        """
        verdict = {"success": float(bool(self.success))} if judged else {}
        return {**verdict, "reward": self.reward, **self.metrics}


@dataclass(frozen=True)
class Group:
    """Several episodes of one problem, under one environment seed."""

    level: str
    episodes: tuple[Episode, ...]
