"""The `Task` interface: a family of problems whose attempts a verifier can check."""

from __future__ import annotations

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypeVar

import gymnasium as gym
import numpy as np

if TYPE_CHECKING:
    from torch import Tensor, nn

    from proctor.core.text import TextView

Problem = TypeVar("Problem")
Split: TypeAlias = Literal["train", "validation", "exam"]
Env: TypeAlias = gym.Env[Any, Any]
ScriptedPolicy: TypeAlias = Callable[[Any, Any, np.random.Generator], Any]
"""A policy that is written by hand, as a function from (environment, observation, generator) to an action."""


@dataclass(frozen=True)
class Stage:
    """Supervised training of a network that the task owns. It runs first, and the network is then frozen.

    `examples` turns a problem into plain data (numbers, text, arrays, lists, dicts), and may use what
    only the verifier knows. `loss` is the mean over a batch of those. Stages that share a network go on
    from one another.
    """

    name: str
    network: nn.Module
    examples: Callable[[Any, np.random.Generator], Sequence[Any]]
    loss: Callable[[Sequence[Any]], Tensor]
    calibrate: Callable[[Sequence[Any]], None] | None = None
    """This is given the validation examples once training is over. What it sets in the network is saved."""


class Task(ABC, Generic[Problem]):
    """Draws problems and opens an environment on each. A recipe sets the constructor's arguments.

    The environment's `info` may hold `rewards` (named components, which replace the plain reward),
    `metrics` (measured, never rewarded), `success`, and a `note` on the turn for people to read.
    """

    levels: Sequence[str] = ("default",)
    success_name = "success"
    """What the exam calls a successful episode."""
    max_turns = 1000
    """An episode is truncated here."""
    step_timeout: float | None = 60.0
    """The most seconds that drawing a problem, or one step, may take. None is no limit."""
    problems_are_immutable = False
    """Set this if no episode changes its problem. Episodes then share it, and do not each get a copy."""
    weights: Mapping[str, float] = {}
    """The weights of reward components, unless a recipe sets them. The default is 1, and 0 makes one a
    metric.
    """
    costs: Collection[str] = ()
    """The metrics of which less is better."""

    _is_shuffled = True
    _is_constrained = False

    @abstractmethod
    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Problem:
        """Return a problem that depends on nothing but the arguments."""

    @abstractmethod
    def env(self, problem: Problem) -> Env:
        """Return a new environment on the problem. Its spaces are the same for every problem."""

    def identity(self, problem: Problem) -> str | None:
        """Return text that equal problems share; its hash gives each problem to exactly one split.

        A problem made of plain data is its own identity. With None the splits differ by their random streams
        and by whatever `draw` does with `split`.
        """
        try:
            return json.dumps(problem, default=_plain, sort_keys=True)
        except TypeError:
            return None

    def listed(self, level: str, split: Split) -> Sequence[Problem] | None:
        """Return all of a split's problems, if they are a data set, and otherwise None.

        Listed problems are shuffled and not drawn, so none comes twice before all have come once. The task
        must keep the splits apart itself.
        """
        return None

    def expert(self) -> ScriptedPolicy | None:
        """Return the scripted policy whose demonstrations are cloned."""
        return None

    def baselines(self) -> Mapping[str, ScriptedPolicy] | None:
        """Return the scripted policies to evaluate beside the trained one. None means a random one and the
        expert.
        """
        return None

    def tricks(self) -> Mapping[str, ScriptedPolicy]:
        """Return lazy policies for the probe, besides random and constant ones. None of them should earn
        much.
        """
        return {}

    def text(self) -> TextView | None:
        """Return how a language model plays this task."""
        return None

    def network(self) -> nn.Module | None:
        """Return a new, untrained network for the policy. None means one sized from the spaces."""
        return None

    def stages(self) -> Sequence[Stage]:
        """Return the supervised stages. Build their networks in the constructor, so that they stay the same
        objects.
        """
        return ()

    def _env_seed(self, split: Split, problem_seed: int) -> int:
        return problem_seed % 2**32


@dataclass
class TrainerState:
    """How far training has come, under the names that transformers gives these."""

    global_step: int = 0
    max_steps: int = 0
    epoch: float = 0.0


class BatchedTask(Task[Problem]):
    """A task that also works on all of a batch's environments at once. A group's are side by side."""

    trainer_state: Any = TrainerState()
    group_size = 1

    def before_steps(self, envs: Sequence[Any], actions: Sequence[Any]) -> None:
        """Do the slow part of the steps that these environments are about to take."""

    @abstractmethod
    def judge_together(self, envs: Sequence[Any]) -> Sequence[Mapping[str, Any]]:
        """Return an `info` for each finished environment. With no `rewards` in it, the episode is
        unscored."""

    def keep_inputs(self, run: Path) -> None:
        """Write into the run's folder whatever a later exam or resume could not find elsewhere."""


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(type(value))
