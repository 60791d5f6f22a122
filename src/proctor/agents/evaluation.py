"""Playing whole episodes without learning: for validation, the exam and its animation."""

import io
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import count
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled

from proctor.agents.agent import Agent, blank_memory
from proctor.agents.envs.make import EnvSource, mask_of
from proctor.agents.envs.observation_encoder import Array
from proctor.core.errors import InputError
from proctor.core.rollouts.step_info import BadStep, as_number, success_in
from proctor.core.splits import generator, seeds_for, split_of_seed as split_of_seed
from proctor.core.task import Env
from proctor.runs.ui.terminal import note

Player = Callable[[Array, Array], Array]
"""(rows, memory) -> tokens."""
_AT_ONCE = 20
_MAX_FRAMES = 100
_FRAME_SIDE = 360


def baselines_of(env: Env) -> Mapping[str, Callable[[Any], Any]]:
    """The environment's own rules by name, each from an observation to an action."""
    found = env.get_wrapper_attr("baselines") if env.has_wrapper_attr("baselines") else None
    return found() if callable(found) else {}


def best_actions(agent: Agent[Any]) -> Player:
    return lambda rows, memory: agent._decide_checked(rows, memory, deterministic=True)


def random_actions(agent: Agent[Any]) -> Player:
    rng = generator("random player")
    return lambda rows, memory: agent._actions.at_random(rng, rows[:, agent._observations.mask])


def play(
    agent: Agent[Any], player: Player | str, source: EnvSource, seeds: Sequence[int], max_steps: int
) -> list[dict[str, float]]:
    """The scores of one episode for each seed. A name stands for that baseline. Normalisers do not change."""
    with ExitStack() as stack:
        envs = [stack.enter_context(closing(source.another())) for _ in seeds[:_AT_ONCE]]
        batches = (seeds[start : start + _AT_ONCE] for start in range(0, len(seeds), _AT_ONCE))
        return [score for batch in batches for score in _episodes(agent, player, envs, batch, max_steps)]


def validation_return(agent: Agent[Any], source: EnvSource, episodes: int, max_steps: int) -> float:
    """Return the agent's mean return on its validation episodes."""
    scores = play(
        agent, best_actions(agent), source, seeds_for("validation", episodes, agent.seed), max_steps
    )
    return fmean(each["reward"] for each in scores)


def animate(agent: Agent[Any], source: EnvSource, seed: int, steps: int) -> bytes | None:
    """One episode as a GIF, if the environment renders to an array. Only the frames that are kept are
    drawn."""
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
        try:
            _episodes(agent, best_actions(agent), [env], [seed], steps, film)
        except DependencyNotInstalled:
            note("The report has no animation: install proctor-rl[render] for one.")
            return None
        milliseconds = np.clip(1000 * stride / env.metadata.get("render_fps", 30), 20, 250)
    buffer = io.BytesIO()
    frames[0].save(
        buffer,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=int(milliseconds),
        loop=0,
        optimize=False,
    )
    return buffer.getvalue()


def _episodes(
    agent: Agent[Any],
    player: Player | str,
    envs: Sequence[Env],
    seeds: Sequence[int],
    max_steps: int,
    watch: Callable[[Env], None] | None = None,
) -> list[dict[str, float]]:
    encoding = agent._observations
    rows = np.empty((len(seeds), encoding.size), encoding.dtype)
    memory = blank_memory(len(seeds))
    scores = [{"reward": 0.0, "episode_length": 0.0} for _ in seeds]
    latest: dict[int, Any] = {}

    def see(index: int, observation: Any, info: dict[str, Any]) -> None:
        latest[index] = observation
        encoding.write(
            rows[index], observation, mask_of(envs[index], observation, info) if encoding.mask_size else None
        )
        if watch is not None:
            watch(envs[index])

    for index, seed in enumerate(seeds):
        see(index, *envs[index].reset(seed=seed))
    live = list(range(len(seeds)))
    rules = [baselines_of(envs[index])[player] for index in live] if isinstance(player, str) else []
    while live:
        if encoding.mask_size and agent._actions.dead_ends(rows[live, encoding.mask]).any():
            raise InputError("an environment has an empty action mask before its episode has ended")
        if isinstance(player, str):
            actions: Sequence[Any] = [rules[index](latest[index]) for index in live]
        else:
            carried = memory[live]
            actions = agent._actions.each(player(rows[live], carried))
            memory[live] = carried
        for index, action in zip(list(live), actions, strict=True):
            observation, reward, terminated, truncated, info = envs[index].step(action)
            score = scores[index]
            score["episode_length"] += 1
            try:
                score["reward"] += as_number("reward", reward)
                verdict = success_in(info)
            except BadStep as error:
                where = f"step {score['episode_length']:.0f} of the evaluation with seed {seeds[index]}"
                raise InputError(f"{where}: {error}") from None
            if verdict is not None:
                score["success"] = float(verdict)
            see(index, observation, info)
            if terminated or truncated or score["episode_length"] >= max_steps:
                scores[index] = score | _metrics(info) | score
                live.remove(index)
    return scores


def _metrics(info: Mapping[str, Any]) -> dict[str, float]:
    """What an episode's last step says was measured, and not rewarded."""
    given = info["metrics"] if isinstance(info.get("metrics"), Mapping) else {}
    return {
        str(name): float(value)
        for name, value in given.items()
        if isinstance(value, Real) and math.isfinite(value)
    }
