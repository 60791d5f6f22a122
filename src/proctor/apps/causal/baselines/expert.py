"""PARENT_SCALE as a teacher: with far more data than its pupil, and another try where it goes wrong."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from proctor.apps.causal.baselines.parent_posterior import ParentSets
from proctor.apps.causal.data.dataset import Array, Records, parent_f1
from proctor.apps.causal.scm.sampling import standard_table
from proctor.apps.causal.scm.scm import World
from proctor.extend import Settings

_FEWEST_ROWS = 100
_EXPERIMENTS = 0.15


@dataclass(frozen=True)
class Study:
    """What the expert found. `accuracy` is its parent F1."""

    observed: Records
    sets: ParentSets
    accuracy: float
    attempts: int

    @property
    def parents(self) -> Array:
        return self.sets.marginals()


class Expert(Settings):
    """For d variables it observes `rows` · d^`growth` rows, and makes 15% as many random experiments."""

    rows: PositiveFloat = 1.2
    growth: float = Field(default=2.5, ge=0, le=4)
    accuracy: float = Field(default=0.7, ge=0, le=1)
    """The parent F1 below which a study has failed."""
    attempts: PositiveInt = 3

    def budget(self, size: int) -> int:
        return max(_FEWEST_ROWS, round(self.rows * size**self.growth))

    def study(self, world: World, target: int, rng: np.random.Generator) -> Study:
        """The first attempt that is accurate enough, or else the last. Each has fresh data."""
        rows = self.budget(len(world.nodes))
        for attempt in range(1, self.attempts + 1):
            records = standard_table(world, target, rows, round(_EXPERIMENTS * rows), rng)
            observed = records.rows(~records.is_experiment)
            scores = (records.values - observed.values.mean(axis=0)) / observed.values.std(axis=0)
            sets = ParentSets(scores[:rows], target, rng, linear=world.linear)
            for row in scores[rows:]:
                sets.update(row)
            study = Study(observed, sets, parent_f1(sets.marginals(), world.edges()[:, target]), attempt)
            if study.accuracy >= self.accuracy:
                break
        return study
