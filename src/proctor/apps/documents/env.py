"""This Gymnasium environment replays the recorded results of a survey."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proctor.apps.documents.data.survey_file import SHIPPED, RecordedPage, read_survey
from proctor.apps.documents.policy.page_episode import (
    ACTIONS,
    MEASURED,
    OBSERVED,
    RULES,
    Constraint,
    PageEpisode,
    accuracy_reward,
)
from proctor.apps.documents.readers.page_features import TextFeatures
from proctor.extend import Split, split_of_seed

Observation = NDArray[np.float32]
_QUALITIES = (0.8, 0.9, 0.95, 0.95, 0.98, 0.99)
_TIME_LIMITED = 0.3
_JITTER = 0.1


class PageEnv(gym.Env[Observation, int]):
    """An episode is one page under one constraint. The seed's range says which split it comes from.

    `reset` takes the options `page` and `constraint` in place of random ones.
    """

    def __init__(self, survey: str | Path = SHIPPED) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (OBSERVED,), np.float32)
        self.action_space: gym.Space[Any] = gym.spaces.Discrete(len(ACTIONS))
        self._pages = read_survey(Path(survey)).pages
        self._split: Split = "train"

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.np_random
        options = options or {}
        if seed is not None:
            self._split = split_of_seed(seed)
        pages = self._pages[self._split]
        self._page: RecordedPage = options.get("page") or pages[rng.integers(len(pages))]
        seconds = math.exp(rng.uniform(-2.5, 2.5)) if rng.random() < _TIME_LIMITED else math.inf
        drawn = Constraint(_QUALITIES[rng.integers(len(_QUALITIES))], seconds)
        self.episode = PageEpisode(
            self._page.clues, options.get("constraint", drawn), findings=self._page.findings
        )
        self._scale = np.ones(OBSERVED)
        self._shift = np.zeros(OBSERVED)
        if self._split == "train" and not options:
            # A few hundred pages would be learned by heart from their exact measurements.
            self._scale[:MEASURED] += _JITTER * rng.standard_normal(MEASURED)
            self._shift[:MEASURED] = _JITTER / 5 * rng.standard_normal(MEASURED)
        return self._observation(), {"action_mask": self.episode.mask()}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        episode = self.episode
        verb, slot = ACTIONS[action].split()
        if verb == "try":
            attempt = self._page.attempts[slot]
            seconds = episode.time_for(slot)
            if attempt.seconds >= seconds:
                attempt = replace(attempt, look=TextFeatures(), seconds=seconds, error="ran out of time")
            reward = episode.add(slot, attempt)
            return self._observation(), reward, False, False, {"action_mask": episode.mask()}
        accuracy = 0.0 if episode.attempts[slot].error else self._page.accuracies[slot]
        info = {
            "action_mask": episode.mask(),
            "success": accuracy >= episode.constraint.quality,
            "metrics": {"accuracy": accuracy, "seconds": episode.seconds},
        }
        return self._observation(), accuracy_reward(accuracy, episode.constraint.quality), True, False, info

    def baselines(self) -> dict[str, Callable[[Observation], int]]:
        def policy(name: str) -> Callable[[Observation], int]:
            return lambda observation: ACTIONS.index(RULES[name](self.episode))

        return {name: policy(name) for name in RULES}

    def _observation(self) -> Observation:
        return np.asarray((self.episode.observation() * self._scale + self._shift).clip(0, 1), np.float32)
