"""Features on which a linear regression fits a non-linear function: the Nyström map of a Gaussian kernel.

Landmarks are chosen as examples come, and are orthogonalised one at a time, so that a new landmark adds a
feature and changes none of the earlier ones. The kernel is centred on the first examples. Otherwise one
failure would count against an action everywhere, and the contexts that suit it would be found late.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from proctor.live.learners.ridge import Array
from proctor.live.values.features import Features

SAMPLE = 24
"""This many examples set the scales, before the first landmark."""
_MAX_INPUTS = 4096
_WIDTHS = (1.0, 0.12)
_SHARES = (0.92, 0.08)
_NOVELTY = 0.1
_AMPLITUDE = 2.5
_LINEAR_SHARE = 0.05
_CONSTANT = 0.1
_ARRAYS = ("points", "scales", "centre", "overlaps", "whitening")


class KernelFeatures:
    """Adds a number for each landmark to an example's own features. Text stays linear."""

    def __init__(self) -> None:
        self.inputs: dict[str, int] = {}
        self.points = np.zeros((0, 0))
        """The first examples until the scales are set, and then the scaled landmarks."""
        self.scales = np.zeros(0)
        self.centre = np.zeros((0, 0))
        """The first examples, scaled."""
        self.overlaps = np.zeros(0)
        """The mean kernel of the centre with itself, and then with each landmark."""
        self.whitening = np.zeros((0, 0))
        """The inverse of the Cholesky factor of the landmarks' kernel matrix."""

    @property
    def is_ready(self) -> bool:
        return bool(len(self.scales))

    def of(self, features: Features) -> Features:
        """Return the features with the kernel's among them."""
        mapped = self._mapped(self._point(features) * self.scales) if len(self.whitening) else np.zeros(0)
        names = (*features.names, *(f"#landmark {at}" for at in range(len(mapped))))
        numbers = np.concatenate([_LINEAR_SHARE * features.numbers, _AMPLITUDE * mapped])
        return replace(features, names=names, numbers=numbers, constant=_CONSTANT)

    def observe(self, features: Features, most: int) -> None:
        """Make an example a landmark if it is unlike the others, and there are fewer than `most`."""
        if not self.is_ready:
            self._sample(features, most)
        elif len(self.whitening) < most:
            self._add(self._point(features) * self.scales)

    def state(self) -> tuple[list[str], dict[str, Array]]:
        return list(self.inputs), {name: getattr(self, name) for name in _ARRAYS}

    def restore(self, inputs: list[str], arrays: dict[str, Any]) -> None:
        self.inputs = {name: at for at, name in enumerate(inputs)}
        vars(self).update({name: arrays[name] for name in _ARRAYS})

    def _sample(self, features: Features, most: int) -> None:
        for name in (*features.names, *(f"={each}" for each in features.categories)):
            if len(self.inputs) < _MAX_INPUTS:
                self.inputs.setdefault(name, len(self.inputs))
        earlier = np.pad(self.points, ((0, 0), (0, len(self.inputs) - self.points.shape[1])))
        self.points = np.vstack([earlier[1 - SAMPLE :], self._point(features)])
        variances = self.points.var(axis=0).round(12)
        if len(self.points) == SAMPLE and variances.any():
            self.scales = _scales(list(self.inputs), variances)
            self.centre = self.points * self.scales
            self.overlaps = np.array([np.mean([_kernel(self.centre, each) for each in self.centre])])
            self.points = self.points[:0]
            for point in self.centre[:most]:
                self._add(point)

    def _add(self, point: Array) -> None:
        mapped = self._mapped(point)
        if (novelty := 1 - mapped @ mapped) > _NOVELTY:
            row = np.append(-mapped @ self.whitening, 1) / novelty**0.5
            self.whitening = np.vstack([np.pad(self.whitening, ((0, 0), (0, 1))), row])
            self.points = np.vstack([self.points, point])
            self.overlaps = np.append(self.overlaps, _kernel(self.centre, point).mean())

    def _mapped(self, point: Array) -> Array:
        own = _kernel(self.centre, point).mean()
        common = self.overlaps[0]
        centred = _kernel(self.points, point) - own - self.overlaps[1:] + common
        lengths = np.sqrt((1 - 2 * own + common) * (1 - 2 * self.overlaps[1:] + common))
        return np.asarray(self.whitening @ (centred / lengths))

    def _point(self, features: Features) -> Array:
        point = np.zeros(len(self.inputs) + 1)
        point[[self.inputs.get(name, -1) for name in features.names]] = features.numbers
        point[[self.inputs.get(f"={name}", -1) for name in features.categories]] = 1
        return point[:-1]


def _kernel(points: Array, point: Array) -> Array:
    distances = ((points - point) ** 2).sum(axis=1)
    return np.asarray(np.exp(-distances[:, None] / _WIDTHS) @ _SHARES)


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
