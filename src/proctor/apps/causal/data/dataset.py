"""An experimenter has a dataset of results, and a space of interventions that are allowed."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Setting: TypeAlias = Array
"""A setting has a value for each variable that is set, and NaN for the others."""

STEPS = 41


@dataclass(frozen=True, eq=False)
class Dataset:
    """Both arrays are [rows, variables]. The column `target` is to be lowered, and is never set."""

    values: Array
    was_set: Flags
    target: int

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
        return Dataset(self.values[chosen], self.was_set[chosen], self.target)

    def extended(self, other: "Dataset") -> "Dataset":
        values = np.vstack([self.values, other.values])
        return Dataset(values, np.vstack([self.was_set, other.was_set]), self.target)


@dataclass(frozen=True, eq=False)
class InterventionSpace:
    """An experiment sets up to `at_most` variables, each to one of its `choices`.

    Those are [variables, STEPS], rising, and NaN for a variable that cannot be set.
    """

    choices: Array
    at_most: int

    @classmethod
    def between(cls, low: Array, high: Array, at_most: int) -> "InterventionSpace":
        return cls(np.linspace(low, high, STEPS, axis=1), at_most)

    @property
    def low(self) -> Array:
        return self.choices[:, 0]

    @property
    def high(self) -> Array:
        return self.choices[:, -1]

    @cached_property
    def settable(self) -> NDArray[np.intp]:
        return np.flatnonzero(~np.isnan(self.low))

    def shares(self, settings: Setting) -> Array:
        """Return how far along its range each value lies, from 0 to 1."""
        return (settings - self.low) / np.where(self.high > self.low, self.high - self.low, 1)

    def nothing(self) -> Setting:
        return np.full(len(self.choices), np.nan)

    def random(self, rng: np.random.Generator) -> Setting:
        chosen = rng.permutation(self.settable)[: self.at_most]
        setting = self.nothing()
        setting[chosen] = self.choices[chosen, rng.integers(STEPS, size=len(chosen))]
        return setting

    def allows(self, setting: Setting) -> bool:
        chosen = ~np.isnan(setting)
        slack = 1e-9 * (self.high - self.low)
        inside = (self.low - slack <= setting) & (setting <= self.high + slack)
        return bool(inside[chosen].all() and chosen.sum() <= self.at_most)


def parent_f1(probabilities: Array, parents: Flags) -> float:
    """Return the F1 score of the variables that are more likely to be parents than not."""
    named = probabilities > 0.5
    total = named.sum() + parents.sum()
    return float(2 * (named & parents).sum() / total) if total else 1.0
