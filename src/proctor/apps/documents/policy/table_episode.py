"""Finding one page's tables is an episode too: try a finder, see what it gives, and keep it or go on."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from proctor.apps.documents.tables.features import GridFeatures, TableFeatures

FINDERS = ("ruled", "aligned", "both")
TABLE_ACTIONS = (*(f"{verb} {finder}" for verb in ("try", "keep") for finder in FINDERS), "keep none")
TABLE_MEASURED = len(GridFeatures._fields) + len(FINDERS) * len(TableFeatures._fields)
TRY_COST = 0.005


@dataclass
class TableEpisode:
    page: GridFeatures
    attempts: dict[str, TableFeatures] = field(default_factory=dict)

    def mask(self) -> NDArray[np.int8]:
        tried = [finder in self.attempts for finder in FINDERS]
        return np.array([*(not each for each in tried), *tried, any(tried)], np.int8)

    def observation(self) -> NDArray[np.float32]:
        found = (value for finder in FINDERS for value in self.attempts.get(finder, TableFeatures()))
        return np.array([*self.page, *found, *(finder in self.attempts for finder in FINDERS)], np.float32)


TablePolicy = Callable[[TableEpisode], str]


def _always(finder: str) -> TablePolicy:
    return lambda episode: f"{'keep' if finder in episode.attempts else 'try'} {finder}"


TABLE_RULES = {finder: _always(finder) for finder in FINDERS}
"""The baselines each use one finder on every page."""
