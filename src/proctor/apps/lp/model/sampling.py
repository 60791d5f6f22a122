"""Drawing one thing from a few."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np


def pick(rng: np.random.Generator, options: Any, weights: Sequence[float] | None = None) -> Any:
    """As `rng.choice`, ten times as fast on one draw. Generating a problem takes hundreds of them."""
    if weights is None:
        return options[int(rng.random() * len(options))]
    limits = list(accumulate(weights))
    return options[bisect(limits, rng.random() * limits[-1])]
