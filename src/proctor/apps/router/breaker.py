"""A circuit breaker keeps requests away from a provider that is failing."""

import time

_THRESHOLD = 3.0
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0


class Breaker:
    """A failure adds 1 to a score, and an answer takes off a half. At 3 the provider is paused.

    After each pause, which is twice as long as the last, it gets one request to show that it has recovered.
    """

    def __init__(self) -> None:
        self._score = 0.0
        self._pause = _FIRST_PAUSE
        self._until = 0.0

    @property
    def is_open(self) -> bool:
        return self._score >= _THRESHOLD and time.monotonic() < self._until

    def asked(self) -> None:
        """Record a request. While one tests a paused provider, the others stay away."""
        if self._score >= _THRESHOLD and not self.is_open:
            self._pause = min(_LONGEST_PAUSE, 2 * self._pause)
            self._until = time.monotonic() + self._pause

    def failed(self) -> None:
        self._score = min(_THRESHOLD, self._score + 1)
        self._until = time.monotonic() + self._pause

    def answered(self) -> None:
        self._score = max(0.0, self._score - 0.5)
        if not self._score:
            self._pause = _FIRST_PAUSE
