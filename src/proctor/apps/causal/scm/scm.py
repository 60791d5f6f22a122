"""A structural causal model (SCM) is the ground truth from which simulated tables are drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from proctor.apps.causal.data.dataset import Array, Dataset, Flags, Setting


@dataclass(frozen=True)
class Node:
    """A variable's value is `mechanism(*the parents' values, noise)`, for arrays that broadcast."""

    name: str
    parents: tuple[int, ...]
    mechanism: Callable[..., Array]
    noise: Callable[[np.random.Generator, int], Array]


@dataclass(frozen=True)
class SCM:
    """A structural causal model. If it is `linear`, so is every mechanism, with added noise of mean zero."""

    nodes: tuple[Node, ...]
    linear: bool = False
    categories: tuple[int, ...] = ()

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Return the variables with causes before their effects."""
        sorter = TopologicalSorter({index: node.parents for index, node in enumerate(self.nodes)})
        return tuple(sorter.static_order())

    def edges(self) -> Flags:
        """Return the adjacency matrix, [causes, effects]."""
        edges = np.zeros((len(self.nodes),) * 2, bool)
        for index, node in enumerate(self.nodes):
            edges[list(node.parents), index] = True
        return edges

    def ancestors(self, target: int) -> list[int]:
        """Return the target's ancestors in causal order."""
        found = {target}
        for index in reversed(self.order):
            found.update(self.nodes[index].parents if index in found else ())
        return [index for index in self.order if index in found - {target}]

    def noise(self, rows: int, rng: np.random.Generator) -> Array:
        """Draw the noise, [variables, rows]."""
        return np.array([node.noise(rng, rows) for node in self.nodes])

    def sample(self, settings: Setting, target: int, rng: np.random.Generator) -> Dataset:
        """Draw one row for each setting. A setting of nothing gives an observation."""
        values = self._run(self.order, settings.T, self.noise(len(settings), rng))
        columns = [values[index] for index in sorted(values)]
        return Dataset(np.column_stack(columns), ~np.isnan(settings), target, self.categories)

    def observe(self, rows: int, target: int, rng: np.random.Generator) -> Dataset:
        return self.sample(np.full((rows, len(self.nodes)), np.nan), target, rng)

    def expected(self, settings: Setting, target: int, noise: Array) -> Array:
        """Return E[target | do(setting)] for each setting, as the mean over the same rows of noise."""
        values = self._run([*self.ancestors(target), target], settings.T[:, :, None], noise[:, None])
        return np.broadcast_to(values[target].mean(axis=1), len(settings)).astype(float)

    def _run(self, order: Sequence[int], settings: Array, noise: Array) -> dict[int, Array]:
        values: dict[int, Array] = {}
        for index in order:
            node = self.nodes[index]
            left = np.isnan(settings[index])
            value = node.mechanism(*(values[parent] for parent in node.parents), noise[index])
            values[index] = value if left.all() else np.where(left, value, settings[index])
        return values
