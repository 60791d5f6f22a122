"""A circuit breaker for each node and kind of job finds nodes that fail jobs which others finish.

An exception may be the job's own, so it counts against a node only as far as the other nodes do better.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nsmallest
from math import inf, log, sqrt

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
_THRESHOLD = 5.0
_SUCCESS_RATIO = 4.0
"""A success is taken to be this many times rarer on a faulty node than on the best of the others."""
_DECAY = 0.98
_PRIOR_FAILURES = 0.3
_PRIOR_JOBS = 1.5
_STREAK = 3
_DEVIATIONS = 2.5
"""A node is no worse than the rest while its failures are within this many standard deviations of theirs."""


@dataclass
class _Breaker:
    """`evidence` is a CUSUM of the log-likelihood ratio that the node is faulty. The counts fade."""

    failures: float = 0.0
    jobs: float = 0.0
    streak: int = 0
    evidence: float = 0.0
    pause: float = FIRST_PAUSE
    probe_at: float = inf

    @property
    def is_open(self) -> bool:
        return self.evidence >= _THRESHOLD

    @property
    def failure_rate(self) -> float:
        """This is an upper estimate, since the best of several nodes is partly the luckiest."""
        failures = self.failures + sqrt(self.failures) + _PRIOR_FAILURES
        return min(1.0, failures / (self.jobs + _PRIOR_JOBS))

    def is_explained_by(self, rate: float) -> bool:
        """Say whether chance could give these failures on a node that fails at this rate."""
        excess = self.failures - rate * self.jobs
        is_near = excess < _DEVIATIONS * sqrt(rate * (1 - rate) * self.jobs)
        return is_near and -self.streak * log(rate) < _THRESHOLD

    def close(self) -> None:
        self.evidence = 0.0
        self.pause = FIRST_PAUSE

    def succeeded(self) -> None:
        """Close the breaker. Until more successes follow, one failure opens it again for longer."""
        self._count(0)
        self.streak = 0
        self.evidence = max(0.0, self.evidence - log(_SUCCESS_RATIO))
        if not self.evidence:
            self.pause = FIRST_PAUSE

    def failed(self, evidence: float, now: float) -> None:
        was_open = self.is_open
        self._count(1)
        self.streak += 1
        self.evidence = min(_THRESHOLD, self.evidence + evidence)
        if self.is_open and not was_open:
            self.back_off(now)

    def back_off(self, now: float) -> None:
        self.probe_at = now + self.pause
        self.pause = min(LONGEST_PAUSE, 2 * self.pause)

    def _count(self, failures: int) -> None:
        self.failures = _DECAY * self.failures + failures
        self.jobs = _DECAY * self.jobs + 1


class Health:
    """This holds every node's breakers. A node that fails several kinds in a row is avoided for all."""

    def __init__(self, nodes: int) -> None:
        self._by_kind = defaultdict[str, list[_Breaker]](lambda: [_Breaker() for _ in range(nodes)])
        self._overall = [_Breaker() for _ in range(nodes)]
        self._failing_kinds = [set[str]() for _ in range(nodes)]

    def record(self, index: int, kind: str, now: float, *, failed: bool) -> None:
        """Record whether a job failed on a node."""
        breakers = self._by_kind[kind]
        if failed:
            self._blame(index, kind, now)
            _close_the_blameless(breakers)
        else:
            breakers[index].succeeded()
            self._overall[index] = _Breaker()
            self._failing_kinds[index].clear()

    def is_suspect(self, index: int, kind: str) -> bool:
        return bool(self._open(index, kind))

    def trusted(self, up: Sequence[int], kind: str) -> Sequence[int]:
        """Return the nodes that should get this kind of job, or all if it is failing on every one."""
        breakers = self._by_kind[kind]
        closed = [index for index in up if not self.is_suspect(index, kind)]
        return closed if any(breakers[index].streak < _STREAK for index in closed) else up

    def take_probe(self, index: int, kind: str, now: float) -> bool:
        """Say whether an avoided node is due one job, to test its recovery. A yes starts a new pause."""
        breakers = self._open(index, kind)
        if not breakers or any(now < each.probe_at for each in breakers):
            return False
        for each in breakers:
            each.back_off(now)
        return True

    def _blame(self, index: int, kind: str, now: float) -> None:
        breakers = self._by_kind[kind]
        others = (each.failure_rate for place, each in enumerate(breakers) if place != index)
        usual = min(others, default=1.0)
        evidence = log((1 - (1 - usual) / _SUCCESS_RATIO) / usual)
        breakers[index].failed(evidence, now)
        if kind not in self._failing_kinds[index]:
            self._failing_kinds[index].add(kind)
            self._overall[index].failed(min(evidence, _THRESHOLD / _STREAK), now)

    def _open(self, index: int, kind: str) -> list[_Breaker]:
        return [each for each in (self._by_kind[kind][index], self._overall[index]) if each.is_open]


def _close_the_blameless(breakers: Sequence[_Breaker]) -> None:
    """An avoided node gets too few jobs to clear itself, so the others' later failures may clear it."""
    rates = nsmallest(2, (each.failure_rate for each in breakers))
    for each in breakers:
        if each.is_open and each.is_explained_by(rates[-1] if each.failure_rate == rates[0] else rates[0]):
            each.close()
