"""Features on which a linear regression fits a non-linear function: the Nyström map of a Gaussian kernel.

Landmarks are chosen as examples come, and are orthogonalised one at a time, so that a new landmark adds a
feature and changes none of the earlier ones.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from proctor.live.learners.ridge import Array
from proctor.live.values.features import Features

_SAMPLE = 24
"""This many examples set the scales, before the first landmark."""
_MAX_INPUTS = 4096
_WIDTHS = (1.0, 0.12)
_SHARES = (0.7, 0.3)
_NOVELTY = 0.05
_AMPLITUDE = 2.5
_LINEAR_SHARE = 0.2


class KernelFeatures:
    """Adds a number for each landmark to an example's own features. Text stays linear."""

    def __init__(self) -> None:
        self.inputs: dict[str, int] = {}
        self.points = np.zeros((0, 0))
        """The first examples until the scales are set, and then the scaled landmarks."""
        self.scales = np.zeros(0)
        self.whitening = np.zeros((0, 0))
        """The inverse of the Cholesky factor of the landmarks' kernel matrix."""

    def of(self, features: Features) -> Features:
        """Return the features with the kernel's among them."""
        mapped = self._mapped(self._point(features) * self.scales) if len(self.whitening) else np.zeros(0)
        names = (*features.names, *(f"#landmark {at}" for at in range(len(mapped))))
        numbers = np.concatenate([_LINEAR_SHARE * features.numbers, _AMPLITUDE * mapped])
        return replace(features, names=names, numbers=numbers)

    def observe(self, features: Features, most: int) -> None:
        """Make an example a landmark if it is unlike the others, and there are fewer than `most`."""
        if not len(self.scales):
            self._sample(features, most)
        elif len(self.whitening) < most:
            self._add(self._point(features) * self.scales)

    def state(self) -> tuple[list[str], dict[str, Array]]:
        return list(self.inputs), {"points": self.points, "scales": self.scales, "whitening": self.whitening}

    def restore(self, inputs: list[str], arrays: dict[str, Any]) -> None:
        self.inputs = {name: at for at, name in enumerate(inputs)}
        self.points = arrays["points"]
        self.scales = arrays["scales"]
        self.whitening = arrays["whitening"]

    def _sample(self, features: Features, most: int) -> None:
        for name in (*features.names, *(f"={each}" for each in features.categories)):
            if len(self.inputs) < _MAX_INPUTS:
                self.inputs.setdefault(name, len(self.inputs))
        earlier = np.pad(self.points, ((0, 0), (0, len(self.inputs) - self.points.shape[1])))
        self.points = np.vstack([earlier[1 - _SAMPLE :], self._point(features)])
        variances = self.points.var(axis=0).round(12)
        if len(self.points) == _SAMPLE and variances.any():
            self.scales = _scales(list(self.inputs), variances)
            sample = self.points * self.scales
            self.points = self.points[:0]
            for point in sample[:most]:
                self._add(point)

    def _add(self, point: Array) -> None:
        mapped = self._mapped(point)
        if (novelty := 1 - mapped @ mapped) > _NOVELTY:
            row = np.append(-mapped @ self.whitening, 1) / novelty**0.5
            self.whitening = np.vstack([np.pad(self.whitening, ((0, 0), (0, 1))), row])
            self.points = np.vstack([self.points, point])

    def _mapped(self, point: Array) -> Array:
        distances = ((self.points - point) ** 2).sum(axis=1)
        kernel = sum(
            share * np.exp(-distances / width) for share, width in zip(_SHARES, _WIDTHS, strict=True)
        )
        return np.asarray(self.whitening @ kernel)

    def _point(self, features: Features) -> Array:
        point = np.zeros(len(self.inputs) + 1)
        point[[self.inputs.get(name, -1) for name in features.names]] = features.numbers
        point[[self.inputs.get(f"={name}", -1) for name in features.categories]] = 1
        return point[:-1]


def _scales(names: list[str], variances: Array) -> Array:
    """Return factors under which two examples are a squared distance of 1 apart on average.

    The elements of a long list, such as pixels, share a scale, and so do the values of a category.
    """
    fields = [re.sub(r"(?<=.)=.*|(^|\.)\d+$", "", name) for name in names]
    _, field_of, sizes = np.unique(fields, return_inverse=True, return_counts=True)
    totals = np.bincount(field_of, variances)[field_of]
    is_category = np.array([name.startswith("=") for name in names])
    spreads = np.where(is_category, 1, np.where(sizes[field_of] > 16, totals / sizes[field_of], variances))
    squares = 1 / np.where(spreads > 0, spreads, np.inf)
    return np.asarray(np.sqrt(squares / (2 * squares @ variances)))
