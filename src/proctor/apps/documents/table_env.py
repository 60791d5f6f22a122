"""This Gymnasium environment replays what each table finder found on labelled pages."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proctor.apps.documents.data.survey_file import SHIPPED_TABLES, RecordedTables, read_table_survey
from proctor.apps.documents.policy.table_episode import (
    FINDERS,
    TABLE_ACTIONS,
    TABLE_MEASURED,
    TABLE_RULES,
    TRY_COST,
    TableEpisode,
)
from proctor.apps.documents.tables.table import f1
from proctor.extend import Split, split_of_seed

Observation = NDArray[np.float32]
_JITTER = 0.05


class TableEnv(gym.Env[Observation, int]):
    """An episode is one page, and its reward is the F1 of neighbouring cells. `reset` takes the option
    `page`."""

    def __init__(self, survey: str | Path = SHIPPED_TABLES) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (TABLE_MEASURED + len(FINDERS),), np.float32)
        self.action_space: gym.Space[Any] = gym.spaces.Discrete(len(TABLE_ACTIONS))
        self._pages = read_table_survey(Path(survey)).pages
        self._split: Split = "train"

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._split = split_of_seed(seed)
        pages = self._pages[self._split]
        self._page: RecordedTables = (options or {}).get("page") or pages[self.np_random.integers(len(pages))]
        self.episode = TableEpisode(self._page.features)
        self._scale = np.ones(TABLE_MEASURED + len(FINDERS))
        if self._split == "train" and not options:
            self._scale[:TABLE_MEASURED] += _JITTER * self.np_random.standard_normal(TABLE_MEASURED)
        return self._observation(), {"action_mask": self.episode.mask()}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        verb, finder = TABLE_ACTIONS[action].split()
        if verb == "try":
            self.episode.attempts[finder] = self._page.attempts[finder]
            return self._observation(), -TRY_COST, False, False, {"action_mask": self.episode.mask()}
        score = f1(*self._page.counts.get(finder, (0, 0)), self._page.labelled)
        info = {"action_mask": self.episode.mask(), "success": score >= 0.85, "metrics": {"f1": score}}
        return self._observation(), score, True, False, info

    def baselines(self) -> dict[str, Callable[[Observation], int]]:
        def policy(name: str) -> Callable[[Observation], int]:
            return lambda observation: TABLE_ACTIONS.index(TABLE_RULES[name](self.episode))

        return {name: policy(name) for name in TABLE_RULES}

    def _observation(self) -> Observation:
        return np.asarray((self.episode.observation() * self._scale).clip(0, 1), np.float32)
