"""Joining rewards to their decisions in an order that does not depend on the outcomes.

A click is often reported at once, and its absence late or never. Whatever took rewards as they came would see
too many successes. So decisions are taken in the order in which they were made, each once it has its reward
or has waited for a window. A reward that comes after that corrects what was assumed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import BaseModel

from proctor.live.log.store import Store
from proctor.live.values.records import LoggedReward

_DELAYS_KEPT = 200
_FEWEST_REWARDS = 8
_RARE_FAILURES = 0.05
_NEARLY_ALL = 0.9


class Window(NamedTuple):
    """A decision stops waiting once this many later ones have been made, or this many seconds have passed."""

    decisions: float
    seconds: float


class RewardHistory(BaseModel):
    """What the rewards so far show of how the program reports them."""

    count: int = 0
    errors: int = 0
    failures: int = 0
    """How many were zero or less, errors aside."""
    lowest: float | None = None
    first_success: float | None = None
    successes_vary: bool = False
    decisions: int = 0
    """The number of the newest decision that has a reward."""
    copied: int = 0
    """How many outcomes came from a warm start or from format 1. They say nothing of how rewards come."""
    by_learner: int = 0
    newest: int = 0
    """How many decisions had been made when the last reward came."""
    lags: list[int] = []
    """For each of the last rewards, how many decisions were made while it was on its way."""
    delays: list[float] = []
    """The same in seconds."""

    def add(self, outcome: LoggedReward) -> None:
        if outcome.arm == "log":
            self.copied += 1
            return
        self.count += 1
        self.by_learner += outcome.arm == "learner"
        self.decisions = max(self.decisions, outcome.number)
        if self.lowest is None or outcome.reward < self.lowest:
            self.lowest = outcome.reward
        if outcome.error:
            self.errors += 1
        elif outcome.reward <= 0:
            self.failures += 1
        elif self.first_success is None:
            self.first_success = outcome.reward
        elif outcome.reward != self.first_success:
            self.successes_vary = True
        if outcome.lag is not None:
            self.newest = max(self.newest, outcome.number + outcome.lag)
            self.lags.append(outcome.lag)
            self.delays.append(outcome.delay)
            del self.lags[:-_DELAYS_KEPT], self.delays[:-_DELAYS_KEPT]

    @property
    def is_clear(self) -> bool:
        """Whether there have been enough rewards to tell if failures are reported."""
        return self.count >= _FEWEST_REWARDS or self.failures > 0

    def has_heard_from(self, arm: str) -> bool:
        """Say whether this arm has had enough rewards to show how soon they come."""
        return (self.by_learner if arm == "learner" else self.count - self.by_learner) >= _FEWEST_REWARDS

    @property
    def only_successes(self) -> bool:
        """Whether the program seems to report successes alone, as with clicks or purchases."""
        if self.failures > _RARE_FAILURES * (self.count - self.errors):
            return False
        due = self.decisions - self.copied - self.usual_lag
        return not (self.successes_vary and self.count >= _NEARLY_ALL * due)

    @property
    def usual_lag(self) -> int:
        """Nineteen rewards in twenty have come within this many decisions."""
        return sorted(self.lags)[math.ceil(0.95 * len(self.lags)) - 1] if self.lags else 0


def reports_only_successes(rewards: Sequence[float], decisions: int) -> bool:
    """Apply the same test to a whole log, in which only these rewards were reported."""
    successes = {reward for reward in rewards if reward > 0}
    failures = sum(reward <= 0 for reward in rewards)
    history = RewardHistory(
        count=len(rewards), failures=failures, successes_vary=len(successes) > 1, decisions=decisions
    )
    return history.only_successes


class Joined(NamedTuple):
    """An outcome that is ready to be used. It `replaces` the reward that was assumed when it came too
    late."""

    outcome: LoggedReward
    replaces: float | None = None


class Cursor(BaseModel):
    """How far one consumer of outcomes has got among the decisions."""

    number: int = 0
    assumed: list[tuple[int, float | None]] = []
    """The reward that silence was given after each of these decisions, or None where it was passed over."""

    def receive(self, outcome: LoggedReward, *, in_episodes: bool) -> Joined | None:
        """Return a reward that can be used at once: the next in line, or a late one. Any other waits."""
        if outcome.lag is None:
            return Joined(outcome)
        if outcome.number == self.number + 1:
            self.number += 1
            return Joined(outcome)
        if outcome.number > self.number:
            return None
        assumed = next((reward for after, reward in reversed(self.assumed) if after < outcome.number), None)
        return Joined(outcome, assumed if in_episodes or outcome.episode is None else None)

    def advance(
        self, store: Store, last: int, seq: int, silence: float | None, *, in_episodes: bool
    ) -> Iterator[Joined]:
        """Go on to decision `last`, with the rewards that had come before the event `seq`.

        A decision without one gets the reward `silence`. If that is None it is passed over, and so is a step
        of an episode unless silence counts `in_episodes`.
        """
        first = self.number
        if last <= first:
            return
        if not self.assumed or self.assumed[-1][1] != silence:
            self.assumed.append((first, silence))
        self.number = last
        for outcome in store.outcomes(first, last, seq):
            if not outcome.silent:
                yield Joined(outcome)
            elif silence is not None and (in_episodes or outcome.episode is None):
                yield Joined(replace(outcome, reward=silence))
