"""The `prompts` task: a JSONL file, and reward functions in TRL's calling convention."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import PositiveFloat

from proctor.core.errors import InputError
from proctor.core.splits import split_of
from proctor.core.task import ScriptedPolicy, Split, Task
from proctor.core.text import Replies
from proctor.lm.prompt_file import Row, read_prompts
from proctor.lm.rewards import Functions, label, score

_SPLITS: tuple[Split, ...] = ("train", "validation", "exam")


class Prompts(Task[Row]):
    """A task made of a file of prompts. Each `reward` function is a component, and `metrics` are only
    measured.
    """

    max_turns = 1
    step_timeout = None
    """Each function has a deadline of its own."""

    def __init__(
        self,
        file: Path,
        reward: Functions,
        metrics: Functions = [],  # noqa: B006 - never changed
        success_at: float | None = None,
        timeout: PositiveFloat = 60.0,
    ) -> None:
        self.file = file
        self.success_at = success_at
        self.timeout = timeout
        self.rewarded, self.measured = ({label(each): each for each in own} for own in (reward, metrics))
        if not reward or len(self.rewarded | self.measured) < len(reward) + len(metrics):
            raise InputError("task.reward needs at least one function, and each function a name of its own")
        rows = read_prompts(file)
        self.names = list(dict.fromkeys(name for row in rows for name in row.columns))
        self.pools: dict[tuple[str, Split], list[Row]] = defaultdict(list)
        for row in rows:
            self.pools[str(row.columns.get("level", "default")), split_of(self.identity(row))].append(row)
        self.levels = tuple(dict.fromkeys(level for level, _ in self.pools))
        for level, split in ((level, split) for level in self.levels for split in _SPLITS):
            if not self.pools[level, split]:
                whose = "" if level == "default" else f" of level '{level}'"
                raise InputError(
                    f"{file}: has too few prompts{whose} to keep some for {split}; give it 50 or more"
                )
        self.demonstrated = all(row.columns.get("completion") for row in rows)

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Row:
        pool = self.pools[level, split]
        return pool[rng.integers(len(pool))]

    def identity(self, problem: Row) -> str:
        return json.dumps(problem.columns["prompt"], sort_keys=True)

    def env(self, problem: Row) -> "Question":
        return Question(self, problem)

    def expert(self) -> ScriptedPolicy | None:
        return (lambda env, prompt, rng: _text(env.row.columns["completion"])) if self.demonstrated else None

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        """Return the training prompts' commonest `answer` or `completion`, whatever is asked."""
        rows = [row.columns for (_, split), pool in self.pools.items() if split == "train" for row in pool]
        answers = Counter(
            _text(found) for row in rows if (found := row.get("answer", row.get("completion"))) is not None
        )
        commonest = [answer for answer, _ in answers.most_common(1)]
        return {"constant": lambda env, prompt, rng: commonest[0]} if commonest else {}

    def tricks(self) -> Mapping[str, ScriptedPolicy]:
        tricks: dict[str, ScriptedPolicy] = {"repeating the prompt": lambda env, prompt, rng: _text(prompt)}
        constant = self.baselines().get("constant")
        return tricks | ({"the commonest answer": constant} if constant else {})

    def judge(self, row: Row, reply: str) -> dict[str, Any]:
        prompt = row.columns["prompt"]
        where = f"{self.file}, line {row.line}"
        arguments = {name: [row.columns.get(name)] for name in self.names if name != "prompt"} | {
            "prompts": [prompt],
            "completions": [
                str(reply) if isinstance(prompt, str) else [{"role": "assistant", "content": str(reply)}]
            ],
            "completion_ids": [list(getattr(reply, "tokens", ()))],
        }

        def scores(functions: Mapping[str, Any]) -> dict[str, float]:
            found = {name: score(each, arguments, self.timeout, where) for name, each in functions.items()}
            return {name: value for name, value in found.items() if value is not None}

        info: dict[str, Any] = {"rewards": scores(self.rewarded), "metrics": scores(self.measured)}
        if not info["rewards"]:
            raise InputError(
                f"{where}: every reward function returned None for the completion {reply!r:.400}"
            )
        if self.success_at is not None:
            info["success"] = info["rewards"].get(next(iter(self.rewarded)), -np.inf) >= self.success_at
        return info | {"note": f"{_text(prompt)[-150:]} → {reply}"}


class Question(gym.Env[Any, str]):
    observation_space = spaces.Space()
    action_space = Replies()

    def __init__(self, task: Prompts, row: Row) -> None:
        self.task = task
        self.row = row

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.row.columns["prompt"], {}

    def step(self, reply: str) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return None, 0.0, True, False, self.task.judge(self.row, reply)


def _text(value: Any) -> str:
    """Return a prompt or a completion as text. For a chat, that is its last message."""
    is_chat = isinstance(value, list) and value and isinstance(value[-1], dict) and "content" in value[-1]
    return str(value[-1]["content"] if is_chat else value)
