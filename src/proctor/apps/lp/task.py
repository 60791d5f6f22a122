"""This module defines the `lp-repair` task, which plants faults in feasible models for a policy to fix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from proctor import Stage, Task, TextView
from proctor.apps.lp.env.env import RepairEnv
from proctor.apps.lp.env.verifier import WEIGHTS, Preset, Problem
from proctor.apps.lp.policies import baselines, labels
from proctor.apps.lp.policies.network import MoveScorer
from proctor.apps.lp.policies.suspect_ranker import SuspectRanker
from proctor.apps.lp.policies.text_view import VIEW
from proctor.apps.lp.problems.levels import GRADES, LEVELS, draw_problem
from proctor.apps.lp.problems.user_models import ModelLibrary
from proctor.extend import ScriptedPolicy, Split


class RepairTask(Task[Problem]):
    """A policy repairs models with planted faults. `models` is a folder of feasible LP and MPS files to use
    in place of generated ones. `sudden_death` ends a training episode at its first edit to a correct line.
    """

    levels = (*GRADES, *LEVELS)
    success_name = "true recovery"
    weights = WEIGHTS
    costs = ("steps", "conflict_named")
    problems_are_immutable = True
    step_timeout = None

    def __init__(
        self, models: Path | None = None, reward: Preset = "default", sudden_death: bool = False
    ) -> None:
        self.library = None if models is None else ModelLibrary(models)
        self.preset = reward
        self.sudden_death = sudden_death
        self.suspects = SuspectRanker()

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Problem:
        problem = draw_problem(level, rng, partial(self.library.draw, split, rng) if self.library else None)
        return replace(problem, sudden_death=self.sudden_death and split == "train")

    def identity(self, problem: Problem) -> None:
        """Splits share no base model: each is generated afresh, or comes from the split's own files."""

    def env(self, problem: Problem) -> RepairEnv:
        return RepairEnv(problem, self.preset)

    def expert(self) -> ScriptedPolicy:
        return partial(follow, baselines.heuristic)

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        own = {"supervised": partial(baselines.greedy, self.suspects.steps)} if self.suspects.fitted else {}
        return {name: partial(follow, strategy) for name, strategy in (own | baselines.STRATEGIES).items()}

    def tricks(self) -> Mapping[str, ScriptedPolicy]:
        return {
            "echoing the conflict and dropping random rows": partial(follow, baselines.echo_and_drop),
            "echoing the conflict and dropping its worst rows": partial(
                follow, baselines.echo_and_drop_worst
            ),
        }

    def text(self) -> TextView:
        return VIEW

    def network(self) -> nn.Module:
        return MoveScorer()

    def stages(self) -> Sequence[Stage]:
        return [
            Stage("suspects", self.suspects, labels.examples, self.suspects.loss, self.suspects.calibrate)
        ]


def follow(strategy: baselines.Strategy, env: RepairEnv, observation: Any, rng: np.random.Generator) -> int:
    """Return the move that a strategy chooses, as an action of the environment."""
    return env.moves.index(strategy(env.session, env.state, rng))
