"""This module draws one option at random, quickly."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np


def pick(rng: np.random.Generator, options: Any, weights: Sequence[float] | None = None) -> Any:
    """Draw one option, ten times as fast as `rng.choice`. Generating a problem takes hundreds of draws."""
    if weights is None:
        return options[int(rng.random() * len(options))]
    limits = list(accumulate(weights))
    return options[bisect(limits, rng.random() * limits[-1])]
