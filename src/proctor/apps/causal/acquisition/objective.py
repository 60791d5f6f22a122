"""The objective turns draws of one or several outcomes into one cost, of which less is better."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proctor.apps.causal.data.dataset import Array, Flags

SCALARISATIONS = 32


@dataclass(frozen=True)
class Goal:
    """An outcome is brought to `value` if there is one, or else lowered if `sign` is 1 and raised if −1.

    It must also lie from `low` to `high`. An outcome that is only limited has the sign 0.
    """

    sign: int = 1
    value: float | None = None
    low: float = -np.inf
    high: float = np.inf

    def loss(self, outcomes: Array) -> Array:
        return self.sign * outcomes if self.value is None else np.abs(outcomes - self.value)

    def violation(self, outcomes: Array) -> Array:
        return np.maximum(self.low - outcomes, outcomes - self.high).clip(min=0)


def pareto_front(goals: Sequence[Goal], outcomes: Array) -> Flags:
    """Flag the rows within the limits that no other such row beats in every objective. [outcomes, rows]."""
    losses = np.array([goal.loss(own) for goal, own in zip(goals, outcomes, strict=True) if goal.sign]).T
    waiting = np.all([goal.violation(own) == 0 for goal, own in zip(goals, outcomes, strict=True)], axis=0)
    front = np.zeros_like(waiting)
    order = np.lexsort(losses.T)
    while waiting.any():
        row = order[waiting[order].argmax()]
        front[row] = True
        waiting &= ~(losses >= losses[row]).all(axis=1)
    return np.asarray(front)


class Objective:
    """Several objectives are scalarised with other weights in each draw, and a broken limit costs the most.

    The mean improvement over those weights is the gain in hypervolume (Golovin and Zhang, arXiv 2006.04655).
    `measured` is [outcomes, rows], and sets the scales.
    """

    def __init__(self, goals: Sequence[Goal], measured: Array, rng: np.random.Generator) -> None:
        self.goals = goals
        self.units = np.nanstd(measured, axis=1).clip(min=1e-150)
        self.aims = [place for place, goal in enumerate(goals) if goal.sign]
        losses = self._losses(measured)
        front = pareto_front(goals, measured)
        nadir = losses[:, front].max(axis=1) if front.any() else np.nanmax(losses, axis=1)
        self.reference = nadir + np.maximum(0.5, 0.1 * (nadir - np.nanmin(losses, axis=1)))
        self.spans = self.reference - np.nanmin(losses, axis=1)
        weights = np.abs(rng.standard_normal((len(self.aims), SCALARISATIONS))) + 0.02
        self.weights = weights / np.linalg.norm(weights, axis=0)
        self.worst = float(np.nanmax(losses)) if len(self.aims) == 1 else 0.0

    def costs(self, outcomes: Array, *, balanced: bool = False) -> Array:
        """Return the costs. [outcomes, draws, settings] -> [draws, settings]. `balanced` weighs all alike."""
        losses = self._losses(outcomes)
        costs = losses[0]
        if len(self.aims) > 1:
            gains = (self.reference[:, None, None] - losses) / self.spans[:, None, None]
            weights = self.weights[:, np.arange(len(costs)) * SCALARISATIONS // len(costs), None]
            least = (gains if balanced else gains / weights).min(axis=0)
            costs = -3 * np.where(
                least > 0, np.abs(least) ** (1 if balanced else len(self.aims)), np.tanh(least)
            )
        parts = zip(self.goals, outcomes, self.units, strict=True)
        violation = sum(goal.violation(own) / unit for goal, own, unit in parts)
        return np.asarray(np.where(violation > 0, np.maximum(costs, self.worst) + violation, costs))

    def _losses(self, outcomes: Array) -> Array:
        return np.array([self.goals[at].loss(outcomes[at]) / self.units[at] for at in self.aims])
