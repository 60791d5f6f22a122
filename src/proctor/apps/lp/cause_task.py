"""This module defines the `lp-causes` task: to find the mistake in the program behind an infeasible model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import nn

from proctor import InputError, Stage, Task
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.policies.cause_ranker import CauseRanker
from proctor.apps.lp.policies.checking import (
    CHECKING_FEATURES,
    CauseProblem,
    CheckingEnv,
    at_random,
    by_heuristic,
    by_ranking,
)
from proctor.apps.lp.policies.network import MoveScorer
from proctor.apps.lp.problems.levels import draw_problem
from proctor.apps.lp.programs.cases import HELD_OUT_KINDS, KINDS, SHORTAGE, Case, draw_case
from proctor.apps.lp.programs.library import SPLITS
from proctor.extend import ScriptedPolicy, Split

_SIZES = {1.0: 80, 2.0: 18, 4.0: 2}
_LINE_LEVELS = ("easy", "familiar", "unfamiliar", "family")


class CauseTask(Task[CauseProblem]):
    """The level `programs` has one mistake or a shortage, and `twice` has two mistakes. `lines` has a fault
    that was planted in the matrix, and `new-kinds` has the kinds of mistake that are kept for the exam.
    """

    levels = ("programs", "twice", "lines", "new-kinds")
    success_name = "first cause right"
    costs = ("solves",)
    problems_are_immutable = True
    step_timeout = None

    def __init__(self) -> None:
        self.ranker = CauseRanker()

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> CauseProblem:
        return CauseProblem(draw_level(level, split, rng), self.ranker)

    def identity(self, problem: CauseProblem) -> None:
        """Each split has programs of its own."""

    def env(self, problem: CauseProblem) -> CheckingEnv:
        return CheckingEnv(problem)

    def expert(self) -> ScriptedPolicy:
        return by_ranking

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        return {"supervised": by_ranking, "heuristic": by_heuristic, "random": at_random}

    def network(self) -> nn.Module:
        return MoveScorer(features=CHECKING_FEATURES)

    def stages(self) -> Sequence[Stage]:
        return [Stage("causes", self.ranker, _examples, self.ranker.loss, self.ranker.calibrate)]


def draw_level(level: str, split: Split, rng: np.random.Generator) -> Case:
    if level == "lines":
        problem = draw_problem(pick(rng, _LINE_LEVELS), rng)
        return Case(problem.session.model, problem.original, problem.faults[0].kind)
    if level == "new-kinds" and split != "exam":
        raise InputError(
            "the level 'new-kinds' is kept for the exam; use proctor exam RUN --set levels=new-kinds"
        )
    kinds = {"programs": KINDS, "new-kinds": HELD_OUT_KINDS}.get(level)
    kinds = kinds or {kind: weight for kind, weight in KINDS.items() if kind != SHORTAGE}
    size = pick(rng, list(_SIZES), list(_SIZES.values()))
    return draw_case(SPLITS[split], kinds, rng, size=size, twice=level == "twice")


def _examples(problem: CauseProblem, rng: np.random.Generator) -> list[dict[str, Any]]:
    diagnosis = problem.beliefs.diagnosis
    features = diagnosis.features(list(filter(diagnosis.needs_a_solve, range(diagnosis.shortage))))
    merits = problem.merits.astype(np.float32)
    return [{"features": features.astype(np.float16), "places": diagnosis.places, "merits": merits}]
