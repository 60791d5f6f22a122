"""Gymnasium spaces for choosing among a set whose size varies."""

from typing import Any

import numpy as np
from gymnasium import spaces


class Candidates(spaces.Sequence):
    """An observation of any number of candidates: an array of shape [candidates, features]."""

    def __init__(self, features: int) -> None:
        super().__init__(spaces.Box(-np.inf, np.inf, (features,), np.float32), stack=True)


class Choice(spaces.Space[int]):
    """An action that is the index of one candidate. `among` is their key in a Dict observation."""

    def __init__(self, among: str = "observation") -> None:
        super().__init__((), np.int64)
        self.among = among

    def contains(self, x: Any) -> bool:
        return isinstance(x, int | np.integer) and bool(x >= 0)

    def sample(self, mask: Any = None, probability: Any = None) -> int:
        """Return one of the candidates that `mask` allows. Without a mask, only the first is known to
        exist."""
        return 0 if mask is None else int(self.np_random.choice(np.flatnonzero(mask)))

    def __repr__(self) -> str:
        return f"Choice({self.among!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice) and other.among == self.among
