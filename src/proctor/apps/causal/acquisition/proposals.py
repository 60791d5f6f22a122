"""Several acquisition functions are optimised side by side, and their optima are proposed as experiments."""

from collections.abc import Callable

import numpy as np

from proctor.apps.causal.acquisition.design import unseen
from proctor.apps.causal.data.dataset import Array, Setting
from proctor.apps.causal.data.space import STEPS, InterventionSpace

Costs = Callable[[Setting], Array]
"""This function draws the costs of settings, [draws, settings], with the same randomness in every call."""
_SAMPLED = 256
_STEP_SIZES = (0.25, 0.12, 0.06, 0.03, 0.01)
_CHILDREN = 160
_CLIMBS = 3
_GROUPS = 16
_KEPT = 2
_CHUNK = 1024
_SHORTLIST = 160


def proposals(
    costs: Costs, past: Setting, space: InterventionSpace, interest: Array, rng: np.random.Generator
) -> Setting:
    """Return promising settings. `past` are the best so far, and `interest` weighs the variables."""
    search = _Search(costs, past)
    if space.pool is not None:
        return search.shortlist(space.pool)
    search.add(np.vstack([past, space.sample(_SAMPLED, rng, interest + 0.02)]))
    moving = space.settable[interest[space.settable] > 0.1]
    for _ in range(_CLIMBS) if len(moving) else ():
        _climb(search, space, moving.tolist())
    found = []
    for size in _STEP_SIZES:
        found.append(elite := search.elite(_KEPT))
        parents = elite[rng.integers(len(elite), size=_CHILDREN)]
        search.add(space.repaired(_mutated(parents, size, space, interest, rng)))
    return space.repaired(np.vstack([search.elite(2 * _KEPT), *found]), rounded=True)


class _Search:
    """The search keeps each setting that it has tried, with its score under each acquisition function.

    The functions are the mean, optimistic and cautious bounds, expected improvement, and expected improvement
    within each group of draws. The groups disagree as the models do, so their optima vary as a batch should.
    """

    def __init__(self, costs: Costs, past: Setting) -> None:
        self.costs = costs
        self.settings = past[:0]
        self.scores = np.empty((_GROUPS + 6, 0))
        self.incumbent = costs(past).reshape(_GROUPS, -1, len(past)).mean(axis=1).min(axis=1)[:, None, None]

    def add(self, settings: Setting) -> Array:
        """Score the settings, and return their mean costs."""
        draws = self.costs(settings)
        mean = draws.mean(axis=0)
        deviation = draws.std(axis=0)
        leads = self.incumbent - draws.reshape(_GROUPS, len(draws) // _GROUPS, len(settings))
        improvements = leads.clip(min=0).mean(axis=1) + 1e-6 * leads.max(axis=1)
        bounds = [width * deviation - mean for width in (0, -1.5, 1, 2, 3.5)]
        self.settings = np.vstack([self.settings, settings])
        self.scores = np.hstack([self.scores, np.vstack([bounds, improvements.mean(axis=0), improvements])])
        return np.asarray(mean)

    def elite(self, count: int) -> Setting:
        return self.settings[np.unique(np.argsort(-self.scores, axis=1)[:, :count])]

    def shortlist(self, pool: Setting) -> Setting:
        for first in range(0, len(pool), _CHUNK):
            self.add(pool[first : first + _CHUNK])
        ranked = np.argsort(-self.scores, axis=1)[:, :_SHORTLIST].T.ravel()
        return unseen(self.settings[ranked], pool[:0])[:_SHORTLIST]


def _climb(search: _Search, space: InterventionSpace, variables: list[int]) -> None:
    """Try moving each variable alone from the best setting, and then the best of those moves together."""
    start = search.settings[search.scores[0].argmax()]
    if space.at_most < len(space.settable) and not space.required and len(search.settings) < 2 * _SAMPLED:
        start = space.nothing()
    moves = [
        (variable, value)
        for variable in variables
        for value in (*np.unique(space.choices[variable, :: (STEPS - 1) // 5]).tolist(), np.nan)
    ]
    options = np.tile(start, (len(moves), 1))
    options[np.arange(len(moves)), [variable for variable, _ in moves]] = [value for _, value in moves]
    options = space.repaired(options)
    changed = np.zeros(len(start), bool)
    together = [start]
    for option in options[search.add(options).argsort()]:
        differs = ~np.isclose(option, start, atol=0, equal_nan=True)
        if differs.any() and not (differs & changed).any():
            together.append(np.where(differs, option, together[-1]))
            changed |= differs
    search.add(space.repaired(np.array(together)))


def _mutated(
    parents: Setting, size: float, space: InterventionSpace, interest: Array, rng: np.random.Generator
) -> Setting:
    """Step along some variables, draw a few anew, and set or release some of the optional ones."""
    count = len(parents)
    stepping = rng.random(parents.shape) < rng.uniform(0.2, 1.2, (count, 1))
    children = parents + stepping * size * (space.high - space.low) * rng.standard_normal(parents.shape)
    discrete = np.isin(np.arange(parents.shape[1]), list(space.levels))
    rates = np.where(discrete, 0.8, 0.3) * (interest + 0.02) / (interest + 0.02)[space.settable].sum()
    anew = rng.random(parents.shape) < rates
    children = np.where(anew, space.uniform(count, rng), children)
    released = space.optional & (rng.random(parents.shape) < 0.08)
    order = np.where(anew, -1, rng.random(parents.shape))
    return space.trimmed(np.where(released, np.nan, children), order, space.at_most - len(space.required))
