"""This Gymnasium environment runs a campaign of experiments. No observation depends on the true SCM."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from proctor import Candidates, Choice
from proctor.apps.causal.acquisition.acquisition_rules import (
    AcquisitionStrategy,
    Recommendation,
    lowering_menu,
)
from proctor.apps.causal.acquisition.candidates import CandidateSet
from proctor.apps.causal.acquisition.features import FEATURES, features
from proctor.apps.causal.data.dataset import Array, Dataset, Setting, parent_f1
from proctor.apps.causal.model.structure import GraphPosterior
from proctor.apps.causal.scm.problems import Problem
from proctor.extend import generator

WEIGHTS = {"improved": 1.0, "parent": 0.0, "explored": 0.0}
"""Only progress is paid. Setting a parent and trying a new set of variables are measured beside it."""
_FLOOR = 0.01
_USES = 3
_BATCH = 8
_NEAR = 0.05
BaselineFactory = Callable[[Problem, Dataset, np.random.Generator], AcquisitionStrategy]
"""This makes a strategy from the first data. It may use the problem's space, and whether it is linear."""


@dataclass(frozen=True, eq=False)
class ExperimentState:
    """A state holds the data so far. Episodes that start alike share one, so it is analysed only once."""

    problem: Problem
    posterior: GraphPosterior
    seed: int
    dataset: Dataset

    @classmethod
    def initial(cls, problem: Problem, posterior: GraphPosterior, seed: int) -> "ExperimentState":
        """Draw the observations, and any earlier experiments in two batches of random greediness."""
        rng = generator("observations", seed)
        state = cls(problem, posterior, seed, problem.scm.observe(problem.observations, problem.target, rng))
        if problem.first_design:
            state = state.after(problem.space.sample(problem.first_design, rng))
        for count in filter(None, (problem.head_start // 2, problem.head_start - problem.head_start // 2)):
            candidates = state.candidates
            order = np.argsort(rng.gumbel(size=len(candidates.mean)) + rng.uniform(0, 4) * candidates.mean)
            chosen = np.vstack([candidates.settings[order[:_BATCH]], problem.space.sample(count, rng)])
            state = state.after(chosen[:count])
        return state

    @cached_property
    def candidates(self) -> CandidateSet:
        rng = generator("menu", self.seed, len(self.dataset.values))
        return lowering_menu(self.posterior, self.problem.space, rng, self.dataset)

    @cached_property
    def true_outcomes(self) -> Array:
        """Return the true expected outcome of each candidate."""
        return self.problem.expected(self.candidates.settings)

    @cached_property
    def best_outcome(self) -> float:
        """Return the lowest true expected outcome of the experiments so far, or of setting nothing."""
        tried = np.vstack([self.problem.space.nothing(), self.dataset.settings])
        return float(self.problem.expected(tried).min())

    def after(self, settings: Setting) -> "ExperimentState":
        """Run the experiments. A turn's noise is the same whatever is set, so evaluations are paired."""
        problem = self.problem
        rng = generator("results", self.seed, len(self.dataset.values))
        dataset = self.dataset.extended(problem.scm.sample(settings, problem.target, rng))
        return ExperimentState(problem, self.posterior, self.seed, dataset)


class ExperimentEnv(gym.Env[Any, Any]):
    """An action is a candidate's index. A baseline passes its `BaselineFactory`, and needs no candidates."""

    observation_space = Candidates(FEATURES)
    action_space = Choice()

    def __init__(
        self, problem: Problem, initial: Callable[[int], ExperimentState], marks: Collection[int]
    ) -> None:
        self.problem = problem
        self.initial = initial
        self.marks = marks

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.state = self.initial(seed or 0)
        self.turn = 0
        self.total_regret = 0.0
        self.best_outcome = self.state.best_outcome
        self.seen = features(self.state.candidates, self.problem.experiments)
        self.strategy: AcquisitionStrategy | None = None
        self.metrics: dict[str, float] = {}
        return self.seen, {}

    def step(self, action: int | BaselineFactory) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        problem = self.problem
        state = self.state
        if callable(action) and not self.turn:
            self.strategy = action(problem, state.dataset, generator("rival", state.seed))
            self.recommendation = self.strategy(state.dataset)
        if not self.turn:
            self._measure()
        setting = self.recommendation.experiment if callable(action) else state.candidates.settings[action]
        assert problem.space.allows(setting[None]).all()
        if callable(action) or problem.experiments > 1:
            expected = float(problem.expected(setting[None])[0])
        else:
            expected = float(state.true_outcomes[action])
        rewards = self._rewards(setting, expected)
        self.best_outcome = min(self.best_outcome, expected)
        self.turn += 1
        self.total_regret += problem.regret(expected)
        self.metrics |= {
            "tried_regret": problem.regret(self.best_outcome),
            "running_regret": self.total_regret / self.turn,
        }
        info: dict[str, Any] = {"rewards": rewards, "metrics": self.metrics, "note": self._described(setting)}
        # A lone choice is judged as it stands, which spares GRPO new candidates for each of a group's
        # episodes.
        if problem.experiments > 1:
            self.state = state.after(setting[None])
            if self.strategy:
                self.recommendation = self.strategy(self.state.dataset)
            else:
                self.seen = features(self.state.candidates, max(1, problem.experiments - self.turn))
            self._measure()
            info |= {"success": self.metrics["regret"] < _NEAR} if self.turn == problem.experiments else {}
        reward = sum(WEIGHTS[name] * paid for name, paid in rewards.items())
        return self.seen, reward, self.turn == problem.experiments, False, info

    def _rewards(self, setting: Setting, expected: float) -> dict[str, float]:
        """Pay the fall in the log regret of the best run, which adds up to a campaign's whole progress."""
        chosen = ~np.isnan(setting)
        uses = (self.state.dataset.was_set == chosen).all(axis=1).sum()
        regrets = [
            self.problem.regret(each) for each in (self.best_outcome, min(self.best_outcome, expected))
        ]
        before, after = np.log(np.maximum(regrets, 0) + _FLOOR)
        return {
            "improved": float(before - after),
            "parent": float((chosen & self.problem.parents).any()),
            "explored": float(uses < _USES),
        }

    def _measure(self) -> None:
        problem = self.problem
        candidates = None if self.strategy else self.state.candidates
        parents = candidates.model.parents if candidates else self.recommendation.parents
        if parents is not None:
            self.metrics["parent_f1"] = parent_f1(parents, problem.parents)
        if problem.experiments > 1 and (self.turn in self.marks or self.turn == problem.experiments):
            best = candidates.best if candidates else self.recommendation.best
            regret = problem.regret(float(problem.expected(best[None])[0]))
            self.metrics["regret" if self.turn == problem.experiments else f"regret_at_{self.turn}"] = regret

    def _described(self, setting: Setting) -> str:
        nodes = self.problem.scm.nodes
        return ", ".join(f"{nodes[at].name}={setting[at]:.3g}" for at in np.flatnonzero(~np.isnan(setting)))


def nearest_candidate(candidates: CandidateSet, recommendation: Recommendation) -> int:
    """Return the index of the candidate that is most like the recommended experiment."""
    offered = candidates.model.space.shares(candidates.settings)
    wanted = candidates.model.space.shares(recommendation.experiment)
    gaps = np.where(np.isnan(offered) == np.isnan(wanted), np.nan_to_num(np.abs(offered - wanted)), 0.6)
    return int(gaps.sum(axis=1).argmin())
