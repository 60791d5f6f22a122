"""A dataset holds an experimenter's results, and says which variables were set in each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Setting: TypeAlias = Array
"""A setting has a value for each variable that is set, and NaN for the others."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Both arrays are [rows, variables]. The column `target` is the outcome, and is never set."""

    values: Array
    was_set: Flags
    target: int
    categories: tuple[int, ...] = ()
    """These variables hold the codes of categories, which have no order."""

    @property
    def size(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def is_experiment(self) -> Flags:
        return np.asarray(self.was_set.any(axis=1))

    @cached_property
    def settings(self) -> Setting:
        """Return what each experiment set, as [experiments, variables]."""
        return np.where(self.was_set, self.values, np.nan)[self.is_experiment]

    def rows(self, chosen: NDArray[np.intp] | Flags) -> "Dataset":
        return replace(self, values=self.values[chosen], was_set=self.was_set[chosen])

    def extended(self, other: "Dataset") -> "Dataset":
        values = np.vstack([self.values, other.values])
        return replace(self, values=values, was_set=np.vstack([self.was_set, other.was_set]))


def parent_f1(probabilities: Array, parents: Flags) -> float:
    """Return the F1 score of the variables that are more likely to be parents than not."""
    named = probabilities > 0.5
    total = named.sum() + parents.sum()
    return float(2 * (named & parents).sum() / total) if total else 1.0
