"""Clipping a freak reward, so that one mistaken report cannot outweigh thousands of sound ones."""

from bisect import insort
from typing import Self

from pydantic import BaseModel

_JUMPS_KEPT = 19
_MARGIN = 3.0
_MISLEADING = 100.0


class RewardClip(BaseModel):
    """Limits how far a reward can be from the one before it, whatever the rewards' units.

    The limit is three times the tenth largest such jump so far. So a size that keeps recurring, such as a
    rare large purchase, is soon believed in full.
    """

    previous: float | None = None
    jumps: list[float] = []
    """The largest jumps so far, in rising order."""
    largest_accepted: float = 0.0

    @classmethod
    def spanning(cls, low: float, high: float) -> Self:
        """Return a clip for rewards that are known to have ranged from `low` to `high`."""
        return cls(previous=low, jumps=[high - low] * _JUMPS_KEPT) if high > low else cls()

    def clip(self, reward: float) -> float:
        previous = reward if self.previous is None else self.previous
        jump = abs(reward - previous)
        if jump > (self.jumps[0] if len(self.jumps) == _JUMPS_KEPT else 0):
            limit = self._limit() if self.jumps else jump
            if jump > limit:
                reward = previous + limit if reward > previous else previous - limit
            self.largest_accepted = max(self.largest_accepted, min(jump, limit))
            insort(self.jumps, jump)
            del self.jumps[:-_JUMPS_KEPT]
        self.previous = reward
        return reward

    def was_misled(self) -> bool:
        """Say, once, that a freak came among the very first rewards, before there was a scale to clip it
        to."""
        if self.jumps and self.largest_accepted > _MISLEADING * self._limit():
            self.largest_accepted = 0.0
            return True
        return False

    def _limit(self) -> float:
        return _MARGIN * self.jumps[(len(self.jumps) - 1) // 2]
