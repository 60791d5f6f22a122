"""The candidate experiments are built from the data alone, never from the true SCM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from proctor.apps.causal.acquisition.design import keys, unseen
from proctor.apps.causal.acquisition.objective import Objective
from proctor.apps.causal.acquisition.proposals import proposals
from proctor.apps.causal.data.dataset import Array, Flags, Setting
from proctor.apps.causal.data.space import InterventionSpace
from proctor.apps.causal.model.fitted_scm import FittedSCM
from proctor.apps.causal.model.mechanism import MEMBERS

_SCREENED = 2000
_INCUMBENTS = 30
_MOST_PENDING = 200
_PENALTY = 0.01
"""Setting an optional variable costs this many deviations of the outcome, so that none is set for nothing."""
_CAUTION = 1.5
"""The best setting has the best mean outcome after this many of its posterior deviations are taken off."""
_TOP = 6


@dataclass(frozen=True, eq=False)
class CandidateSet:
    """These are the experiments that a policy chooses among, with joint draws of their costs.

    `draws` is [draws, candidates], and `incumbent` is each draw's least cost among the runs made or chosen.
    """

    model: FittedSCM
    settings: Setting
    draws: Array
    incumbent: Array
    prices: Array
    best: Setting
    """This is the setting that the data best supports. It sets nothing if nothing is known to help."""

    @classmethod
    def of(
        cls,
        models: Sequence[FittedSCM],
        objective: Objective,
        space: InterventionSpace,
        rng: np.random.Generator,
        *,
        pending: Setting | None = None,
        count: int = 1,
    ) -> "CandidateSet":
        """Propose candidates for `count` experiments. Those that are `pending` count as chosen."""
        dataset = models[0].dataset
        pending = dataset.values[:0] if pending is None else pending
        interest = np.max([model.relevance for model in models], axis=0)

        def penalties(settings: Setting) -> Array:
            return np.asarray(_PENALTY * (~np.isnan(settings) & space.optional).sum(axis=1))

        def quick_costs(settings: Setting) -> Array:
            return objective.costs(np.array([model.quick_draws(settings) for model in models])) + penalties(
                settings
            )

        known = dataset.was_set | np.isin(np.arange(dataset.size), space.required)
        made = unseen(np.vstack([space.nothing(), np.where(known, dataset.values, np.nan)]), pending[:0])
        past = made[space.allows(made)][-_SCREENED:]
        past = past if len(past) else space.sample(_INCUMBENTS, rng)[:1]
        # The mean finds the best for one objective, and single draws the best for some weights of several.
        costs = quick_costs(past)
        leaders = np.append(costs.mean(axis=0).argsort()[:_INCUMBENTS], costs.argmin(axis=1))
        past = past[np.unique(leaders)]
        left = (
            space
            if space.pool is None
            else replace(space, pool=unseen(space.pool, np.vstack([made, pending])))
        )
        spare = left.sample(2 * count + 2, rng, interest + 0.02)
        spare = spare if space.pool is not None else space.repaired(spare, rounded=True)
        proposed = unseen(np.vstack([proposals(quick_costs, past, left, interest, rng), spare]), past)
        settings = np.vstack([past, proposed, pending[-_MOST_PENDING:]])
        outcomes = np.array([model.draws(settings) for model in models])
        draws = objective.costs(outcomes) + penalties(settings)
        balanced = objective.costs(outcomes, balanced=True) + 3 * penalties(settings)
        doubt = np.sqrt(balanced.reshape(MEMBERS, -1, len(settings)).var(axis=1).mean(axis=0))
        cautious = (balanced.mean(axis=0) + _CAUTION * doubt)[: len(past) + len(proposed)]
        place = np.arange(len(settings))
        is_new = (place >= len(past)) & (place < len(cautious))
        barred = set(keys(np.vstack([space.nothing(), pending])))
        offered = np.array([key not in barred for key in keys(settings)]) & (is_new | (space.pool is None))
        incumbent = draws[:, ~is_new].min(axis=1, keepdims=True)
        prices = np.ones(offered.sum())
        return cls(
            models[0], settings[offered], draws[:, offered], incumbent, prices, settings[cautious.argmin()]
        )

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.draws.mean(axis=0))

    @cached_property
    def improvements(self) -> Array:
        """Return each candidate's noisy expected improvement for a unit of its price.

        A little of the normal approximation is added, which ranks candidates that no draw improves with.
        """
        leads = self.incumbent - self.draws
        deviation = leads.std(axis=0) + 1e-12
        scores = leads.mean(axis=0) / deviation
        normal = deviation * (scores * ndtr(scores) + np.exp(-(scores**2) / 2) / (2 * np.pi) ** 0.5)
        return np.asarray((leads.clip(min=0).mean(axis=0) + 0.01 * normal) / self.prices)

    def among(self, kept: NDArray[np.intp] | Flags) -> "CandidateSet":
        return replace(
            self, settings=self.settings[kept], draws=self.draws[:, kept], prices=self.prices[kept]
        )

    def menu(self) -> "CandidateSet":
        """Return the few candidates that some acquisition function ranks highest."""
        deviation = self.draws.std(axis=0)
        bounds = [np.argsort(self.mean - width * deviation)[:2] for width in (0, 1, 2, 3, 5, 100)]
        thompson = self.draws[:: len(self.draws) // _TOP].argmin(axis=1)
        return self.among(
            np.unique(np.concatenate([np.argsort(-self.improvements)[:_TOP], *bounds, thompson]))
        )

    def batch(
        self, rank: Callable[["CandidateSet", int], Array], count: int, first: Flags, least: float
    ) -> Setting:
        """Choose experiments in turn, each for what it adds to the others. Those that set `first` lead.

        `rank` scores a menu, and is told how many experiments have been chosen before. The batch ends early
        once no candidate's expected improvement reaches `least`.
        """
        chosen = self.settings[:0]
        left = self
        while len(chosen) < count and len(left.settings):
            testing = ~np.isnan(left.settings[:, first & np.isnan(chosen).all(axis=0)]).all(axis=1)
            menu = (left.among(np.flatnonzero(testing)) if testing.any() else left).menu()
            if not testing.any() and (left.improvements * left.prices).max() < least:
                break
            place = int(rank(menu, len(chosen)).argmax())
            chosen = np.vstack([chosen, menu.settings[place]])
            left = replace(left, incumbent=np.minimum(left.incumbent, menu.draws[:, [place]]))
            left = left.among(np.array(keys(left.settings), object) != np.array(keys(chosen[-1:]), object))
        return chosen
