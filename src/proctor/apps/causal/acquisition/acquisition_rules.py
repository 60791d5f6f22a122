"""This module defines what an acquisition strategy returns, and the strategies that learn nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from proctor.apps.causal.acquisition.candidates import CandidateSet
from proctor.apps.causal.acquisition.objective import Goal, Objective
from proctor.apps.causal.data.dataset import Array, Dataset, Setting
from proctor.apps.causal.data.space import InterventionSpace
from proctor.apps.causal.model.fitted_scm import FittedSCM
from proctor.apps.causal.model.structure import GraphPosterior, Knowledge, prior_structure


@dataclass(frozen=True)
class Recommendation:
    """A strategy gives the next experiment, its best setting, and perhaps each parent's probability."""

    experiment: Setting
    best: Setting
    parents: Array | None = None


AcquisitionStrategy = Callable[[Dataset], Recommendation]
"""A strategy is called once for each experiment, with a dataset that has grown by one row."""


RULES: dict[object, Callable[[CandidateSet], Array]] = {
    "greedy": lambda candidates: -candidates.mean,
    "improvement": lambda candidates: candidates.improvements,
}
"""Each rule scores the candidates, by their predicted outcome or by their expected improvement."""


def lowering_menu(
    posterior: GraphPosterior, space: InterventionSpace, rng: np.random.Generator, dataset: Dataset
) -> CandidateSet:
    """Fit the model, and return the menu of experiments that may lower the dataset's target."""
    structure = prior_structure(dataset, space, posterior, Knowledge(exogenous=space.required))
    model = FittedSCM(dataset, space, structure, rng)
    objective = Objective([Goal()], dataset.values.T[[dataset.target]], rng)
    return CandidateSet.of([model], objective, space, rng).menu()


def greedy(
    posterior: GraphPosterior, space: InterventionSpace, rng: np.random.Generator, dataset: Dataset
) -> Recommendation:
    menu = lowering_menu(posterior, space, rng, dataset)
    return Recommendation(menu.settings[menu.mean.argmin()], menu.best, menu.model.parents)


def random_design(
    posterior: GraphPosterior, space: InterventionSpace, rng: np.random.Generator, dataset: Dataset
) -> Recommendation:
    """Choose a random experiment, and estimate the best setting as the other strategies do."""
    return replace(greedy(posterior, space, rng, dataset), experiment=space.sample(1, rng)[0])
