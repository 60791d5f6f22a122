"""The `causal` task runs campaigns of experiments in random SCMs, and has stages for the surrogate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from proctor import InputError, Stage, Task
from proctor.apps.causal.baselines.expert import Expert
from proctor.apps.causal.discovery.surrogate import Surrogate
from proctor.apps.causal.scm import literature
from proctor.apps.causal.scm.laboratory import laboratory_problem
from proctor.apps.causal.scm.problems import Problem, problem_in, random_problem, varied_problem
from proctor.apps.causal.scm.random_scm import KINDS, LEVELS, Kind, any_style
from proctor.apps.causal.training import scripted, surrogate_data
from proctor.apps.causal.training.env import WEIGHTS, ExperimentEnv, ExperimentState
from proctor.apps.causal.training.loading import SURROGATE_STAGES, load_surrogate
from proctor.extend import ScriptedPolicy, Split

_STAGE_KINDS: Sequence[Sequence[Kind]] = (
    ["linear"],
    ["linear", "saturating", "saturating"],
    ["linear", "saturating", "curved", "curved"],
    ["linear", "linear", "linear", "linear", "saturating", "curved", "periodic", "periodic"],
    ["linear", "linear", "linear", "linear", "saturating", "curved", "periodic", "periodic"],
)
"""Each stage of the surrogate trains on these kinds. Earlier kinds stay, so that none is forgotten."""
_LABORATORY_SHARES = (0, 0, 0, 0, 0.3)
"""This share of each stage's tables comes from random laboratories."""
_CHOICE = "-choice"
_LABORATORY = "laboratory"
_LABORATORY_END = "laboratory-end"
_LONGEST_END = 5
_SIZED = {f"{kind}-{size}": size for kind in ("linear", "nonlinear") for size in (5, 10, 20, 30)}
FAMILIES = (*_SIZED, *literature.CLASSICS, *literature.NETWORKS)
"""These levels make up the benchmark."""


class CausalTask(Task[Problem]):
    """A level such as `small` is whole campaigns, and `small-choice` is one choice from the middle of one.

    `laboratory` sets every knob in every run. `laboratory-end` is such a campaign's last few experiments, and
    `laboratory-choice` is one of its choices.
    The `demonstrator` is PARENT_SCALE or expected improvement.
    The `surrogate` starts from `shipped` or from a run, and its `teacher` is the true graph or the expert.
    `nonlinear` is the share of such SCMs, and regret is also measured after each of `marks` experiments.
    `networks` is the folder of the benchmark's Gaussian networks.
    """

    levels = (
        _LABORATORY,
        _LABORATORY_END,
        *FAMILIES,
        *LEVELS,
        *(level + _CHOICE for level in (*LEVELS, _LABORATORY)),
    )
    success_name = "regret under 5%"
    weights = WEIGHTS
    costs = ("regret", "tried_regret", "running_regret")
    problems_are_immutable = True
    step_timeout = None

    def __init__(
        self,
        surrogate: str | None = None,
        teacher: Literal["truth", "expert"] = "truth",
        expert: Expert = Expert(),  # noqa: B008 - it is frozen
        nonlinear: Annotated[float, Field(ge=0, le=1)] = 0.5,
        observations: Annotated[int, Field(ge=10, le=100_000)] = 100,
        experiments: Annotated[int, Field(ge=2, le=1000)] = 20,
        marks: tuple[NonNegativeInt, ...] = (0, 5),
        networks: Path | None = None,
        demonstrator: Literal["parent-scale", "improvement"] = "parent-scale",
    ) -> None:
        self.surrogate = load_surrogate(surrogate) if surrogate else Surrogate()
        self.teacher = teacher
        self.demonstrator = demonstrator
        self.expert_settings = expert
        self.nonlinear = nonlinear
        self.observations = observations
        self.experiments = experiments
        self.marks = marks
        self.networks = networks
        self._initial_state = lru_cache(1)(ExperimentState.initial)

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Problem:
        if level in FAMILIES and split == "train":
            raise InputError(f"the level '{level}' is kept for the exam; train on {', '.join(LEVELS)}")
        if level in FAMILIES and level not in _SIZED and split != "exam":
            raise InputError(
                f"the level '{level}' is one fixed world, which is kept for the exam; "
                f"validate on {', '.join(LEVELS)}"
            )
        if level == _LABORATORY:
            return replace(laboratory_problem(rng), experiments=self.experiments)
        if level == _LABORATORY_END:
            left = int(rng.integers(2, min(_LONGEST_END, self.experiments), endpoint=True))
            return replace(
                laboratory_problem(rng), experiments=left, head_start=int(rng.integers(self.experiments))
            )
        if level == _LABORATORY + _CHOICE:
            head_start = int(self.experiments * rng.random() ** 1.5)
            return replace(laboratory_problem(rng), experiments=1, head_start=head_start)
        problem = self._of_family(level, rng) if level in FAMILIES else self._of_level(level, rng)
        if level.endswith(_CHOICE):
            return replace(problem, experiments=1, head_start=int(self.experiments * rng.random() ** 1.5))
        return replace(problem, observations=self.observations, experiments=self.experiments)

    def identity(self, problem: Problem) -> None:
        """Return nothing: weights are continuous, so no SCM comes twice. Fixed SCMs are the exam's."""

    def env(self, problem: Problem) -> ExperimentEnv:
        return ExperimentEnv(problem, partial(self._initial_state, problem, self.surrogate), self.marks)

    def expert(self) -> ScriptedPolicy:
        if self.demonstrator == "improvement":
            return scripted.most_improving
        return scripted.Demonstrator(self.expert_settings)

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        return scripted.baselines(self.surrogate)

    def stages(self) -> Sequence[Stage]:
        expert_settings = self.expert_settings if self.teacher == "expert" else None
        loss = partial(surrogate_data.loss, self.surrogate)
        return [
            Stage(
                name,
                self.surrogate,
                partial(surrogate_data.labelled_tables, kinds, share, expert_settings),
                loss,
            )
            for name, kinds, share in zip(SURROGATE_STAGES, _STAGE_KINDS, _LABORATORY_SHARES, strict=True)
        ]

    def _of_level(self, level: str, rng: np.random.Generator) -> Problem:
        sizes = LEVELS[level.removesuffix(_CHOICE)]
        size = int(rng.integers(*sizes.variables, endpoint=True))
        kind: Kind = KINDS[rng.integers(1, len(KINDS))] if rng.random() < self.nonlinear else "linear"
        if level.endswith(_CHOICE) and rng.random() < 0.5:
            return varied_problem(size, kind, rng)
        return random_problem(size, any_style(kind, rng), rng, sizes)

    def _of_family(self, family: str, rng: np.random.Generator) -> Problem:
        if family in _SIZED:
            kind: Kind = "linear" if family.startswith("linear") else "periodic"
            return random_problem(_SIZED[family], any_style(kind, rng), rng)
        if family in literature.CLASSICS:
            return literature.CLASSICS[family]()
        if self.networks is None:
            raise InputError(f"the level '{family}' needs task.networks, the folder that holds {family}.json")
        scm = literature.gaussian_network(self.networks / f"{family}.json")
        return problem_in(lambda: scm, rng)
