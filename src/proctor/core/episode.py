"""Frozen records of turns, episodes and groups of episodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class EpisodeState:
    """What a policy acts on in an episode that is under way. It may keep a `memory` of its own there."""

    observation: Any
    action_mask: Any = None
    memory: Any = None


@dataclass(frozen=True)
class Turn:
    """One observation and the action taken on it.

    A trained policy also records the tokens that it sampled, and their log-probabilities. `cut` marks a reply
    that ran out of tokens, and `note` is the environment's remark on the step.
    """

    observation: Any
    action: Any
    tokens: NDArray[Any] | None = None
    log_probs: NDArray[np.float32] | None = None
    cut: bool = False
    note: str | None = None
    action_mask: Any = None
    """The allowed actions, where the environment gives them outside the observation."""

    @property
    def length(self) -> int:
        return 0 if self.tokens is None else len(self.tokens)


@dataclass(frozen=True)
class Episode:
    """One attempt at one problem. `success` is None where the environment gives no verdict."""

    turns: tuple[Turn, ...]
    rewards: Mapping[str, float]
    metrics: Mapping[str, float]
    success: bool | None
    truncated: bool
    is_scored: bool = True
    """An episode that the verifier could not score earns nothing, and is compared with no other."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the task wants kept with the episode in the run's log of completions."""

    @property
    def terminated(self) -> bool:
        return not self.truncated

    @property
    def reward(self) -> float:
        return sum(self.rewards.values())

    @property
    def length(self) -> int:
        """The number of tokens that the policy emitted."""
        return sum(turn.length for turn in self.turns)

    def reweighted(self, factors: Mapping[str, float]) -> "Episode":
        return replace(
            self, rewards={name: paid * factors.get(name, 1.0) for name, paid in self.rewards.items()}
        )

    def without_turns(self) -> "Episode":
        """Return the outcome alone, which is cheap to keep and to send between processes."""
        return replace(self, turns=())

    def scores(self, *, judged: bool) -> dict[str, float]:
        """Return the verdict, the total reward and the unrewarded metrics, as numbers to average.

        Where other episodes are `judged`, one that ended with no verdict counts as a failure.
        """
        verdict = {"success": float(bool(self.success))} if judged else {}
        own = {**verdict, "reward": self.reward}
        return {**own, **self.metrics, **own}


@dataclass(frozen=True)
class Group:
    """Several episodes of one problem, under one environment seed."""

    level: str
    episodes: tuple[Episode, ...]

    @property
    def is_flat(self) -> bool:
        """Whether all its episodes earned the same, so that it has nothing to teach."""
        return len({episode.reward for episode in self.episodes if episode.is_scored}) <= 1

    def reweighted(self, factors: Mapping[str, float]) -> "Group":
        return (
            Group(self.level, tuple(each.reweighted(factors) for each in self.episodes)) if factors else self
        )

    def without_observations(self) -> "Group":
        def blind(episode: Episode) -> Episode:
            return replace(episode, turns=tuple(replace(turn, observation=None) for turn in episode.turns))

        return Group(self.level, tuple(map(blind, self.episodes)))
