"""A campaign of experiments as a Gymnasium environment. The menu never sees the world that judges it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from proctor import Candidates, Choice
from proctor.apps.causal.acquisition.acquisition_rules import Adviser, Beliefs, Counsel
from proctor.apps.causal.acquisition.candidates import FEATURES, Menu
from proctor.apps.causal.data.dataset import Array, Records, Setting, parent_f1
from proctor.apps.causal.scm.problems import Problem
from proctor.extend import generator

WEIGHTS = {"improved": 2.0, "parent": 1.0, "explored": 0.5}
_MARGIN = 0.1
_USES = 3
_NEAR = 0.05
Rival = Callable[[Problem, Records, np.random.Generator], Adviser]
"""Makes an adviser from the first records. Of the problem it uses the scope, and whether it is linear."""


@dataclass(frozen=True, eq=False)
class Position:
    """The records so far. Episodes that start alike share one, and with it the work of reading them."""

    problem: Problem
    beliefs: Beliefs
    seed: int
    records: Records

    @classmethod
    def opening(cls, problem: Problem, beliefs: Beliefs, seed: int) -> "Position":
        """A head start is made in two batches, by an experimenter of any temper."""
        rng = generator("observations", seed)
        position = cls(
            problem, beliefs, seed, problem.world.observe(problem.observations, problem.target, rng)
        )
        for count in filter(None, (problem.head_start // 2, problem.head_start - problem.head_start // 2)):
            menu = position.menu
            heat = rng.uniform(0.2, 4)
            appeal = np.exp(heat * (menu.features[:, 3] - menu.features[:, 0]).astype(float))
            position = position.after(rng.choice(menu.settings, count, p=appeal / appeal.sum()))
        return position

    @cached_property
    def menu(self) -> Menu:
        rng = generator("menu", self.seed, len(self.records.values))
        return Menu(self.records, self.beliefs.edges(self.records), self.problem.scope, rng)

    @cached_property
    def truths(self) -> Array:
        """The true expected outcome of each experiment on the menu."""
        return self.problem.expected(self.menu.settings)

    @cached_property
    def record(self) -> float:
        """The lowest true expected outcome of the experiments so far, or of leaving things alone."""
        return float(
            self.problem.expected(np.vstack([self.problem.scope.nothing(), self.records.settings])).min()
        )

    def after(self, settings: Setting) -> "Position":
        """Whatever is set, the noise of a turn is the same, which pairs the players of an exam."""
        problem = self.problem
        rng = generator("results", self.seed, len(self.records.values))
        records = self.records.extended(problem.world.sample(settings, problem.target, rng))
        return Position(problem, self.beliefs, self.seed, records)


class Campaign(gym.Env[Any, Any]):
    """An action is a place on the menu. A baseline passes its `Rival` instead, and needs no menu."""

    observation_space = Candidates(FEATURES)
    action_space = Choice()

    def __init__(self, problem: Problem, opening: Callable[[int], Position], marks: Collection[int]) -> None:
        self.problem = problem
        self.opening = opening
        self.marks = marks
        size = len(problem.world.nodes)
        self.leniency = 1.0 if size <= 5 else 0.7 if size <= 10 else 0.5

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.position = self.opening(seed or 0)
        self.turn = 0
        self.spent = 0.0
        self.record = self.position.record
        self.seen = self.position.menu.features
        self.adviser: Adviser | None = None
        self.metrics: dict[str, float] = {}
        return self.seen, {}

    def step(self, action: int | Rival) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        problem = self.problem
        position = self.position
        if callable(action) and not self.turn:
            self.adviser = action(problem, position.records, generator("rival", position.seed))
            self.counsel = self.adviser(position.records)
        if not self.turn:
            self._measure()
        setting = self.counsel.experiment if callable(action) else position.menu.settings[action]
        assert problem.scope.allows(setting)
        if callable(action) or problem.experiments > 1:
            expected = float(problem.expected(setting[None])[0])
        else:
            expected = float(position.truths[action])
        rewards = self._rewards(setting, expected)
        self.record = min(self.record, expected)
        self.turn += 1
        self.spent += problem.regret(expected)
        self.metrics |= {
            "tried_regret": problem.regret(self.record),
            "running_regret": self.spent / self.turn,
        }
        info: dict[str, Any] = {"rewards": rewards, "metrics": self.metrics, "note": self._described(setting)}
        # A lone choice is judged as it stands, which spares GRPO a new menu for each of a group's episodes.
        if problem.experiments > 1:
            self.position = position.after(setting[None])
            if self.adviser:
                self.counsel = self.adviser(self.position.records)
            else:
                self.seen = self.position.menu.features
            self._measure()
            info |= {"success": self.metrics["regret"] < _NEAR} if self.turn == problem.experiments else {}
        reward = sum(WEIGHTS[name] * paid for name, paid in rewards.items())
        return self.seen, reward, self.turn == problem.experiments, False, info

    def _rewards(self, setting: Setting, expected: float) -> dict[str, float]:
        chosen = ~np.isnan(setting)
        uses = (self.position.records.was_set == chosen).all(axis=1).sum()
        return {
            "improved": float(expected < self.record - _MARGIN * self.leniency * self.problem.deviation),
            "parent": float((chosen & self.problem.parents).any()),
            "explored": float(uses < _USES * self.leniency),
        }

    def _measure(self) -> None:
        problem = self.problem
        menu = None if self.adviser else self.position.menu
        parents = menu.parents if menu else self.counsel.parents
        if parents is not None:
            self.metrics["parent_f1"] = parent_f1(parents, problem.parents)
        if problem.experiments > 1 and (self.turn in self.marks or self.turn == problem.experiments):
            best = menu.best if menu else self.counsel.best
            regret = problem.regret(float(problem.expected(best[None])[0]))
            self.metrics["regret" if self.turn == problem.experiments else f"regret_at_{self.turn}"] = regret

    def _described(self, setting: Setting) -> str:
        nodes = self.problem.world.nodes
        return ", ".join(f"{nodes[at].name}={setting[at]:.3g}" for at in np.flatnonzero(~np.isnan(setting)))


def nearest_on(menu: Menu, counsel: Counsel) -> int:
    """The experiment on the menu that is most like the one counselled."""
    offered = menu.scope.shares(menu.settings)
    wanted = menu.scope.shares(counsel.experiment)
    gaps = np.where(np.isnan(offered) == np.isnan(wanted), np.nan_to_num(np.abs(offered - wanted)), 0.6)
    return int(gaps.sum(axis=1).argmin())
