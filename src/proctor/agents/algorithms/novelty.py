"""A bonus for rarely seen observations, by counting their hashes (Tang et al., arXiv 1611.04717)."""

import numpy as np

from proctor.agents.envs.observation_encoder import Array

_BITS = 16
_CELLS = 2**14


class VisitCounts:
    """Counts visits to the cells that random hyperplanes cut the space of normalised observations into."""

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.planes = rng.standard_normal((width, _BITS)) / np.sqrt(width)
        self.offsets = rng.uniform(-2, 2, _BITS)
        self.codes = rng.integers(_CELLS, size=_BITS)
        self.counts = np.zeros(_CELLS, np.float32)

    def novelty(self, inputs: Array) -> Array:
        """Count these inputs, and return 1/√count for each, shifted and scaled to mean 0 and deviation 1.

        With a mean of 0, the bonus is no reason to end an episode or to draw it out.
        """
        cells = (inputs @ self.planes > self.offsets) @ self.codes % _CELLS
        self.counts += np.bincount(cells, minlength=_CELLS)
        bonus = self.counts[cells] ** -0.5
        centred: Array = (bonus - bonus.mean()) / (bonus.std() + 1e-8)
        return centred
