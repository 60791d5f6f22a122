"""A world with a goal in it, and the truth about any experiment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from proctor.apps.causal.acquisition.local_search import Moves, descend
from proctor.apps.causal.data.dataset import STEPS, Array, Flags, Scope, Setting
from proctor.apps.causal.scm.random_scm import Kind, Level, Style, random_world
from proctor.apps.causal.scm.sampling import varied_style
from proctor.apps.causal.scm.scm import World
from proctor.extend import generator

_SEARCH_ROWS = 64
_STARTS = 3
_LEAST_PRIZE = 0.3
"""In deviations of the target. Below it, regret as a share of the prize would be mostly noise."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Lower the target. It starts from `observations` rows, and `head_start` experiments already made."""

    world: World
    target: int
    scope: Scope
    observations: int = 100
    experiments: int = 20
    head_start: int = 0
    truth_rows: int = 512
    """The rows of noise over which a non-linear world's expectations are taken."""

    @cached_property
    def parents(self) -> Flags:
        return self.world.edges()[:, self.target]

    @cached_property
    def deviation(self) -> float:
        return float(self.world.observe(512, self.target, generator("truth")).values[:, self.target].std())

    def expected(self, settings: Setting) -> Array:
        """The true E[target | do(setting)] of each."""
        return self.world.expected(settings, self.target, self._noise)

    @cached_property
    def usual(self) -> float:
        return float(self.expected(self.scope.nothing()[None])[0])

    @cached_property
    def optimum(self) -> float:
        """By local search on the true model, from its best single variables and from the parents alone."""
        scope = self.scope
        nothing = self.scope.nothing()[None]
        ancestors = self.world.ancestors(self.target)
        moves = Moves.of(scope, ancestors, lambda variable: STEPS - 1 if self.world.linear else 4)

        def outcomes(settings: Setting) -> Array:
            rows = self._noise[:, : max(_SEARCH_ROWS, self.truth_rows // 8)]
            flat = self.world.expected(settings.reshape(-1, len(scope.choices)), self.target, rows)
            return flat.reshape(settings.shape[:2])

        if not len(moves.values):
            return self.usual
        singles = moves.after(nothing)
        found = singles[0, outcomes(singles)[0].argsort()[: 12 if self.world.linear else _STARTS]]
        if scope.at_most > 1:
            direct = descend(outcomes, nothing, moves.among(np.flatnonzero(self.parents)), scope.at_most)
            found = descend(outcomes, np.vstack([found, direct]), moves, scope.at_most)
        if not self.world.linear:
            near = Moves.of(scope, np.flatnonzero(~np.isnan(found).all(axis=0)), lambda variable: 1)
            found = descend(outcomes, found, near, scope.at_most)
        return min(self.usual, float(self.expected(found).min()))

    @property
    def worthwhile(self) -> bool:
        return self.usual - self.optimum > _LEAST_PRIZE * self.deviation

    def regret(self, expected: float) -> float:
        """0 at the optimum, and 1 for doing no better than leaving things alone."""
        return (expected - self.optimum) / (self.usual - self.optimum)

    @cached_property
    def _noise(self) -> Array:
        if self.world.linear:
            return np.zeros((len(self.world.nodes), 1))
        return self.world.noise(self.truth_rows, generator("truth"))


def problem_in(worlds: Callable[[], World], rng: np.random.Generator) -> Problem:
    """Any variable with a cause is the target, and any one or any three of the others can be set.

    In half the problems a variable's range is 1 to 3 of its own deviations each way. In the others all
    ranges are equally wide, which favours distant ancestors over parents.
    """
    at_most = int(rng.choice([1, 3]))
    while True:
        world = worlds()
        target = int(rng.choice(np.flatnonzero(world.edges().any(axis=0))))
        usual = world.observe(256, target, rng).values
        spread = usual.std(axis=0)
        reach = (
            spread * rng.uniform(1, 3, len(spread)) if rng.random() < 0.5 else 2 * np.quantile(spread, 0.25)
        )
        middle = np.where(np.arange(len(spread)) == target, np.nan, usual.mean(axis=0))
        problem = Problem(world, target, Scope.between(middle - reach, middle + reach, at_most))
        if problem.worthwhile:
            return problem


def random_problem(size: int, style: Style, rng: np.random.Generator, level: Level | None = None) -> Problem:
    return problem_in(partial(random_world, size, style, rng, level), rng)


def varied_problem(size: int, kind: Kind, rng: np.random.Generator) -> Problem:
    """As people's are: few rows or many, variables that cannot be set, and bounds far beyond the data."""
    while True:
        plain = random_problem(size, varied_style(kind, rng), rng)
        middle = (plain.scope.high + plain.scope.low) / 2
        reach = (plain.scope.high - plain.scope.low) / 2
        reach = reach * (10 ** rng.uniform(0, 0.8, size) if rng.random() < 0.4 else 1)
        middle = np.where(rng.random(size) < rng.uniform(0, 0.6), np.nan, middle)
        scope = Scope.between(middle - reach, middle + reach, int(rng.choice([1, 2, 3, 6])))
        problem = replace(plain, scope=scope, observations=int(np.exp(rng.uniform(2.5, 5.7))))
        if problem.worthwhile:
            return problem
