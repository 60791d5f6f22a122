"""The expert is PARENT_SCALE with far more data than the learner, and further attempts if it fails."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from proctor.apps.causal.baselines.parent_posterior import ParentSets
from proctor.apps.causal.data.dataset import Array, Dataset, parent_f1
from proctor.apps.causal.scm.sampling import standard_table
from proctor.apps.causal.scm.scm import SCM
from proctor.extend import Settings

_FEWEST_ROWS = 100
_EXPERIMENTS = 0.15


@dataclass(frozen=True)
class ExpertResult:
    """The expert's posterior over parent sets, with its data. `accuracy` is its parent F1."""

    observed: Dataset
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
    """An attempt has failed if its parent F1 is below this."""
    attempts: PositiveInt = 3

    def budget(self, size: int) -> int:
        return max(_FEWEST_ROWS, round(self.rows * size**self.growth))

    def find_parents(self, scm: SCM, target: int, rng: np.random.Generator) -> ExpertResult:
        """Return the first attempt that is accurate enough, or else the last. Each has fresh data."""
        rows = self.budget(len(scm.nodes))
        for attempt in range(1, self.attempts + 1):
            dataset = standard_table(scm, target, rows, round(_EXPERIMENTS * rows), rng)
            observed = dataset.rows(~dataset.is_experiment)
            scores = (dataset.values - observed.values.mean(axis=0)) / observed.values.std(axis=0)
            sets = ParentSets(scores[:rows], target, rng, linear=scm.linear)
            for row in scores[rows:]:
                sets.update(row)
            accuracy = parent_f1(sets.marginals(), scm.edges()[:, target])
            result = ExpertResult(observed, sets, accuracy, attempt)
            if result.accuracy >= self.accuracy:
                break
        return result
