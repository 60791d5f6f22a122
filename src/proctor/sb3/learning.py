"""One call of a model's `learn`: its callbacks, its episodes' statistics and its log."""

import time
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.envs.vector import Step
from proctor.core.errors import InputError
from proctor.sb3.logs import NAMES


class Stopped(Exception):
    """A callback has asked for learning to stop."""


class Learning:
    """Tells callbacks of each event as Stable-Baselines3 does. A plain function hears only of steps."""

    def __init__(self, model: Any, callback: Any, log_interval: int | None, total_timesteps: int) -> None:
        given = (
            [] if callback is None else list(callback) if isinstance(callback, list | tuple) else [callback]
        )
        self.objects = [each for each in given if hasattr(each, "init_callback")]
        self.functions: list[Callable[..., Any]] = [each for each in given if each not in self.objects]
        if not all(map(callable, self.functions)):
            raise InputError(
                "a callback is a BaseCallback, a function of (locals, globals), or a list of those"
            )
        self.model = model
        self.log_interval = log_interval
        self.locals: dict[str, Any] = {"self": model, "total_timesteps": total_timesteps, "env": model.env}
        self.iterations = 0
        self._first_step = model.num_timesteps
        self._start = time.perf_counter()

    def begin(self) -> None:
        for callback in self.objects:
            callback.init_callback(self.model)
            callback.on_training_start(self.locals, {})

    def tell(self, event: str) -> None:
        for callback in self.objects:
            getattr(callback, event)()

    def stepped(self, tokens: Array, step: Step) -> None:
        environments = self.model._agent._opened
        is_heard = self.objects or self.functions
        if not is_heard and step.ended is environments._nowhere:
            return
        infos = environments.infos()
        if is_heard:
            actions = environments.actions.batched(tokens)
            self.locals |= {
                "new_obs": environments.observations(),
                "rewards": step.rewards,
                "dones": step.ended.copy(),
            }
            self.locals |= {"infos": infos, "actions": actions, "clipped_actions": actions}
            # The agent is acting without gradients, and a callback may train a network of its own.
            with torch.inference_mode(False):
                answers = [function(self.locals, {}) for function in self.functions]
                for callback in self.objects:
                    callback.update_locals(self.locals)
                    answers.append(callback.on_step())
            if not all(answers):
                raise Stopped
        ended = step.ended.nonzero()[0].tolist()
        own = [environments.finished[at] for at in range(-len(ended), 0)]
        for index, (total, length) in zip(ended, own, strict=True):
            self._count_episode(infos[index], {"r": total, "l": length})

    def rollout_ends(self) -> None:
        self.tell("on_rollout_end")
        self.iterations += 1
        if self.model._is_on_policy and self.log_interval and self.iterations % self.log_interval == 0:
            self.model.logger.record("time/iterations", self.iterations, exclude="tensorboard")
            self.dump()

    def record_figures(self) -> None:
        model = self.model
        figures = model._agent.metrics()
        for name in figures.keys() & NAMES:
            model.logger.record(NAMES[name], figures[name])
        if model._is_on_policy and "entropy" in figures:
            space = model.action_space
            # The agent measures a Box action in halves of its range.
            units = np.log((space.high - space.low) / 2).sum() if isinstance(space, spaces.Box) else 0.0
            model.logger.record("train/entropy_loss", -figures["entropy"] - float(units))
            if (log_std := getattr(policy := model._agent._policy, "log_std", None)) is not None:
                model.logger.record("train/std", (log_std.detach().exp() / policy.unit).mean().item())
            model.logger.record("train/clip_range", model._scheduled("clip_range"))
        model.logger.record("train/n_updates", model._n_updates)
        model.logger.record("train/learning_rate", model._scheduled("learning_rate"))

    def dump(self) -> None:
        model = self.model
        logger = model.logger
        seconds = max(1e-9, time.perf_counter() - self._start)
        self.record_figures()
        if model.ep_info_buffer:
            logger.record("rollout/ep_rew_mean", fmean(each["r"] for each in model.ep_info_buffer))
            logger.record("rollout/ep_len_mean", fmean(each["l"] for each in model.ep_info_buffer))
        if model.ep_success_buffer:
            logger.record("rollout/success_rate", fmean(model.ep_success_buffer))
        logger.record("time/fps", int((model.num_timesteps - self._first_step) / seconds))
        logger.record("time/time_elapsed", int(seconds), exclude="tensorboard")
        logger.record("time/total_timesteps", model.num_timesteps, exclude="tensorboard")
        logger.dump(step=model.num_timesteps)

    def _count_episode(self, info: dict[str, Any], own: dict[str, float]) -> None:
        """Prefer a `Monitor`'s figures, which are from before any wrapper changed the rewards."""
        model = self.model
        model.ep_info_buffer.append(info.get("episode") or own)
        if info.get("is_success") is not None:
            model.ep_success_buffer.append(info["is_success"])
        model._episode_num += 1
        if not model._is_on_policy and self.log_interval and model._episode_num % self.log_interval == 0:
            model.logger.record("time/episodes", model._episode_num, exclude="tensorboard")
            self.dump()
