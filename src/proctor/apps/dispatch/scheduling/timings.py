"""The time that a job will take is estimated from those of its kind that have ended.

A job takes its size times its node's pace, which is seconds for each unit of size. Where its key is not in
the node's cache, a cold start is added, which is taken to last equally long on every node.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import exp

_DECAY = 0.6
_STALE_AFTER = 100.0
_LEAST_WARM_SHARE = 0.1
_ASSUMED_COLD_SHARE = 0.5
"""Until a node has run the kind both warm and cold, this share of a cold job's time is put down to
loading."""


@dataclass
class _Sums:
    """These are exponentially decayed sums, whose ratio a small job's fixed costs cannot swing."""

    seconds: float = 0.0
    size: float = 0.0
    jobs: float = 0.0

    def add(self, seconds: float, size: float) -> None:
        self.seconds = _DECAY * self.seconds + seconds
        self.size = _DECAY * self.size + size
        self.jobs = _DECAY * self.jobs + 1


class Timings:
    """These are the timings of one kind of job. Their ages are counted in `rounds`, placements for each
    node."""

    def __init__(self, size: float) -> None:
        self.typical_size = size
        self.best_pace = 0.0
        """This is zero until some job has been timed."""
        self.cold_start = 0.0
        self._warm = defaultdict[int, _Sums](_Sums)
        self._cold = defaultdict[int, _Sums](_Sums)
        self._paces: dict[int, float] = {}
        self._timed_at: dict[int, float] = {}

    def add(self, node: int, seconds: float, size: float, rounds: float, *, cold: bool) -> None:
        (self._cold if cold else self._warm)[node].add(seconds, size)
        self._timed_at[node] = rounds
        if node in self._warm:
            self._paces[node] = self._warm[node].seconds / self._warm[node].size
        if both := [(sums, self._paces[each]) for each, sums in self._cold.items() if each in self._warm]:
            extra = sum(max(0.0, sums.seconds - pace * sums.size) for sums, pace in both)
            self.cold_start = extra / sum(sums.jobs for sums, _ in both)
        elif self._cold:
            usual = sum(sums.seconds / sums.jobs for sums in self._cold.values()) / len(self._cold)
            self.cold_start = _ASSUMED_COLD_SHARE * usual
        for each in self._cold.keys() - self._warm.keys():
            sums = self._cold[each]
            warm = max(sums.seconds - self.cold_start * sums.jobs, _LEAST_WARM_SHARE * sums.seconds)
            self._paces[each] = warm / sums.size
        self.best_pace = min(self._paces.values())

    def pace(self, node: int, rounds: float) -> float | None:
        """An old timing fades towards the best node's, so that a node that was once slow is tried again."""
        if node not in self._paces:
            return None
        pace: float = self.best_pace * (self._paces[node] / self.best_pace) ** self._freshness(node, rounds)
        return pace

    def uncertainty(self, node: int, rounds: float) -> float:
        if node not in self._paces:
            return 1.0
        return 1 / (1 + (self._warm.get(node) or self._cold[node]).jobs * self._freshness(node, rounds))

    def _freshness(self, node: int, rounds: float) -> float:
        return exp((self._timed_at[node] - rounds) / _STALE_AFTER)
