"""Evaluating an agent in its environment, by the episode loop that tasks use."""

import io
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from numbers import Real
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import DependencyNotInstalled
from torch import Tensor

from proctor.agents.actor import Actor
from proctor.agents.envs.make import EnvSource
from proctor.core.episode import EpisodeState, Turn
from proctor.core.errors import InputError
from proctor.core.policy import Policy
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.rollouts.scripted import random_action, scripted_caller
from proctor.core.splits import ProblemRef, sample_problems, seed_in, split_of_seed as split_of_seed
from proctor.core.task import Env, ScriptedPolicy, Split, Task
from proctor.runs.ui.terminal import note

_AT_ONCE = 16
_MAX_FRAMES = 100
_FRAME_SIDE = 360


class AgentPolicy(Policy):
    """An agent as a `Policy`, so that the evaluator and behaviour cloning can use it."""

    def __init__(self, agent: Actor[Any]) -> None:
        super().__init__()
        self.agent: Any = agent
        self.networks = agent.networks
        self.max_tokens = agent._actions.tokens

    def act(
        self, observations: Sequence[Any], rngs: Sequence[np.random.Generator] | None = None
    ) -> list[Turn]:
        return self.act_in(list(map(EpisodeState, observations)), rngs)

    def act_in(
        self, episodes: Sequence[EpisodeState], rngs: Sequence[np.random.Generator] | None
    ) -> list[Turn]:
        memory = np.concatenate(
            [self.agent._blank_memory(1) if each.memory is None else each.memory for each in episodes]
        )
        masks = [episode.action_mask for episode in episodes]
        actions = self.agent._actions_for(
            [each.observation for each in episodes], masks, memory, rngs is None
        )
        for index, episode in enumerate(episodes):
            episode.memory = memory[index : index + 1]
        return [Turn(episode.observation, action) for episode, action in zip(episodes, actions, strict=True)]

    def log_probs(self, turns: Sequence[Turn]) -> tuple[Tensor, Tensor]:
        agent = self.agent
        rows = agent._rows([turn.observation for turn in turns], [turn.action_mask for turn in turns])
        tokens = np.stack([agent._actions.layout.encode(turn.action) for turn in turns])
        log_probs = agent._cloning_objective(agent._tensor(rows), agent._tensor(tokens)).unsqueeze(1)
        return log_probs, log_probs.new_ones(log_probs.shape, dtype=bool)

    def prepare_cloning(self, turns: Sequence[Turn]) -> None:
        agent = self.agent
        for start in range(0, len(turns), 4096):
            own = turns[start : start + 4096]
            rows = agent._rows_with_room(
                [turn.observation for turn in own], [turn.action_mask for turn in own]
            )
            agent._inputs.update(agent._tensor(rows))


class EnvTask(Task[None]):
    """A plain Gymnasium environment as a task, whose problems are the seeds of its episodes.

    Environments are used again from one episode to the next. `watch` is called after each reset and step.
    """

    step_timeout = None
    problems_are_immutable = True

    def __init__(self, source: EnvSource, max_turns: int, watch: Callable[[Env], None] | None = None) -> None:
        self.source = source
        self.max_turns = max_turns
        self.watch = watch
        self.idle: list[Env] = []

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> None:
        return None

    def identity(self, problem: None) -> None:
        return None

    def env(self, problem: None) -> Env:
        return _Borrowed(self.idle.pop() if self.idle else self.source.another(), self)

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        with closing(self.env(None)) as env:
            own = {name: partial(_own_baseline, name) for name in _baselines_of(env)}
        return own | {"random": own.get("random", random_action)}

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()

    def _env_seed(self, split: Split, problem_seed: int) -> int:
        return seed_in(split, problem_seed)


class _Borrowed(gym.Wrapper[Any, Any, Any, Any]):
    """One episode's use of an environment. Its length is measured, and closing gives the environment back."""

    def __init__(self, env: Env, task: EnvTask) -> None:
        super().__init__(env)
        self.task = task
        self.length = 0
        self.episode_baselines: dict[str, Any] = {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        result = self.env.reset(seed=seed)
        if self.task.watch:
            self.task.watch(self.env)
        return result

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.length += 1
        if self.task.watch:
            self.task.watch(self.env)
        # An environment that was not written for Proctor may keep anything under this key.
        given = info["metrics"] if isinstance(info.get("metrics"), Mapping) else {}
        metrics = {
            name: value for name, value in given.items() if isinstance(value, Real) and math.isfinite(value)
        }
        return (
            observation,
            reward,
            terminated,
            truncated,
            {**info, "metrics": {"episode_length": self.length} | metrics},
        )

    def close(self) -> None:
        self.task.idle.append(self.env)


def validation_return(agent: Actor[Any], source: EnvSource, episodes: int, max_steps: int) -> float:
    """Return the agent's mean return on its validation episodes."""
    policy = AgentPolicy(agent)
    with closing(EnvTask(source, max_steps)) as task:
        refs = sample_problems("validation", task.levels, episodes, agent.seed)
        batches = (refs[start : start + _AT_ONCE] for start in range(0, episodes, _AT_ONCE))
        groups = [
            group for batch in batches for group in collect_rollouts(task, policy, batch, keep_turns=False)
        ]
    return fmean(group.episodes[0].reward for group in groups)


def animate(policy: Policy, source: EnvSource, ref: ProblemRef, steps: int) -> bytes | None:
    """Return an episode of this many steps as a GIF, if the environment renders to an array."""
    from PIL import Image

    frames: list[Image.Image] = []
    stride = math.ceil((steps + 1) / _MAX_FRAMES)
    seen = count()

    def film(env: Env) -> None:
        if next(seen) % stride == 0:
            frame = Image.fromarray(np.asarray(env.render(), np.uint8))
            frame = frame.reduce(math.ceil(max(frame.size) / _FRAME_SIDE)).convert("RGB")
            frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))

    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        # Pygame would look for a screen, and print an error.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    with closing(source.another(render=True)) as env:
        if env.render_mode != "rgb_array":
            return None
        task = EnvTask(source, steps, film)
        task.idle.append(env)
        try:
            collect_rollouts(task, policy, [ref], keep_turns=False)
        except InputError as error:
            if not isinstance(error.__cause__, DependencyNotInstalled):
                raise
            note("The report has no animation: install proctor-rl[render] for one.")
            return None
        milliseconds = int(np.clip(1000 * stride / env.metadata.get("render_fps", 30), 20, 250))
    buffer = io.BytesIO()
    frames[0].save(
        buffer, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0, optimize=False
    )
    return buffer.getvalue()


def _baselines_of(env: Env) -> Mapping[str, Any]:
    found = env.get_wrapper_attr("baselines") if env.has_wrapper_attr("baselines") else None
    return found() if callable(found) else {}


def _own_baseline(
    name: str, env: _Borrowed, observation: Any, rng: np.random.Generator, action_mask: Any = None
) -> Any:
    """Call one of the environment's own baselines, which it makes anew after each reset."""
    if name not in env.episode_baselines:
        env.episode_baselines[name] = scripted_caller(_baselines_of(env)[name])
    return env.episode_baselines[name](env.unwrapped, EpisodeState(observation, action_mask), rng)
