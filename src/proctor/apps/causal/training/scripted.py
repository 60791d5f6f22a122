"""The baselines and the expert, as rules that play a campaign."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from proctor.apps.causal.acquisition.acquisition_rules import (
    Adviser,
    Beliefs,
    Counsel,
    greedy,
    haphazard,
    hopeful,
)
from proctor.apps.causal.baselines.expert import Expert
from proctor.apps.causal.baselines.parent_scale import ParentScale
from proctor.apps.causal.data.dataset import Records
from proctor.apps.causal.discovery.order_mcmc import DagScore
from proctor.apps.causal.scm.problems import Problem
from proctor.apps.causal.training.env import Campaign, Rival, nearest_on
from proctor.extend import ScriptedPolicy, require


def baselines(surrogate: Beliefs) -> Mapping[str, ScriptedPolicy]:
    def by_rule(rule: Callable[..., Counsel]) -> Rival:
        return lambda problem, records, rng: partial(rule, surrogate, problem.scope, rng)

    rivals: dict[str, Rival] = {
        "parent-scale": _parent_scale,
        "dag-greedy": lambda problem, records, rng: partial(greedy, DagScore(rng), problem.scope, rng),
        "botorch": partial(_botorch, True),
        "botorch-set": partial(_botorch, False),
        "random": by_rule(haphazard),
        "greedy": by_rule(greedy),
        "improvement": by_rule(hopeful),
    }
    return {name: partial(_hand_over, rival) for name, rival in rivals.items()}


class Demonstrator:
    """PARENT_SCALE after its study of the world, held to the menu. It notes how accurate the study was."""

    def __init__(self, expert: Expert) -> None:
        self.expert = expert
        self.advisers = WeakKeyDictionary[Campaign, Adviser]()

    def __call__(self, env: Campaign, observation: Any, rng: np.random.Generator) -> int:
        if not env.turn:
            study = self.expert.study(env.problem.world, env.problem.target, rng)
            self.advisers[env] = ParentScale(study.observed, env.problem.scope, rng, study.sets)
            env.metrics |= {
                "expert_f1": study.accuracy,
                "expert_passed": study.accuracy >= self.expert.accuracy,
                "expert_attempts": study.attempts,
                "expert_rows": len(study.observed.values),
            }
        return nearest_on(env.position.menu, self.advisers[env](env.position.records))


def _hand_over(rival: Rival, env: Campaign, observation: Any, rng: np.random.Generator) -> Rival:
    return rival


def _parent_scale(problem: Problem, records: Records, rng: np.random.Generator) -> Adviser:
    return ParentScale.of(records, problem.scope, rng, linear=problem.world.linear)


def _botorch(sees_all: bool, problem: Problem, records: Records, rng: np.random.Generator) -> Adviser:
    require("causal", "the BoTorch baseline", "botorch")
    from proctor.apps.causal.baselines.botorch_nei import Bayesian

    return Bayesian(records, problem.scope, rng, sees_all=sees_all)
