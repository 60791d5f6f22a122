"""What the monitor keeps of a step's episodes: a few sums, and samples for a person to read."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from proctor.core.episode import Episode, Group
from proctor.core.splits import digest
from proctor.runs.journal import SampleEpisode

_NOT_WATCHED = ("reward", "logged", "tools")
_SAMPLES = 3
_SAMPLE_TURNS = 12
_SAMPLE_WIDTH = 300


class ComponentStats(BaseModel):
    mean: float
    size: float
    """The mean of its absolute value."""
    hits: int
    """The number of episodes in which it paid."""
    false_hits: int
    """The number of those that did not succeed."""
    least: float
    most: float


class StepStats(BaseModel):
    step: int
    episodes: int
    successes: int | None
    """The number of successes, or None if no episode got a verdict."""
    reward: float
    variance: float
    components: dict[str, ComponentStats]
    metrics: dict[str, float]
    """The mean of each unrewarded metric, and of success."""
    habit: tuple[int, int]
    """The hash of the commonest sequence of actions, and the number of episodes that played it."""
    figures: dict[str, float]
    """The trainer's own figures, such as the entropy and the KL divergence."""


def step_stats(
    step: int, groups: Sequence[Group], scores: Mapping[str, float], figures: Mapping[str, float]
) -> StepStats:
    episodes = [episode for group in groups for episode in group.episodes]
    won = np.array([bool(episode.success) for episode in episodes])
    components = {}
    for name in dict.fromkeys(name for episode in episodes for name in episode.rewards):
        paid = np.array([episode.rewards.get(name, 0.0) for episode in episodes])
        components[name] = ComponentStats(
            mean=paid.mean(),
            size=np.abs(paid).mean(),
            hits=int((paid > 0).sum()),
            false_hits=int(((paid > 0) & ~won).sum()),
            least=paid.min(),
            most=paid.max(),
        )
    return StepStats(
        step=step,
        episodes=len(episodes),
        successes=int(won.sum()) if "success" in scores else None,
        reward=scores["reward"],
        variance=float(np.var([episode.reward for episode in episodes])),
        components=components,
        metrics={name: value for name, value in scores.items() if name.partition("/")[0] not in _NOT_WATCHED},
        habit=Counter(map(_habit, episodes)).most_common(1)[0],
        figures=dict(figures),
    )


def samples(groups: Iterable[Group], rank: Callable[[Episode], float] | None = None) -> list[SampleEpisode]:
    """Pick episodes of different problems to show. By default they are the best paid of those that failed."""

    def suspicion(episode: Episode) -> tuple[bool, float]:
        return (True, rank(episode)) if rank else (not episode.success, episode.reward)

    picks = [(group.level, max(group.episodes, key=suspicion)) for group in groups]
    picks.sort(key=lambda pick: suspicion(pick[1]), reverse=True)
    return [_sample(level, episode) for level, episode in picks[:_SAMPLES]]


def _sample(level: str, episode: Episode) -> SampleEpisode:
    turns = [(turn.note or str(turn.action))[:_SAMPLE_WIDTH] for turn in episode.turns[:_SAMPLE_TURNS]]
    if len(episode.turns) > _SAMPLE_TURNS:
        turns.append(f"and {len(episode.turns) - _SAMPLE_TURNS} more turns")
    rewards = dict(episode.rewards)
    return SampleEpisode(
        level=level, reward=episode.reward, rewards=rewards, success=episode.success, turns=turns
    )


def _habit(episode: Episode) -> int:
    """Hash an episode's actions with repeats merged, so that one action played for any time hashes alike."""
    actions = [
        repr(turn.action).encode() if turn.tokens is None else turn.tokens.round(1).tobytes()
        for turn in episode.turns
    ]
    return digest(
        *(action for action, before in zip(actions, [None, *actions], strict=False) if action != before)
    )
