"""What a Decider gives out and what it learns from."""

from dataclasses import dataclass
from typing import Any, Literal

Stage = Literal["off", "shadow", "canary", "full"]
STAGES: tuple[Stage, ...] = ("off", "shadow", "canary", "full")


@dataclass(frozen=True)
class Decision:
    """A chosen action, with its `arm` (`learner` or `control`) and its `propensity` over both arms.

    `fallback` is None, or says what failed. `proposed` is what the learner would have done. In a ranking,
    `place` counts from 0, and the propensity is that of this action at this place.
    """

    id: str
    action: Any
    propensity: float
    arm: str
    fallback: str | None = None
    proposed: Any = None
    place: int | None = None


@dataclass(frozen=True)
class LoggedReward:
    """A decision with its reward. `epoch` counts the rollout's stages, and `cohort` is a hash of the key.

    `step` is its place in its episode, from 0. While the reward was on its way, `lag` more decisions were
    made and `delay` seconds passed. A `silent` decision got no reward, and has one that was assumed for it.

    Where there were candidates, `candidate` is the JSON of the shown one's key and features, and each that
    was `offered` is such a pair. The places of a `ranking` share the number of its first decision.
    """

    number: int
    context: Any
    offered: Any
    action: Any
    propensity: float
    arm: str
    epoch: int
    cohort: int | None
    episode: str | None
    step: int
    reward: float
    error: bool
    done: bool
    estimated: bool = False
    lag: int | None = None
    delay: float = 0.0
    silent: bool = False
    exploring: bool = False
    candidate: str | None = None
    place: int | None = None
    ranking: int | None = None
