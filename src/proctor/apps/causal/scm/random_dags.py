"""Random DAGs are drawn as matrices [causes, effects], with every edge from a lower index to a higher."""

from collections.abc import Callable, Mapping

import numpy as np

from proctor.apps.causal.data.dataset import Flags

_LARGEST_FAMILY = 12


def _random(size: int, count: int, rng: np.random.Generator) -> Flags:
    edges = np.zeros((size, size), bool)
    pairs = np.array(np.triu_indices(size, 1))
    edges[*pairs[:, rng.permutation(pairs.shape[1])[:count]]] = True
    return edges


def _scale_free(size: int, count: int, rng: np.random.Generator) -> Flags:
    """Each variable attaches to earlier ones in proportion to their degree, so hubs are common causes."""
    edges = np.zeros((size, size), bool)
    links = 1 + rng.multinomial(max(0, count - size + 1), np.full(size - 1, 1 / (size - 1)))
    for child in range(1, size):
        degrees = 1 + (edges | edges.T)[:child].sum(axis=1)
        chosen = rng.choice(child, min(child, links[child - 1]), replace=False, p=degrees / degrees.sum())
        edges[chosen, child] = True
    return edges


def _chain(size: int, count: int, rng: np.random.Generator) -> Flags:
    return np.eye(size, k=1, dtype=bool)


def _fork(size: int, count: int, rng: np.random.Generator) -> Flags:
    """Draw a tree that fans out from one cause."""
    edges = np.zeros((size, size), bool)
    first = 1
    for hub in range(size):
        children = int(rng.integers(2, _LARGEST_FAMILY + 1))
        edges[hub, first : first + children] = True
        first += children
    return edges


def _collider(size: int, count: int, rng: np.random.Generator) -> Flags:
    """Draw a tree that gathers into one effect."""
    return _fork(size, count, rng).T[::-1, ::-1]


def _process(size: int, count: int, rng: np.random.Generator) -> Flags:
    """Draw factors, readings that follow them, an outcome with most of the causes, and its effects."""
    edges = np.zeros((size, size), bool)
    outcome = size - 1 - min(int(rng.integers(4)), size // 3)
    factors = max(1, round(outcome * rng.uniform(0.5, 1)))
    for reading in range(factors, outcome):
        edges[rng.integers(reading, size=rng.integers(1, 3)), reading] = True
    edges[rng.permutation(outcome)[: rng.integers(1, 8)], outcome] = True
    edges[outcome, outcome + 1 :] = True
    for effect in range(outcome + 1, size):
        edges[rng.integers(effect), effect] |= rng.random() < 0.4
    return edges


GRAPHS: Mapping[str, Callable[[int, int, np.random.Generator], Flags]] = {
    "random": _random,
    "scale-free": _scale_free,
    "chain": _chain,
    "fork": _fork,
    "collider": _collider,
    "process": _process,
}
"""Each takes the numbers of variables and of edges, and a generator. Only two heed that of edges."""
