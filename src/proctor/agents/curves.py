"""An agent's learning curves: its metrics over its steps, in bounded memory."""

import csv
import io
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from proctor.agents.envs.observation_encoder import Array

_MOST_POINTS = 1000


class Curves:
    """Keeps a point every `spacing` steps. When it is full, it drops every other point and doubles that."""

    def __init__(self) -> None:
        self.spacing = 200
        self.points: list[dict[str, float]] = []

    def offer(self, steps: int, metrics: Callable[[], dict[str, float]]) -> None:
        if steps // self.spacing <= (self.points[-1]["steps"] // self.spacing if self.points else 0):
            return
        self.points.append(metrics())
        if len(self.points) > _MOST_POINTS:
            self.points = self.points[::2]
            self.spacing = 2 * max(self.spacing, int(self.points[-1]["steps"]) // _MOST_POINTS)

    def columns(self) -> dict[str, Array]:
        """Return each metric at every point, with NaN where it had no value yet."""
        names = dict.fromkeys(["steps", "reward", *(name for point in self.points for name in point)])
        return {name: np.array([point.get(name, math.nan) for point in self.points]) for name in names}

    def as_csv(self) -> str:
        writer = csv.DictWriter(text := io.StringIO(), self.columns(), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: f"{value:.10g}" for name, value in point.items()} for point in self.points)
        return text.getvalue()

    def state(self) -> dict[str, Any]:
        return {"spacing": self.spacing, "columns": self.columns()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.spacing = state["spacing"]
        names = list(state["columns"])
        self.points = [
            {name: value for name, value in zip(names, row, strict=True) if not math.isnan(value)}
            for row in np.transpose(list(state["columns"].values())).tolist()
        ]
