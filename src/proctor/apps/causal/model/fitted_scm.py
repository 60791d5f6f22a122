"""A fitted structural causal model predicts an intervention's outcome by propagating it down the graph."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from proctor.apps.causal.acquisition import bayesian_regression
from proctor.apps.causal.acquisition.bayesian_regression import KNOTS, Fit
from proctor.apps.causal.data.dataset import Array, Dataset, InterventionSpace, Setting

_WORTH_FITTING = 0.04
_WORTH_FITTING_UPSTREAM = 0.2
_FEWEST_ROWS = 4


class FittedSCM:
    """A regression for the target and each likely ancestor. `edges` are probabilities, [causes, effects]."""

    def __init__(self, dataset: Dataset, edges: Array, space: InterventionSpace) -> None:
        self.target = dataset.target
        chances, self.relevance = _ancestor_graph(edges, self.target)
        self.centre = dataset.values.mean(axis=0)
        self.unit = dataset.values.std(axis=0).clip(min=1e-150)
        values = (dataset.values - self.centre) / self.unit
        # Curves span the bounds and the bulk of the data. Past that they are level, and only lines go on.
        ends = np.quantile(values, [0.02, 0.98], axis=0)
        low, high = ((each - self.centre) / self.unit for each in (space.low, space.high))
        low = np.fmin(ends[0], low)
        high = np.fmax(ends[1], high)
        margin = 0.1 * (high - low) + 1e-6
        self.first = low - margin
        self.step = (high - low + 2 * margin) / (KNOTS - 1)
        places = ((values - self.first) / self.step).clip(0, KNOTS - 1)
        self.fits: dict[int, Fit] = {}
        graph = {
            node: np.flatnonzero(chances[:, node]).tolist()
            for node in np.flatnonzero(self.relevance).tolist()
        }
        for node in TopologicalSorter(graph).static_order():
            rows = ~dataset.was_set[:, node]
            if rows.sum() < _FEWEST_ROWS:
                rows[:] = True
                chances[:, node] = 0
            own = values[rows]
            self.fits[node] = bayesian_regression.fit(values[rows, node], own, places[rows], chances[:, node])
        self.nonlinear = np.zeros(dataset.size, bool)
        """This says of each variable whether the outcome may be non-linear in it."""
        for node, fit in reversed(self.fits.items()):
            for block in fit.blocks:
                self.nonlinear[list(block.parents)] |= self.nonlinear[node] or block.basis is not None

    def mean_model(self, count: int, rng: np.random.Generator) -> "Ensemble":
        """Return the mean mechanisms under `count` draws of noise. With one draw there is no noise."""
        members = {node: (np.tile(fit.mean(), (count, 1)), np.ones(count)) for node, fit in self.fits.items()}
        return self._ensemble(members, rng if count > 1 else None)

    def posterior_draws(self, count: int, rng: np.random.Generator, *, noisy: bool = False) -> "Ensemble":
        """Return `count` graphs and mechanisms that are drawn from the posterior."""
        members = {node: fit.draws(count, rng) for node, fit in self.fits.items()}
        return self._ensemble(members, rng if noisy else None)

    def _ensemble(
        self, members: Mapping[int, tuple[Array, Array]], rng: np.random.Generator | None
    ) -> "Ensemble":
        equations = []
        for node, (weights, noise) in members.items():
            fit = self.fits[node]
            level = weights[:, 0]
            if rng is not None:
                # Evenly spaced quantiles, centred, leave a linear model's mean exact.
                shares = (rng.permutation(len(noise)) + 0.5) / len(noise)
                residuals = np.sort(fit.residuals)[(shares * len(fit.residuals)).astype(np.intp)]
                level = level + noise * (residuals - residuals.mean())
            equations.append(_Equation(node, level[:, None].astype(np.float32), list(_terms(fit, weights))))
        return Ensemble(self, equations)


@dataclass(frozen=True)
class _Equation:
    node: int
    level: Array
    terms: list[tuple[tuple[int, ...], Array]]
    """Each has parents, and a factor on their product, [members, 1], or a curve, [members, KNOTS]."""


@dataclass(frozen=True)
class Ensemble:
    fitted: FittedSCM
    equations: list[_Equation]

    def outcomes(self, settings: Setting) -> Array:
        """Predict the target in its own unit. [members or 1, settings, variables] -> [members, settings]."""
        fitted = self.fitted
        nodes = list(self.fitted.fits)
        scores = (settings[..., nodes] - fitted.centre[nodes]) / fitted.unit[nodes]
        given = np.ascontiguousarray(scores.transpose(2, 0, 1), np.float32)
        left = np.isnan(given)
        untouched = np.asarray(left.all(axis=(1, 2)))
        values = dict[int, Array]()
        for place, equation in enumerate(self.equations):
            value = equation.level
            for parents, numbers in equation.terms:
                value = value + self._term(parents, numbers, values)
            values[equation.node] = value if untouched[place] else np.where(left[place], value, given[place])
        outcomes = values[fitted.target] * fitted.unit[fitted.target] + fitted.centre[fitted.target]
        return np.broadcast_to(outcomes, (len(outcomes), settings.shape[1]))

    def means(self, settings: Setting) -> Array:
        """Return the mean outcome over the members, for settings of any leading shape."""
        flat = settings.reshape(1, -1, settings.shape[-1])
        return np.asarray(self.outcomes(flat).mean(axis=0).reshape(settings.shape[:-1]))

    def _term(self, parents: tuple[int, ...], numbers: Array, values: Mapping[int, Array]) -> Array:
        first = values[parents[0]]
        if numbers.shape[1] == 1:
            return numbers * (first if len(parents) == 1 else first * values[parents[1]])
        origin = float(self.fitted.first[parents[0]])
        step = float(self.fitted.step[parents[0]])
        places = ((first - origin) / step).clip(0, KNOTS - 1.001)
        below = np.floor(places)
        flat = below.astype(np.intp) + KNOTS * np.arange(len(numbers))[:, None]
        lower = numbers.take(flat)
        return np.asarray(lower + (places - below) * (numbers.take(flat + 1) - lower))


def _terms(fit: Fit, weights: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
    first = 1
    for block in fit.blocks:
        own = weights[:, first : first + block.columns.shape[1]]
        yield block.parents, (own if block.basis is None else own @ block.basis.T).astype(np.float32)
        first += own.shape[1]


def _ancestor_graph(edges: Array, target: int) -> tuple[Array, Array]:
    """Return the edges worth fitting, and the probability of each variable's best path to the target.

    The graph grows back from the target, likeliest edge first, and closes no cycle. So of two directions that
    the data cannot tell apart, the one that could move the target is kept, at its own probability.
    """
    floors = np.where(np.arange(len(edges)) == target, _WORTH_FITTING, _WORTH_FITTING_UPSTREAM)
    waiting = np.where(edges > floors, edges, 0)
    kept = np.zeros_like(edges)
    reaches = np.eye(len(edges), dtype=bool)
    relevance = reaches[target].astype(float)
    while (open_ := waiting * reaches[:, target]).any():
        cause, effect = divmod(int(open_.argmax()), len(edges))
        if not reaches[effect, cause]:
            kept[cause, effect] = edges[cause, effect]
            reaches[reaches[:, cause]] |= reaches[effect]
            relevance[cause] = max(relevance[cause], edges[cause, effect] * relevance[effect])
        waiting[cause, effect] = 0
    return kept, relevance
