"""This module defines what an acquisition strategy returns, and the strategies that learn nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from proctor.apps.causal.acquisition.candidates import CandidateSet
from proctor.apps.causal.data.dataset import Array, Dataset, InterventionSpace, Setting


@dataclass(frozen=True)
class Recommendation:
    """A strategy gives the next experiment, its best setting, and perhaps each parent's probability."""

    experiment: Setting
    best: Setting
    parents: Array | None = None


AcquisitionStrategy = Callable[[Dataset], Recommendation]
"""A strategy is called once for each experiment, with a dataset that has grown by one row."""


class GraphPosterior(Protocol):
    def edges(self, dataset: Dataset, known: Array | None = None) -> Array: ...


RULES: dict[object, Callable[[CandidateSet], Array]] = {
    "greedy": lambda candidates: -candidates.forecast.mean,
    "improvement": CandidateSet.improvements,
}
"""Each rule scores the candidates, by their predicted outcome or by their expected improvement."""


def by_rule(
    name: str, posterior: GraphPosterior, space: InterventionSpace, rng: np.random.Generator, dataset: Dataset
) -> Recommendation:
    candidates = CandidateSet(dataset, posterior.edges(dataset), space, rng)
    first = np.lexsort([candidates.forecast.mean, -RULES[name](candidates)])[0]
    return Recommendation(candidates.settings[first], candidates.best, candidates.parents)


greedy = partial(by_rule, "greedy")
expected_improvement = partial(by_rule, "improvement")


def random_design(
    posterior: GraphPosterior, space: InterventionSpace, rng: np.random.Generator, dataset: Dataset
) -> Recommendation:
    """Choose a random experiment, and estimate the best setting as the other strategies do."""
    candidates = CandidateSet(dataset, posterior.edges(dataset), space, rng)
    return Recommendation(space.random(rng), candidates.best, candidates.parents)
