"""This module defines the `planning-calls` task, which rewards the calls that a draft would make."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakValueDictionary

import gymnasium as gym
import numpy as np
from pydantic import Field

from proctor import InputError, Task
from proctor.apps.planning.call_training import public_cases
from proctor.apps.planning.call_training.cases import TODAY, Case, scores
from proctor.apps.planning.call_training.expert import Expert
from proctor.apps.planning.call_training.generated_cases import generated
from proctor.apps.planning.calls.builder import (
    ACTIONS,
    MAX_DECISIONS,
    OBSERVATIONS,
    Builder,
    Episode,
    Observation,
)
from proctor.apps.planning.calls.expansion import calls_of
from proctor.apps.planning.calls.heuristic import heuristic
from proctor.apps.planning.calls.network import CallNetwork
from proctor.apps.planning.calls.reading import Reading, parameter_texts, tool_words
from proctor.apps.planning.calls.steps import Draft
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import spaced
from proctor.apps.planning.tools.tool_index import ToolIndex, text_of
from proctor.extend import ScriptedPolicy, Split

_READINGS_KEPT = 8000


class SharedBuilder(Builder):
    """The episodes of one group share a builder, and with it the observation after each series of choices."""

    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self.observations: dict[tuple[int, ...], Observation] = {}


class CallEnv(gym.Env[Observation, int]):
    """An episode makes one draft, and all of the reward comes at its end."""

    observation_space, action_space = OBSERVATIONS, ACTIONS  # type: ignore[assignment]

    def __init__(self, case: Case, builder: SharedBuilder) -> None:
        self.case = case
        self.builder = builder

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        self.episode = Episode(self.builder)
        self.expert = Expert(self.case, self.builder.reading)
        self._history: tuple[int, ...] = ()
        return self._observation(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.episode.choose(action)
        if self.episode.decision is None:
            return (
                self._observation(),
                0.0,
                True,
                False,
                verdict(self.case, self.builder.reading, self.episode.draft),
            )
        self._history += (action,)
        return self._observation(), 0.0, False, False, {"rewards": {}}

    def _observation(self) -> Observation:
        seen = self.builder.observations
        if self._history not in seen:
            assert self.episode.decision is not None
            seen[self._history] = self.episode.decision.observe()
        return seen[self._history]


def verdict(case: Case, reading: Reading, draft: Draft) -> dict[str, Any]:
    """Score a draft. Where no call is right, one that lacks a value is never made, and so is half right."""
    calls = [(step.tool.name, each) for step in draft.steps for each in calls_of(reading, step)]
    rewards = scores(calls, case.calls)
    is_told = not case.calls or bool(draft.unsupported) == bool(case.unsupported)
    success = rewards["calls"] == 1 and is_told
    lacks = any(
        each.required and not step.picks.get(each.key)
        for step in draft.steps
        for each in step.tool.parameters
    )
    if lacks and not case.calls:
        rewards = dict.fromkeys(rewards, 0.5)
    return {"rewards": rewards | {"all": float(success)}, "success": success}


class CallTask(Task[Case]):
    """This task has a level for `generated` requests and, given the folder `data`, one for each public
    set."""

    success_name = "all calls right"
    weights: Mapping[str, float] = {"all": 0.5, "calls": 0.2, "arguments": 0.2, "tools": 0.1}
    max_turns = MAX_DECISIONS
    problems_are_immutable = True
    step_timeout = None

    def __init__(
        self, data: Path | None = None, generated: Annotated[int, Field(ge=20, le=100_000)] = 2400
    ) -> None:
        self.data = data
        self.count = generated
        self.levels = ("generated", *(public_cases.LEVELS if data else ()))
        self.reading = lru_cache(_READINGS_KEPT)(self._reading)
        self._builders = WeakValueDictionary[Case, SharedBuilder]()
        self._indexes: dict[int, ToolIndex] = {}

    @cached_property
    def _cases(self) -> Mapping[str, Mapping[Split, list[Case]]]:
        found = {"generated": generated(self.count), **(public_cases.read(self.data) if self.data else {})}
        _embed([case for splits in found.values() for own in splits.values() for case in own])
        return found

    def listed(self, level: str, split: Split) -> Sequence[Case]:
        return self._cases[level][split]

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Case:
        raise InputError(f"the level '{level}' has no {split} requests")

    def env(self, problem: Case) -> CallEnv:
        builder = self._builders.get(problem) or SharedBuilder(self.reading(problem))
        self._builders[problem] = builder
        return CallEnv(problem, builder)

    def expert(self) -> ScriptedPolicy:
        return lambda env, *_: env.expert.act(env.episode.decision)

    def baselines(self) -> Mapping[str, Callable[..., int]]:
        return {"heuristic": lambda env, *_: heuristic(env.builder.reading, env.episode.decision)}

    def network(self) -> CallNetwork:
        return CallNetwork()

    def _reading(self, case: Case) -> Reading:
        if id(case.tools) not in self._indexes:
            self._indexes[id(case.tools)] = ToolIndex(case.tools, embeddings.encode_cached)
        return Reading(self._indexes[id(case.tools)], case.request, TODAY, keep=True)


def _embed(cases: Sequence[Case]) -> None:
    """Embed requests and tools in bulk, which is several times quicker than one at a time."""
    tools = {id(tool): tool for case in cases for tool in case.tools.values()}.values()
    texts = [text for tool in tools for text in (text_of(tool), spaced(tool.name).lower(), *tool_words(tool))]
    called = [case.tools[call.tool] for case in cases for call in case.calls]
    texts += [text for tool in called for each in tool.parameters for text in parameter_texts(each)]
    embeddings.encode_cached(list(dict.fromkeys(texts)))
    embeddings.in_context([case.request for case in cases], keep=True)
