"""The laboratory problems of the benchmark. None is used in training or in choosing the model's priors.

Every outcome is called `y`, and is to be raised.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[np.float64]
MEASURED = {
    "suzuki": ("suzuki.csv.gz", 1, 10),
    "aryl_amination": ("aryl_amination.csv.gz", 1, 10),
    "crossed_barrel": ("crossed_barrel.csv", 1, 6),
    "silver_nanoparticles": ("silver_nanoparticles.csv", -1, 6),
    "p3ht": ("p3ht.csv", 1, 6),
}
"""Each measured set has its file, the sign that makes more better, and its number of batches of five."""


@dataclass(frozen=True)
class Function:
    """A function of knobs from 0 to 1. A campaign starts from 8 random runs, or else from observations."""

    knobs: int
    truth: Callable[[Array], Array]
    optimum: float
    noise: float = 0.0
    observations: int = 0
    usual: float = 0.5
    batches: int = 6
    mediators: Callable[[Array], Array] | None = None

    @property
    def names(self) -> list[str]:
        return [f"x{each}" for each in range(self.knobs)]

    def start(self, rng: np.random.Generator) -> pd.DataFrame:
        if not self.observations:
            return self.run(rng.random((8, self.knobs)), rng)
        usual = rng.normal(self.usual, 0.1, (self.observations, self.knobs)).clip(0, 1)
        return self.run(usual, rng).assign(intervened="")

    def run(self, points: Array, rng: np.random.Generator) -> pd.DataFrame:
        rows = pd.DataFrame(points, columns=self.names)
        rows["y"] = self.truth(points) + self.noise * rng.normal(size=len(points))
        for number, values in enumerate(self.mediators(points).T if self.mediators else ()):
            rows[f"m{number}"] = values + 0.02 * rng.normal(size=len(points))
        return rows.assign(intervened="+".join(self.names))


@dataclass(frozen=True)
class LookUp:
    """A table of measured results with repeats averaged, played from an empty table."""

    candidates: pd.DataFrame
    results: Array = field(repr=False)
    batches: int


@cache
def measured(name: str, data: Path) -> LookUp:
    file, sign, batches = MEASURED[name]
    frame = pd.read_csv(data / "labs" / file).drop(columns="entry", errors="ignore")
    means = frame.groupby(list(frame.columns[:-1]), as_index=False).mean()
    return LookUp(means.iloc[:, :-1], sign * means.iloc[:, -1].to_numpy(), batches)


def _branin(points: Array) -> Array:
    first = 15 * points[:, 0] - 5
    second = 15 * points[:, 1]
    valley = second - 5.1 * first**2 / (4 * np.pi**2) + 5 * first / np.pi - 6
    return np.asarray(-(valley**2) - 10 * (1 - 1 / (8 * np.pi)) * np.cos(first) - 10)


def _hartmann(widths: Sequence[Sequence[float]], centres: Sequence[Sequence[int]], points: Array) -> Array:
    gaps = points[:, None, : len(widths[0])] - 1e-4 * np.array(centres)
    return np.asarray(np.exp(-(np.array(widths) * gaps**2).sum(axis=2)) @ [1, 1.2, 3, 3.2])


_hartmann_3 = partial(
    _hartmann,
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
_hartmann_6 = partial(
    _hartmann,
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
)


def _narrow_peak(rng: np.random.Generator) -> Function:
    """The observations lie on a low hill, and a peak of over twice its height is far from them."""
    peak = rng.uniform(0.7, 0.9, 2)

    def truth(points: Array) -> Array:
        hill = 0.4 * np.exp(-((points - 0.25) ** 2).sum(axis=1) / (2 * 0.2**2))
        return np.asarray(hill + np.exp(-((points - peak) ** 2).sum(axis=1) / (2 * 0.08**2)))

    return Function(2, truth, float(truth(peak[None])[0]), 0.02, observations=100, usual=0.25)


def _mediated(observations: int, rng: np.random.Generator) -> Function:
    """Eight knobs move three measured mediators, two knobs each, and each mediator has a best value."""
    inputs = rng.permutation(8)[:6].reshape(3, 2)
    weights = rng.uniform(1, 2.5, (3, 2)) * rng.choice([-1, 1], (3, 2))

    def mediators(points: Array) -> Array:
        drive = ((points[:, inputs] - 0.5) * weights).sum(axis=2)
        return np.asarray(drive + 0.3 * np.sin(2 * drive))

    wanted = mediators(rng.uniform(0.05, 0.95, (1, 8)))

    def truth(points: Array) -> Array:
        return np.asarray(np.exp(-((mediators(points) - wanted) ** 2)).sum(axis=1))

    return Function(8, truth, 3, 0.03, observations, batches=4, mediators=mediators)


def _idle(observations: int, rng: np.random.Generator) -> Function:
    """Three knobs of fifteen matter, through a tilted hill."""
    active = rng.permutation(15)[:3]
    peak = rng.uniform(0.1, 0.9, 3)
    tilt = np.eye(3) + rng.normal(0, 0.3, (3, 3))

    def truth(points: Array) -> Array:
        return np.asarray(3 / (1 + 6 * (((points[:, active] - peak) @ tilt) ** 2).sum(axis=1)))

    return Function(15, truth, 3, 0.03, observations, batches=4)


CLASSIC: Mapping[str, Callable[[np.random.Generator], Function]] = {
    "branin": lambda rng: Function(2, _branin, -0.397887),
    "hartmann_3_idle": lambda rng: Function(6, _hartmann_3, 3.86278),
    "hartmann_6": lambda rng: Function(6, _hartmann_6, 3.32237),
    "narrow_peak": _narrow_peak,
}
STRUCTURED: Mapping[str, Callable[[np.random.Generator], Function]] = {
    f"{name}_from_{observations}": partial(make, observations)
    for name, make in (("mediators", _mediated), ("idle_knobs", _idle))
    for observations in (0, 100)
}
