"""The baselines and the expert are wrapped here as scripted policies for the environment."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from proctor.apps.causal.acquisition.acquisition_rules import (
    AcquisitionStrategy,
    Recommendation,
    greedy,
    random_design,
)
from proctor.apps.causal.baselines.expert import Expert
from proctor.apps.causal.baselines.parent_scale import ParentScale
from proctor.apps.causal.data.dataset import Dataset
from proctor.apps.causal.discovery.order_mcmc import DagScore
from proctor.apps.causal.model.structure import GraphPosterior
from proctor.apps.causal.scm.problems import Problem
from proctor.apps.causal.training.env import BaselineFactory, ExperimentEnv, nearest_candidate
from proctor.extend import ScriptedPolicy, require


def baselines(surrogate: GraphPosterior) -> Mapping[str, ScriptedPolicy]:
    def by_rule(rule: Callable[..., Recommendation]) -> BaselineFactory:
        return lambda problem, dataset, rng: partial(rule, surrogate, problem.space, rng)

    factories: dict[str, BaselineFactory] = {
        "parent-scale": _parent_scale,
        "dag-greedy": lambda problem, dataset, rng: partial(greedy, DagScore(rng), problem.space, rng),
        "botorch": partial(_botorch, True),
        "botorch-set": partial(_botorch, False),
        "random": by_rule(random_design),
        "greedy": by_rule(greedy),
    }
    return {name: partial(_as_action, baseline) for name, baseline in factories.items()} | {
        "improvement": most_improving
    }


class Demonstrator:
    """The expert for behaviour cloning picks the candidate that is nearest to PARENT_SCALE's choice."""

    def __init__(self, expert: Expert) -> None:
        self.expert = expert
        self.strategies = WeakKeyDictionary[ExperimentEnv, AcquisitionStrategy]()

    def __call__(self, env: ExperimentEnv, observation: Any, rng: np.random.Generator) -> int:
        if not env.turn:
            result = self.expert.find_parents(env.problem.scm, env.problem.target, rng)
            self.strategies[env] = ParentScale(result.observed, env.problem.space, rng, result.sets)
            env.metrics |= {
                "expert_f1": result.accuracy,
                "expert_passed": result.accuracy >= self.expert.accuracy,
                "expert_attempts": result.attempts,
                "expert_rows": len(result.observed.values),
            }
        return nearest_candidate(env.state.candidates, self.strategies[env](env.state.dataset))


def most_improving(env: ExperimentEnv, observation: Any, rng: np.random.Generator) -> int:
    """This expert picks the candidate of the highest expected improvement."""
    return int(env.state.candidates.improvements.argmax())


def _as_action(
    baseline: BaselineFactory, env: ExperimentEnv, observation: Any, rng: np.random.Generator
) -> BaselineFactory:
    return baseline


def _parent_scale(problem: Problem, dataset: Dataset, rng: np.random.Generator) -> AcquisitionStrategy:
    return ParentScale.of(dataset, problem.space, rng, linear=problem.scm.linear)


def _botorch(
    sees_all: bool, problem: Problem, dataset: Dataset, rng: np.random.Generator
) -> AcquisitionStrategy:
    require("causal", "the BoTorch baseline", "botorch")
    from proctor.apps.causal.baselines.botorch_nei import BoTorchNEI

    return BoTorchNEI(dataset, problem.space, rng, sees_all=sees_all)
