"""Local search for the setting with the lowest outcome."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from proctor.apps.causal.data.dataset import Array, Scope, Setting

Outcomes = Callable[[Setting], Array]
"""[searches, settings, variables] -> [searches, settings]."""


@dataclass(frozen=True)
class Moves:
    """Each sets one variable, or with NaN releases it."""

    variables: NDArray[np.intp]
    values: Array

    @classmethod
    def of(cls, scope: Scope, variables: Iterable[int], stride: Callable[[int], int]) -> "Moves":
        """Every `stride`-th choice of each variable that can be set."""
        pairs = [
            (variable, value)
            for variable in variables
            if not np.isnan(scope.low[variable])
            for value in (*dict.fromkeys(scope.choices[variable, :: stride(variable)].tolist()), np.nan)
        ]
        return cls(np.array([pair[0] for pair in pairs], np.intp), np.array([pair[1] for pair in pairs]))

    def among(self, variables: NDArray[np.intp]) -> "Moves":
        kept = np.isin(self.variables, variables)
        return Moves(self.variables[kept], self.values[kept])

    def after(self, starts: Setting) -> Setting:
        """[searches, variables] -> [searches, moves, variables]."""
        settings = np.repeat(starts[:, None], len(self.values), axis=1)
        settings[:, np.arange(len(self.values)), self.variables] = self.values
        return settings


def descend(
    outcomes: Outcomes, starts: Setting, moves: Moves, at_most: int, tolls: Array | None = None
) -> Setting:
    """From each start, make the best move until none helps. Each variable that is set costs its toll."""
    settings = starts.copy()
    lowest = np.full(len(starts), np.inf)
    tolls = np.zeros(starts.shape[1]) if tolls is None else tolls

    def after_moves(prices: Array) -> Array:
        paid = ~np.isnan(settings) * prices
        return np.asarray(
            paid.sum(axis=1, keepdims=True)
            - paid[:, moves.variables]
            + ~np.isnan(moves.values) * prices[moves.variables]
        )

    for _ in range(1 if at_most == 1 else 2 * at_most + 1) if len(moves.values) else ():
        options = moves.after(settings)
        too_many = after_moves(np.ones_like(tolls)) > at_most
        costs = np.where(too_many, np.inf, outcomes(options) + after_moves(tolls))
        if not (better := costs.min(axis=1) < lowest - (tolls.min() / 10 or 1e-9)).any():
            break
        settings[better] = options[better, costs.argmin(axis=1)[better]]
        lowest = np.minimum(lowest, costs.min(axis=1))
    return settings
