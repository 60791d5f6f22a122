"""A space-filling design chooses experiments when the outcomes cannot yet guide the choice."""

import math
from collections.abc import Collection

import numpy as np

from proctor.apps.causal.data.dataset import Setting
from proctor.apps.causal.data.space import InterventionSpace
from proctor.apps.causal.model.inference import prior_median
from proctor.apps.causal.model.kernel import Inputs

_OPTIONS = 400
_REMEMBERED = 200
_NOISE = 0.05
_NEARLY = 0.7


def space_filling(
    space: InterventionSpace, categories: Collection[int], made: Setting, count: int, rng: np.random.Generator
) -> Setting:
    """Choose the runs that most reduce the prior's mean variance over the space, after those `made`."""
    options = space.sample(_OPTIONS + 4 * count + len(made), rng)
    if space.pool is None:
        options = space.repaired(options, rounded=True)
    options = unseen(options, made)[: _OPTIONS + 4 * count]
    made = made[-_REMEMBERED:]
    shares = np.nan_to_num(space.shares(np.vstack([made, options]))[:, space.settable], nan=0.5)
    categorical = np.isin(space.settable, list(categories))
    points = Inputs(shares, 3 * (shares - 0.5) * ~categorical, np.zeros_like(shares), categorical)
    covariance = prior_median(len(categorical)).covariance(points, points)
    chosen = list[int]()
    for step in range(len(made) + min(count, len(options))):
        row = step
        if step >= len(made):
            gains = np.square(covariance[len(made) :]).sum(axis=0) / (covariance.diagonal() + _NOISE)
            # Many runs are nearly as good as the best, and the seed chooses among those.
            gains *= rng.uniform(_NEARLY, 1, len(gains))
            gains[chosen] = -1
            row = int(gains[len(made) :].argmax()) + len(made)
        chosen.append(row)
        covariance -= np.outer(covariance[row], covariance[row] / (covariance[row, row] + _NOISE))
    return np.asarray(options[np.array(chosen[len(made) :], int) - len(made)])


def keys(settings: Setting) -> list[bytes]:
    """Return a key for each setting, which equal settings share whatever their rounding errors."""
    fractions, exponents = np.frexp(np.nan_to_num(settings, nan=np.pi * 1e200) * math.e)
    return [row.tobytes() for row in np.hstack([fractions.round(9) + 0.0, exponents])]


def unseen(settings: Setting, seen: Setting) -> Setting:
    """Return the distinct settings that are not among those seen, in their order."""
    known = set(keys(seen))
    places = {key: place for place, key in enumerate(keys(settings)) if key not in known}
    return settings[list(places.values())]
