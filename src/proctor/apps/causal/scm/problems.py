"""A problem is an SCM, a target and the allowed interventions. It knows each experiment's true outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from proctor.apps.causal.acquisition.local_search import Moves, local_search
from proctor.apps.causal.data.dataset import Array, Flags, Setting
from proctor.apps.causal.data.space import STEPS, InterventionSpace
from proctor.apps.causal.scm.random_scm import Kind, Level, Style, random_scm
from proctor.apps.causal.scm.sampling import varied_style
from proctor.apps.causal.scm.scm import SCM
from proctor.extend import generator

_SEARCH_ROWS = 64
_STARTS = 3
_LEAST_GAIN = 0.3
"""This is in deviations of the target. With less to gain, relative regret would be mostly noise."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The goal is to lower the target, from `observations` rows and `head_start` earlier experiments."""

    scm: SCM
    target: int
    space: InterventionSpace
    observations: int = 100
    experiments: int = 20
    head_start: int = 0
    truth_rows: int = 512
    """A non-linear SCM's expectations are taken over this many rows of noise."""
    first_design: int = 0
    """This many random experiments come before all others."""
    scale: tuple[float, float] | None = None
    """If they are known, these are the usual outcome and the optimum."""

    @cached_property
    def parents(self) -> Flags:
        return self.scm.edges()[:, self.target]

    @cached_property
    def deviation(self) -> float:
        return float(self.scm.observe(512, self.target, generator("truth")).values[:, self.target].std())

    def expected(self, settings: Setting) -> Array:
        """Return the true E[target | do(setting)] of each setting."""
        return self.scm.expected(settings, self.target, self._noise)

    @cached_property
    def usual(self) -> float:
        return self.scale[0] if self.scale else float(self.expected(self.space.nothing()[None])[0])

    @cached_property
    def optimum(self) -> float:
        """Search the true model for its lowest outcome, from its best variables and from the parents."""
        if self.scale:
            return self.scale[1]
        space = self.space
        nothing = self.space.nothing()[None]
        ancestors = self.scm.ancestors(self.target)
        moves = Moves.of(space, ancestors, lambda variable: STEPS - 1 if self.scm.linear else 4)

        def outcomes(settings: Setting) -> Array:
            rows = self._noise[:, : max(_SEARCH_ROWS, self.truth_rows // 8)]
            flat = self.scm.expected(settings.reshape(-1, len(space.choices)), self.target, rows)
            return flat.reshape(settings.shape[:2])

        if not len(moves.values):
            return self.usual
        singles = moves.after(nothing)
        found = singles[0, outcomes(singles)[0].argsort()[: 12 if self.scm.linear else _STARTS]]
        if space.at_most > 1:
            direct = local_search(outcomes, nothing, moves.among(np.flatnonzero(self.parents)), space.at_most)
            found = local_search(outcomes, np.vstack([found, direct]), moves, space.at_most)
        if not self.scm.linear:
            near = Moves.of(space, np.flatnonzero(~np.isnan(found).all(axis=0)), lambda variable: 1)
            found = local_search(outcomes, found, near, space.at_most)
        return min(self.usual, float(self.expected(found).min()))

    @property
    def worthwhile(self) -> bool:
        return self.usual - self.optimum > _LEAST_GAIN * self.deviation

    def regret(self, expected: float) -> float:
        """Return 0 at the optimum, and 1 for doing no better than setting nothing."""
        return (expected - self.optimum) / (self.usual - self.optimum)

    @cached_property
    def _noise(self) -> Array:
        if self.scm.linear:
            return np.zeros((len(self.scm.nodes), 1))
        return self.scm.noise(self.truth_rows, generator("truth"))


def problem_in(scms: Callable[[], SCM], rng: np.random.Generator) -> Problem:
    """Draw a problem whose target has a cause, and in which any one or any three others can be set.

    In half the problems a variable's range is 1 to 3 of its own deviations each way. In the others all ranges
    are equally wide, which favours distant ancestors over parents.
    """
    at_most = int(rng.choice([1, 3]))
    while True:
        scm = scms()
        target = int(rng.choice(np.flatnonzero(scm.edges().any(axis=0))))
        usual = scm.observe(256, target, rng).values
        spread = usual.std(axis=0)
        own_ranges = rng.random() < 0.5
        reach = spread * rng.uniform(1, 3, len(spread)) if own_ranges else 2 * np.quantile(spread, 0.25)
        middle = np.where(np.arange(len(spread)) == target, np.nan, usual.mean(axis=0))
        problem = Problem(scm, target, InterventionSpace(middle - reach, middle + reach, at_most))
        if problem.worthwhile:
            return problem


def random_problem(size: int, style: Style, rng: np.random.Generator, level: Level | None = None) -> Problem:
    return problem_in(partial(random_scm, size, style, rng, level), rng)


def varied_problem(size: int, kind: Kind, rng: np.random.Generator) -> Problem:
    """Draw a problem like a user's, with few or many rows, fixed variables and bounds beyond the data."""
    while True:
        plain = random_problem(size, varied_style(kind, rng), rng)
        middle = (plain.space.high + plain.space.low) / 2
        reach = (plain.space.high - plain.space.low) / 2
        reach = reach * (10 ** rng.uniform(0, 0.8, size) if rng.random() < 0.4 else 1)
        middle = np.where(rng.random(size) < rng.uniform(0, 0.6), np.nan, middle)
        space = InterventionSpace(middle - reach, middle + reach, int(rng.choice([1, 2, 3, 6])))
        problem = replace(plain, space=space, observations=int(np.exp(rng.uniform(2.5, 5.7))))
        if problem.worthwhile:
            return problem
