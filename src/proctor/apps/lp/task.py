"""The `lp-repair` task: feasible models, one planted fault each, and the players."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from proctor.apps.lp import baselines
from proctor.apps.lp.chance import pick
from proctor.apps.lp.env import WEIGHTS, Problem, RepairEnv
from proctor.apps.lp.generators import generate
from proctor.apps.lp.library import ModelLibrary
from proctor.apps.lp.model import Model
from proctor.apps.lp.network import MoveScorer
from proctor.apps.lp.saboteur import KINDS, Saboteur
from proctor.apps.lp.solver import Budget, Solver
from proctor.apps.lp.suspects import SuspectHead
from proctor.apps.lp.text import VIEW
from proctor.apps.lp.workbench import Workbench
from proctor.core.errors import InputError
from proctor.core.task import Rule, Split, Stage, Task
from proctor.core.text import TextView

BUDGET = Budget(nodes=500)
_MAX_MODELS = 200
# Most random faults conflict with one or two rows, where there is little to choose between or to learn.
_TANGLE = 6


class RepairTask(Task[Problem]):
    """`models` is a folder of feasible LP and MPS files to use in place of generated models."""

    levels = tuple(KINDS)
    success_name = "true recovery"
    weights, costs = WEIGHTS, ("edits", "echo")

    def __init__(self, models: Path | None = None) -> None:
        self.library = None if models is None else ModelLibrary(models)
        self.suspects = SuspectHead()

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Problem:
        for attempt in range(_MAX_MODELS):
            # Hold to one kind for a few models, or the kinds that are easy to plant would crowd out the rest.
            if attempt % 4 == 0:
                kind = pick(rng, KINDS[level])
            model = generate(rng) if self.library is None else self.library.draw(split, rng)
            if problem := sabotage(model, kind, level, rng, _TANGLE):
                return problem
        raise InputError(f"no single fault could be found that makes one of the {split} models infeasible")

    def identity(self, problem: Problem) -> None:
        """Splits share no base model: each is generated afresh, or comes from the split's own files."""

    def env(self, problem: Problem) -> RepairEnv:
        return RepairEnv(problem)

    def expert(self) -> Rule:
        return partial(follow, baselines.heuristic)

    def baselines(self) -> Mapping[str, Rule]:
        strategies = baselines.STRATEGIES
        if self.suspects.fitted:
            strategies = {"supervised": partial(baselines.supervised, self.suspects.rank), **strategies}
        return {name: partial(follow, strategy) for name, strategy in strategies.items()}

    def tricks(self) -> Mapping[str, Rule]:
        return {"dropping random rows": partial(follow, baselines.random_drop)}

    def text(self) -> TextView:
        return VIEW

    def network(self) -> nn.Module:
        return MoveScorer()

    def stages(self) -> Sequence[Stage]:
        return [Stage("suspects", self.suspects, self.suspects.examples, self.suspects.loss)]


def sabotage(
    model: Model, kind: str, level: str, rng: np.random.Generator, tangle: int = 0
) -> Problem | None:
    """The model with a fault of this kind, or None if it has no optimum or no such fault is found."""
    solver = Solver(model.relaxation(), BUDGET, objective=True)
    if solver.run() != "optimal":
        return None
    fault = Saboteur(model, solver.point(), rng, level).plant(kind, BUDGET, tangle)
    if fault is None or (model.integer.any() and Solver(model, BUDGET, presolve=True).run() != "optimal"):
        return None
    return Problem(model, solver.objective, fault, Workbench(model.edited([fault]), BUDGET))


def follow(strategy: baselines.Strategy, env: RepairEnv, observation: Any, rng: np.random.Generator) -> int:
    """A strategy's move as an action."""
    return env.moves.index(strategy(env.bench, env.state, rng))
