"""The `prompts` task: a data set of prompts, and reward functions in TRL's calling convention."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.core.splits import split_of
from proctor.core.task import BatchedTask, ScriptedPolicy, Split
from proctor.core.text import Replies, with_instructions
from proctor.lm.prompts.calling import Functions, as_list
from proctor.lm.prompts.conversation import Conversation
from proctor.lm.prompts.reward_model import RewardModel
from proctor.lm.prompts.rewards import Batch, Scorer, labelled
from proctor.lm.prompts.rows import Row, RowsInMemory, Source, is_kept, is_speech, read_prompts, without_gaps
from proctor.lm.prompts.tools import Toolbox, ToolResult
from proctor.runs.atomic import write_atomically
from proctor.runs.ui.terminal import note

_SPLITS: tuple[Split, ...] = ("train", "validation", "exam")
_TOOL_TURNS = 8


def _with_reward_models(given: Any) -> list[Any]:
    def is_model(each: Any) -> bool:
        return ":" not in each if isinstance(each, str) else hasattr(each, "save_pretrained")

    return [RewardModel(each) if is_model(each) else each for each in as_list(given)]


class Prompts(BatchedTask[Row]):
    """A task made of rows with a prompt. Each `reward` function is a component, and `metrics` are only
    measured.
    """

    step_timeout = None
    """Each function has a deadline of its own."""
    problems_are_immutable = True

    def __init__(
        self,
        file: Source,
        reward: Annotated[Functions, BeforeValidator(_with_reward_models)],
        metrics: Functions = [],  # noqa: B006 - never changed
        success_at: float | None = None,
        timeout: PositiveFloat | None = 60.0,
        validation_file: Source | None = None,
        exam_file: Source | None = None,
        prompt_column: str | None = None,
        instructions: str | None = None,
        tools: Functions | None = None,
        max_tool_turns: PositiveInt | None = None,
        choices: list[str] | str | None = None,
        json_schema: dict[str, Any] | None = None,
        one_level: bool | None = None,
        in_order: bool | None = None,
        drop_nan: bool | None = None,
    ) -> None:
        if not reward:
            raise InputError("task.reward needs at least one function")
        if sum(map(bool, (tools, choices, json_schema))) > 1:
            raise InputError("a task has only one of tools, choices and json_schema")
        self.success_at = success_at
        self.instructions = instructions
        self.scorer = Scorer(labelled([*reward, *metrics]), timeout, drops_nan=bool(drop_nan))
        self.rewarded = list(self.scorer.functions)[: len(reward)]
        self.toolbox = Toolbox(tools or (), timeout)
        self.max_turns = 1 + (max_tool_turns or _TOOL_TURNS) * bool(tools)
        self.choices_column = choices if isinstance(choices, str) else None
        request = {
            "tools": self.toolbox.schemas,
            "schema": json_schema,
            "choices": not self.choices_column and choices,
        }
        self.request = {key: value for key, value in request.items() if value}
        """What is added to every prompt."""
        self._is_shuffled = not in_order
        self._is_constrained = bool(choices or json_schema)
        sources: dict[Split, Any] = {"train": file, "validation": validation_file, "exam": exam_file}
        self.sources = {split: source for split, source in sources.items() if source is not None}
        self.pools: dict[tuple[str, Split], list[Row]] = defaultdict(list)
        self._fill_pools(prompt_column, one_level=bool(one_level))
        rows = [row for pool in self.pools.values() for row in pool]
        self.names = list(dict.fromkeys(name for row in rows for name in row.columns if name != "prompt"))
        for row in rows if self.choices_column else ():
            if not isinstance(row.columns.get(str(self.choices_column)), list):
                raise InputError(f"{row.place}: '{self.choices_column}' should be the list of legal replies")
        learned = [row for (_, split), pool in self.pools.items() if split != "exam" for row in pool]
        self.demonstrated = all(map(_completion, learned))

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Row:
        raise InputError(f"no prompts were given for {split}")

    def listed(self, level: str, split: Split) -> Sequence[Row]:
        return self.pools[level, split]

    def identity(self, problem: Row) -> str:
        return json.dumps(problem.columns["prompt"], sort_keys=True)

    def env(self, problem: Row) -> "Question":
        request: Any = {
            "messages": with_instructions(problem.columns["prompt"], self.instructions),
            **self.request,
        }
        if self.choices_column:
            request["choices"] = list(map(str, problem.columns[self.choices_column]))
        return Question(problem, Conversation(request, self.max_turns - 1))

    def expert(self) -> ScriptedPolicy | None:
        return _demonstrate if self.demonstrated else None

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        """Return the training prompts' commonest `answer` or `completion`, whatever is asked."""
        training = (row for (_, split), pool in self.pools.items() if split == "train" for row in pool)
        rows = [{name.lower(): value for name, value in row.columns.items()} for row in training]
        # An answer need not fit a schema, and a reward may count on replies that do.
        column = "completion" if "schema" in self.request else "answer"
        answers = Counter(
            _text(found) for row in rows if (found := row.get(column, row.get("completion"))) is not None
        )
        return {"constant": partial(_if_legal, answers.most_common(1)[0][0])} if answers else {}

    def tricks(self) -> Mapping[str, ScriptedPolicy]:
        constant = self.baselines().get("constant")
        tricks = {"the commonest answer": constant} if constant else {}
        if not self._is_constrained:
            tricks["repeating the prompt"] = lambda env, prompt, rng: _text(env.row.columns["prompt"])
        elif "schema" not in self.request:
            tricks["a random choice"] = lambda env, prompt, rng: str(rng.choice(prompt["choices"]))
        return tricks

    def before_steps(self, envs: Sequence["Question"], actions: Sequence[Any]) -> None:
        calls = [env.conversation.calls_in(reply) for env, reply in zip(envs, actions, strict=True)]
        results = iter(self.toolbox.run([call for own in calls for call in own]))
        for env, own in zip(envs, calls, strict=True):
            env.results = list(islice(results, len(own)))

    def judge_together(self, envs: Sequence["Question"]) -> list[dict[str, Any]]:
        # A function may fold its batch into groups, so one that is not made of groups is filled up to fit.
        padded = [*envs, *[envs[-1]] * (-len(envs) % self.group_size)]
        logged: dict[str, list[float]] = defaultdict(list)
        extras: dict[str, Any] = {}
        hooks = {
            "trainer_state": self.trainer_state,
            "log_metric": lambda name, value: logged[f"logged/{name}"].append(float(value)),
            "log_extra": lambda column, values: extras.update({column: list(values)}),
        }
        columns = {name: [env.row.columns.get(name) for env in padded] for name in self.names} | {
            "prompts": [env.row.columns["prompt"] for env in padded],
            "completions": [env.completion for env in padded],
            "completion_ids": [env.conversation.tokens for env in padded],
        }
        scores = self.scorer(Batch(columns, hooks, [env.row.place for env in padded]))
        means = {name: mean for name, values in logged.items() if np.isfinite(mean := fmean(values))}
        infos = [
            self._info(env, {name: own[at] for name, own in scores.items()}, means)
            for at, env in enumerate(envs)
        ]
        for column, values in extras.items():
            for info, value in zip(infos, values, strict=False):
                info.setdefault("details", {})[column] = value
        return infos

    @distributed.on_rank_zero
    def keep_inputs(self, run: Path) -> None:
        for source in filter(is_kept, self.sources.values()):
            if not (path := run / "data" / source.name).exists():
                write_atomically(
                    path, source.text if isinstance(source, RowsInMemory) else source.read_bytes()
                )

    def _info(
        self, env: "Question", scores: Mapping[str, float | None], logged: Mapping[str, float]
    ) -> dict[str, Any]:
        found = {name: value for name, value in scores.items() if value is not None}
        rewards = {name: found.pop(name) for name in self.rewarded if name in found}
        info: dict[str, Any] = {"rewards": rewards, "metrics": found | dict(logged)}
        if self.toolbox.tools:
            results = env.conversation.results
            info["metrics"] |= {
                "tools/calls": len(results),
                "tools/failures": sum(each.failed for each in results),
            }
        if self.success_at is not None:
            info["success"] = rewards.get(self.rewarded[0], -np.inf) >= self.success_at
        return info

    def _fill_pools(self, column: str | None, *, one_level: bool) -> None:
        """Give each row a split. Those of `file` go by their hash to the splits that have no file."""
        seen: set[str] = set()
        for own, source in reversed(self.sources.items()):
            rows = [(self.identity(row), row) for row in read_prompts(source, column)]
            unseen = [(identity, row) for identity, row in rows if identity not in seen]
            if len(unseen) < len(rows):
                note(f"left out {len(rows) - len(unseen):,} {own} prompts that are also held out")
            seen |= {identity for identity, _ in rows}
            for identity, row in unseen:
                split = split_of(identity)
                level = "default" if one_level else str(row.columns.get("level", "default"))
                self.pools[level, split if own == "train" and split not in self.sources else own].append(row)
        self.levels = tuple(dict.fromkeys(level for level, _ in self.pools))
        needed = [
            split
            for split in _SPLITS
            if split == "train" or split not in self.sources or any(own == split for _, own in self.pools)
        ]
        for level, split in ((level, split) for level in self.levels or ["default"] for split in needed):
            if not self.pools[level, split]:
                file = self.sources["train"]
                whose = "" if level == "default" else f" of level '{level}'"
                raise InputError(
                    f"{file if isinstance(file, Path) else 'the data'}: has too few prompts{whose} "
                    f"to keep some for {split}; "
                    f"give it 50 or more{', or set task.one_level' * bool(whose)}"
                )


class Question(gym.Env[Any, Any]):
    """A row's conversation, which goes on for as long as the model calls tools."""

    observation_space = spaces.Space()
    action_space = Replies()

    def __init__(self, row: Row, conversation: Conversation) -> None:
        self.row = row
        self.conversation = conversation
        self.results: list[ToolResult] = []

    @property
    def completion(self) -> Any:
        """The reply as reward functions get it: as text for a text prompt, and otherwise as messages."""
        is_plain = isinstance(self.row.columns["prompt"], str) and "tools" not in self.conversation.request
        return self.conversation.last_reply if is_plain else self.conversation.messages

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.conversation.next_request(), {}

    def step(self, reply: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.conversation.add(reply, self.results)
        info = {"rewards": {}, "note": f"{_text(self.row.columns['prompt'])[-150:]} → {reply}"}
        return self.conversation.next_request(), 0.0, not self.results, False, info


def _completion(row: Row) -> list[Any]:
    """Return the replies of a row's `completion`. Those with tool calls are messages, and the rest text."""
    given = row.columns.get("completion")
    given = str(given) if isinstance(given, int | float) else given
    if not is_speech(given):
        return []
    if isinstance(given, str):
        return [given]
    replies = [each for each in without_gaps(given) if each["role"] == "assistant"]
    return [each if each.get("tool_calls") else each["content"] for each in replies]


def _if_legal(reply: str, env: Question, prompt: Any, rng: np.random.Generator) -> str:
    """Return a fixed reply, or the first choice where it is not among them."""
    choices = env.conversation.request.get("choices", [reply])
    return reply if reply in choices else choices[0]


def _demonstrate(env: Question, prompt: Any, rng: np.random.Generator) -> Any:
    replies = _completion(env.row) if "tools" in env.conversation.request else _completion(env.row)[-1:]
    done = sum(message["role"] == "assistant" for message in env.conversation.messages)
    return replies[done] if done < len(replies) else ""


def _text(value: Any) -> str:
    """Return a prompt or a completion as text. For a chat, that is its last message."""
    is_chat = isinstance(value, list) and value and isinstance(value[-1], dict) and "content" in value[-1]
    return str(value[-1]["content"] if is_chat else value)
