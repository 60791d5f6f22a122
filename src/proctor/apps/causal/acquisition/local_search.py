"""Greedy local search finds the setting with the lowest outcome."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from proctor.apps.causal.data.dataset import Array, Setting
from proctor.apps.causal.data.space import InterventionSpace

Outcomes = Callable[[Setting], Array]
"""This function scores settings. [searches, settings, variables] -> [searches, settings]."""


@dataclass(frozen=True)
class Moves:
    """Each move of the search sets one variable to a value, or releases it if the value is NaN."""

    variables: NDArray[np.intp]
    values: Array

    @classmethod
    def of(cls, space: InterventionSpace, variables: Iterable[int], stride: Callable[[int], int]) -> "Moves":
        """Make a move for every `stride`-th choice of each variable that can be set."""
        pairs = [
            (variable, value)
            for variable in variables
            if not np.isnan(space.low[variable])
            for value in (*dict.fromkeys(space.choices[variable, :: stride(variable)].tolist()), np.nan)
        ]
        return cls(np.array([pair[0] for pair in pairs], np.intp), np.array([pair[1] for pair in pairs]))

    def among(self, variables: NDArray[np.intp]) -> "Moves":
        kept = np.isin(self.variables, variables)
        return Moves(self.variables[kept], self.values[kept])

    def after(self, starts: Setting) -> Setting:
        """Apply every move to every start. [searches, variables] -> [searches, moves, variables]."""
        settings = np.repeat(starts[:, None], len(self.values), axis=1)
        settings[:, np.arange(len(self.values)), self.variables] = self.values
        return settings


def local_search(
    outcomes: Outcomes, starts: Setting, moves: Moves, at_most: int, penalties: Array | None = None
) -> Setting:
    """From each start, make the best move until none helps. Setting a variable costs its penalty."""
    settings = starts.copy()
    lowest = np.full(len(starts), np.inf)
    penalties = np.zeros(starts.shape[1]) if penalties is None else penalties

    def after_moves(prices: Array) -> Array:
        paid = ~np.isnan(settings) * prices
        return np.asarray(
            paid.sum(axis=1, keepdims=True)
            - paid[:, moves.variables]
            + ~np.isnan(moves.values) * prices[moves.variables]
        )

    for _ in range(1 if at_most == 1 else 2 * at_most + 1) if len(moves.values) else ():
        options = moves.after(settings)
        too_many = after_moves(np.ones_like(penalties)) > at_most
        costs = np.where(too_many, np.inf, outcomes(options) + after_moves(penalties))
        if not (better := costs.min(axis=1) < lowest - (penalties.min() / 10 or 1e-9)).any():
            break
        settings[better] = options[better, costs.argmin(axis=1)[better]]
        lowest = np.minimum(lowest, costs.min(axis=1))
    return settings
