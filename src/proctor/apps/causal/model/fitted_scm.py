"""A fitted structural causal model predicts an intervention's outcome by propagating it down the graph."""

from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
from scipy.special import ndtri, stdtrit

from proctor.apps.causal.data.dataset import Array, Dataset, Flags, Setting
from proctor.apps.causal.data.space import InterventionSpace
from proctor.apps.causal.model.mechanism import MEMBERS, Mechanism, Regression
from proctor.apps.causal.model.structure import Structure

DRAWS = 256
_PARTICLES = 32
_WAVES = 8
_SWEEPS = 12
_MEDIATOR_SWEEPS = 4
_WORTH_FITTING = 0.15
_MOST_MEDIATORS = 12
_FEWEST_ROWS = 4
_SURE = 0.9
_MOST_SURPRISE = 3.0
_FREEDOM = 6
_LEAST_DOUBT = 0.3
"""The model's errors have heavy tails, so its share of an interval is Student's, and at least this much."""


class FittedSCM:
    """The target and its likely mediators have mechanisms. Other variables vary as they did in the table."""

    def __init__(
        self, dataset: Dataset, space: InterventionSpace, structure: Structure, rng: np.random.Generator
    ) -> None:
        self.dataset = dataset
        self.space = space
        self.rng = rng
        self.mechanism = self._fit(dataset.target, structure.edges[:, dataset.target], _SWEEPS)
        self.unit = self.mechanism.regression.unit
        self.parents = np.zeros(dataset.size)
        """This is each variable's probability of being a direct cause, if nothing is confounded."""
        self.parents[self.mechanism.regression.causes] = self.mechanism.probabilities
        self.relevance = self.parents.copy()
        """This is the probability of each variable's likeliest path to the target."""
        self.parents *= structure.upstream
        self.mediators = self._fit_mediators(structure.edges)
        self._particles = self._draw_particles(_PARTICLES)
        self._few_particles = self._draw_particles(MEMBERS)
        self._frequencies = rng.standard_normal((_PARTICLES, dataset.size, _WAVES))
        self._phases = rng.uniform(0, 2 * np.pi, (_PARTICLES, dataset.size, _WAVES))
        self._normal = ndtri((rng.permutation(DRAWS // 2) + 0.5) / (DRAWS // 2)).reshape(MEMBERS, -1, 1)

    @cached_property
    def confirmed(self) -> Flags:
        """Flag the direct causes that experiments have shown, so that no confounder can explain them."""
        confirmed = np.zeros(self.dataset.size, bool)
        for column, variable in enumerate(self.mechanism.regression.causes):
            confirmed[variable] = self.parents[variable] > _SURE and self.mechanism.is_confirmed(column)
        return confirmed

    @cached_property
    def untested(self) -> Flags:
        """Flag the variables whose effect on the target, if they have one, rests on observations alone."""
        was_set = self.dataset.was_set
        indirect = (self.parents < 0.5) & (was_set.sum(axis=0) >= 2)
        return np.asarray(~self.confirmed & ~indirect & (was_set.mean(axis=0) <= 0.5))

    def quick_draws(self, settings: Setting) -> Array:
        """Return cheap draws of the expected outcome, [DRAWS / 2, settings], the same in every call.

        Each setting's draws follow its marginal distribution, which is enough to steer a search.
        """
        regression = self.mechanism.regression
        draws = []
        for member, process in enumerate(self.mechanism.members):
            values = self._propagate(settings, member, self._few_particles[member], doubt=True)
            mean, deviation = process.marginals(regression.inputs(values, ~np.isnan(settings)))
            draws.append(mean + deviation * self._normal[member])
        return np.asarray(regression.level + self.unit * np.vstack(draws))

    def draws(self, settings: Setting) -> Array:
        """Draw the settings' expected outcomes from their joint posterior, [DRAWS, settings].

        The draws of each member of the ensemble stand together.
        """
        regression = self.mechanism.regression
        paths = _PARTICLES if self.mediators else MEMBERS
        typical = np.quantile(self._particles, 0.5, axis=0, method="nearest")
        typical[list(self.mediators)] = 0
        parts = []
        for path in range(paths):
            values = self._propagate(settings, path, typical, doubt=True)
            process = self.mechanism.members[path * MEMBERS // paths]
            parts.append(
                process.draws(regression.inputs(values, ~np.isnan(settings)), DRAWS // paths, self.rng)
            )
        draws = regression.level + self.unit * np.vstack(parts)
        if np.isnan(settings[:, regression.causes]).any():
            # What is left unset varies from run to run, and the mean of a curve is not its value at the mean.
            draws += self._runs(settings).mean(axis=0) - draws.mean(axis=0)
        return draws

    def intervals(self, settings: Setting) -> Array:
        """Return the expected outcome, and the ends of a 95% interval of one run, as [3, settings]."""
        members = self.mechanism.members
        draws = self.draws(settings).reshape(MEMBERS, -1, len(settings))
        values = self._propagate(settings, 0, self._particles[0], doubt=False)
        points = self.mechanism.regression.inputs(values, ~np.isnan(settings))
        noise = np.array([[each.parameters.noise * self.unit**2] for each in members])
        surprise = np.array([each.surprise(points) for each in members]).clip(max=_MOST_SURPRISE)
        variances = surprise * (draws.var(axis=1) + noise)
        if np.isnan(settings[:, self.mechanism.regression.causes]).any():
            variances += (
                self._runs(settings).reshape(-1, MEMBERS, len(settings)).var(axis=0, ddof=1).mean(axis=0)
            )
        shares = (np.arange(DRAWS)[:, None, None] + 0.5) / DRAWS
        heavy = stdtrit(min(len(self.dataset.values) - 1, _FREEDOM), shares)
        doubt = (surprise * draws.var(axis=1) / variances).clip(min=_LEAST_DOUBT)
        runs = draws.mean(axis=1) + (doubt * heavy + (1 - doubt) * ndtri(shares)) * np.sqrt(variances)
        return np.vstack([draws.mean(axis=(0, 1)), np.quantile(runs, [0.025, 0.975], axis=(0, 1))])

    def _runs(self, settings: Setting) -> Array:
        """Return the mean outcome under each draw of what is left unset, [particles, settings]."""
        regression = self.mechanism.regression
        runs = []
        for path, particle in enumerate(self._particles):
            values = self._propagate(settings, path, particle, doubt=False)
            process = self.mechanism.members[path % MEMBERS]
            runs.append(process.mean(regression.inputs(values, ~np.isnan(settings))))
        return regression.level + self.unit * np.array(runs)

    def _propagate(self, settings: Setting, path: int, particle: Array, *, doubt: bool) -> Array:
        """Fill in what the settings leave unset. `particle` has the mediators' noise and the others' values.

        With `doubt`, a mediator's mechanism is moved by its posterior deviation times a smooth random field.
        """
        # The first row sets nothing, and stands for every row in which nothing upstream of a mediator is set.
        settings = np.vstack([self.space.nothing(), settings])
        was_set = ~np.isnan(settings)
        values = np.where(was_set, settings, particle)
        moved = was_set.copy()
        for node, mechanism in self.mediators.items():
            regression = mechanism.regression
            process = mechanism.members[path % MEMBERS]
            rows = ~was_set[:, node] & moved[:, regression.causes].any(axis=1)
            moved[:, node] |= rows
            rows[0] = True
            points = regression.inputs(values[rows], was_set[rows])
            if doubt:
                mean, deviation = process.marginals(points)
                scaled = points.shares * process.parameters.active / process.parameters.lengths.clip(max=0.5)
                angles = scaled @ self._frequencies[path, regression.causes] + self._phases[path, node]
                mean = mean + deviation * np.cos(angles).sum(axis=1) * (2 / _WAVES) ** 0.5
            else:
                mean = process.mean(points)
            own = regression.level + regression.unit * mean + particle[node]
            values[~was_set[:, node], node] = own[0]
            values[rows, node] = own
        return values[1:]

    def _fit(self, node: int, chances: Array, sweeps: int) -> Mechanism:
        causes = np.flatnonzero(chances != 0)
        return Mechanism(
            Regression(self.dataset, self.space, node, causes), chances[causes], sweeps, self.rng
        )

    def _fit_mediators(self, edges: Array) -> dict[int, Mechanism]:
        """Fit the variables between those that can be set and the target, and return them in causal order.

        The graph grows back from the target, likeliest path first, and closes no cycle.
        """
        size = self.dataset.size
        movable = ~np.isnan(self.space.low)
        for _ in range(size):
            movable |= (edges[movable] != 0).any(axis=0)
        waiting = (~self.dataset.was_set).sum(axis=0) >= _FEWEST_ROWS
        waiting[[self.dataset.target, *self.space.required]] = False
        reaches = np.eye(size, dtype=bool)
        fitted: dict[int, Mechanism] = {}
        while len(fitted) < _MOST_MEDIATORS and (self.relevance * waiting).max() > _WORTH_FITTING:
            node = int((self.relevance * waiting).argmax())
            waiting[node] = False
            chances = np.where(reaches[node], 0, np.minimum(edges[:, node], 1 - 1e-4))
            if (chances[movable] != 0).any():
                fitted[node] = mechanism = self._fit(node, chances, _MEDIATOR_SWEEPS)
                causes = mechanism.regression.causes
                reaches[reaches[:, causes].any(axis=1)] |= reaches[node]
                paths = mechanism.probabilities * self.relevance[node]
                self.relevance[causes] = np.maximum(self.relevance[causes], paths)
        order = TopologicalSorter({node: each.regression.causes.tolist() for node, each in fitted.items()})
        return {node: fitted[node] for node in order.static_order() if node in fitted}

    def _draw_particles(self, count: int) -> Array:
        """Return evenly spaced quantiles of each variable, or of its noise if it is a mediator, shuffled."""
        dataset = self.dataset
        particles = np.empty((count, dataset.size))
        for variable, column in enumerate(dataset.values.T):
            shares = (self.rng.permutation(count) + 0.5) / count
            if mechanism := self.mediators.get(variable):
                particles[:, variable] = ndtri(shares) * mechanism.noise**0.5 * mechanism.regression.unit
                continue
            usual = column if dataset.was_set[:, variable].all() else column[~dataset.was_set[:, variable]]
            own = np.quantile(usual, shares, method="nearest")
            particles[:, variable] = (
                own if variable in dataset.categories else own - own.mean() + usual.mean()
            )
        return particles
