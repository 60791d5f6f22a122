"""Order MCMC estimates a posterior over graphs by sampling orders of the variables. It needs no training.

Given an order, each variable takes the earlier ones that stepwise regression picks by extended BIC, on the
rows in which it was not set. A Gibbs step lifts one variable out of the order and draws it a new place.
"""

import numpy as np
from numpy.typing import NDArray

from proctor.apps.causal.data.dataset import Array, Dataset, Flags

_CHAINS = 3
_SWEEPS = 6
_LATER_SWEEPS = 1
_RIDGE = 1e-7


class DagScore:
    """Chains go on from where the last table left them, so a table that has grown by a row costs little."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.orders: list[NDArray[np.intp]] = []

    def edges(self, dataset: Dataset, known: Array | None = None) -> Array:
        """Return probabilities, [causes, effects]. `known` is 1 or 0 for a sure edge, and else NaN."""
        size = dataset.size
        sweeps = max(1, 30 // size) * (_LATER_SWEEPS if self.orders else _SWEEPS)
        scores = _Scores(dataset, np.full((size, size), np.nan) if known is None else known)
        self.orders = self.orders or [self.rng.permutation(size) for _ in range(_CHAINS)]
        totals = []
        graphs = []
        for chain, order in enumerate(self.orders):
            for sweep in range(sweeps):
                for lifted in self.rng.permutation(size):
                    order, total, graph = self._move(scores, order, lifted)
                    if sweep >= sweeps // 2:
                        totals.append(total)
                        graphs.append(graph)
            self.orders[chain] = order
        # A chain that is stuck far below the others has not found the posterior.
        by_chain = np.array(totals).reshape(_CHAINS, -1).mean(axis=1)
        weights = np.exp((by_chain - by_chain.max()) / 3).repeat(len(totals) // _CHAINS)
        return np.asarray(np.average(graphs, axis=0, weights=weights).T)

    def _move(
        self, scores: "_Scores", order: NDArray[np.intp], lifted: int
    ) -> tuple[NDArray[np.intp], float, Flags]:
        rest = order[order != lifted]
        size = len(order)
        prefixes = np.zeros((size, size), bool)
        prefixes[:, rest] = np.tri(size, size - 1, -1, bool)
        allowed = np.vstack([prefixes, prefixes[:-1], prefixes[:-1] | (np.arange(size) == lifted)])
        found, parents = scores.best(np.concatenate([np.full(size, lifted), rest, rest]), allowed)
        own, before, after = np.split(found, [size, 2 * size - 1])
        totals = own + np.append(0, np.cumsum(before - after)) + after.sum()
        place = int((totals + self.rng.gumbel(size=size)).argmax())
        graph = np.empty((size, size), bool)
        others = np.arange(size - 1)
        graph[lifted] = parents[place]
        graph[rest] = parents[size + others + (size - 1) * (others >= place)]
        return np.insert(rest, place, lifted), float(totals[place]), graph


class _Scores:
    def __init__(self, dataset: Dataset, known: Array) -> None:
        values = dataset.values / dataset.values.std(axis=0).clip(min=1e-150)
        free = ~dataset.was_set.T
        size = dataset.size
        self.counts = free.sum(axis=1)
        by_node = [np.cov(values[rows].T, bias=True) if rows.sum() > 1 else np.eye(size) for rows in free]
        self.covariances = _RIDGE * np.eye(size) + np.array(by_node)
        self.penalties = np.log(self.counts.clip(min=2)) / 2 + np.log(size)
        self.forbidden = known.T == 0
        self.required = known.T == 1
        self.seen: dict[tuple[int, bytes], tuple[float, Flags]] = {}

    def best(self, nodes: NDArray[np.intp], allowed: Flags) -> tuple[Array, Flags]:
        """Return each node's score and its best parents among those that it is allowed."""
        keys = [(int(node), row.tobytes()) for node, row in zip(nodes, allowed, strict=True)]
        if new := [index for index, key in enumerate(keys) if key not in self.seen]:
            found = zip(*self._stepwise(nodes[new], allowed[new] & ~self.forbidden[nodes[new]]), strict=True)
            self.seen.update(zip([keys[index] for index in new], found, strict=True))
        return np.array([self.seen[key][0] for key in keys]), np.array([self.seen[key][1] for key in keys])

    def _stepwise(self, nodes: NDArray[np.intp], allowed: Flags) -> tuple[Array, Flags]:
        """Add or drop the best parent until none helps, by Goodnight's sweep, for all the nodes at once."""
        swept = self.covariances[nodes]
        counts = self.counts[nodes]
        required = self.required[nodes]
        chosen = np.zeros_like(allowed)
        live = np.arange(len(nodes))
        penalties = np.where(required, -1e6, self.penalties[nodes, None])
        for _ in range(3 * allowed.shape[1]):
            own = chosen[live]
            node = nodes[live]
            diagonal = swept.diagonal(axis1=1, axis2=2)[live]
            change = swept[live, node] ** 2 / diagonal / swept[live, node, node][:, None]
            gains = -counts[live, None] / 2 * np.log(np.maximum(1 - change, 1e-12))
            room = own | (own.sum(axis=1) + 3 < counts[live])[:, None]
            gains = np.where(allowed[live] & room, gains + np.where(own, 1, -1) * penalties[live], -1)
            going = gains.max(axis=1) > 1e-9
            if not len(live := live[going]):
                break
            pivots = gains.argmax(axis=1)[going]
            row = swept[live, pivots]
            pivot = swept[live, pivots, pivots][:, None]
            swept[live] -= row[:, :, None] * (row / pivot)[:, None]
            swept[live, pivots] = swept[live, :, pivots] = row / np.abs(pivot)
            swept[live, pivots, pivots] = -1 / pivot[:, 0]
            chosen[live, pivots] ^= True
        noise = swept[np.arange(len(nodes)), nodes, nodes].clip(min=1e-12)
        missed = (required & ~chosen).sum(axis=1)
        return -counts / 2 * np.log(noise) - chosen.sum(axis=1) * self.penalties[nodes] - 1e6 * missed, chosen
