"""This module gathers Farkas certificates of infeasibility, which rule out most hypotheses without a solve.

A change that leaves any certificate valid cannot make the model feasible.
"""

from collections.abc import Sequence

import numpy as np

from proctor.apps.lp.causes.patch import Patch
from proctor.apps.lp.model.model import Flags, Floats, Indices
from proctor.apps.lp.solvers.highs import Budget, Solver
from proctor.apps.lp.structure.indexing import Indexing
from proctor.apps.lp.structure.tables import Use

LOOSENINGS = (0.01, 0.04, 0.12, 0.35, 0.9)
"""Every limit is loosened by these shares of its size in turn, to find ever deeper conflicts."""
_MOST_FAMILIES = 10
_MOST_DISJOINT = 3
_NEGLIGIBLE = 1e-9
_SECONDS = 1.5
_HUGE = 1e30


class Certificates:
    """Each certificate weighs the lines, and a positive weight uses the upper limit. The deepest comes first.

    Limits that cross are a certificate of their own, with no weights. A model that is infeasible only through
    integrality has no certificate, and its conflict is known by family alone.
    """

    def __init__(self, indexing: Indexing, budget: Budget) -> None:
        self.indexing = indexing
        self.model = model = indexing.model
        self.depth = 0
        """This is how many of the loosenings leave the model infeasible."""
        self.disjoint = 0
        """This counts the further conflicts that share no row with the deepest, or with each other."""
        self.suffices = np.zeros(len(indexing.families), bool)
        """This flags the families without whose limits the model is feasible."""
        self._crossed = np.flatnonzero(model.lower > model.upper)
        self._rays: list[Floats] = []
        self._solver = Solver(model.relaxation(), budget)
        self.is_integer = not self._stays_infeasible(model.lower, model.upper)
        if self.is_integer:
            self._solver = Solver(model, budget, presolve=True)
        # In a large model these further solves are slow, and the first certificate must do.
        self._solver.budget = budget.brief(_SECONDS)
        self._deepen()
        deepest = [np.zeros(model.rows)] * bool(len(self._crossed)) + self._rays[::-1]
        self._set_weights(deepest)
        self.involved: Flags = self.weights[0] != 0 if deepest else np.ones(len(model.names), bool)
        """This flags the lines of the deepest conflict."""
        self.involved[self._crossed] = True
        self._rays = []
        self._drop_families()
        if deepest:
            self._find_disjoint()
            self._set_weights(deepest + self._rays)
        elif self.suffices.any():
            self.involved = self.suffices[indexing.family_of]

    def broken_by(self, patch: Patch) -> Flags:
        """Flag the certificates that a patch makes invalid."""
        lines = np.unique(np.concatenate([patch.lower_lines, patch.upper_lines, patch.columns]))
        lower = self.model.lower[lines]
        upper = self.model.upper[lines]
        weights = self.weights[:, lines]
        lower[lines.searchsorted(patch.lower_lines)] = patch.lower
        upper[lines.searchsorted(patch.upper_lines)] = patch.upper
        np.subtract.at(
            weights.T, lines.searchsorted(patch.columns), (self.weights[:, patch.rows] * patch.added).T
        )
        gains = _terms(weights, lower, upper).sum(axis=1) - self.terms[:, lines].sum(axis=1)
        broken: Flags = (gains >= self.contradictions * (1 - 1e-7)) & (lower <= upper).all()
        if len(self._crossed):
            broken[0] &= np.isin(self._crossed, lines).any()
        return broken

    def broken_by_scaling(self, parts: Sequence[tuple[Use, Indices, int]], factors: Floats) -> Flags:
        """Flag the certificates that each factor makes invalid. [factors, certificates].

        Each part is a use, the positions of its numbers that are scaled, and the power of the factor.
        """
        gains = np.zeros((len(factors), len(self.weights)))
        moves = []
        uncrosses = np.zeros(len(factors), bool)
        for use, places, power in parts:
            if len(self._crossed) and use.term is None:
                uncrosses |= self._uncrosses(use, places, factors**power)
            places = places[self._is_weighed[use.lines[places]]]
            weights = self.weights[:, use.lines[places]]
            growth = factors**power - 1
            if use.term is None:
                sides = {"lower": np.minimum(weights, 0), "upper": np.maximum(weights, 0)}
                gains += np.outer(growth, sides.get(use.change, weights) @ use.values[places])
            else:
                moves.append((use.columns[places], weights * use.values[places], growth))
        if moves:
            lines = np.unique(np.concatenate([columns for columns, _, _ in moves]))
            shifts = np.zeros((len(moves), len(lines), len(self.weights)))
            for shift, (columns, amounts, _) in zip(shifts, moves, strict=True):
                np.add.at(shift, lines.searchsorted(columns), amounts.T)
            growths = np.array([growth for _, _, growth in moves])
            limits = self.model.lower[lines], self.model.upper[lines]
            gains -= self.terms[:, lines].sum(axis=1)
            for chunk in np.array_split(np.arange(len(factors)), 1 + shifts.size * len(factors) // 2_000_000):
                weights = self.weights[:, lines] - np.einsum("mf,mlc->fcl", growths[:, chunk], shifts)
                gains[chunk] += _terms(weights, *limits).sum(axis=2)
        broken: Flags = gains >= self.contradictions * (1 - 1e-7)
        if len(self._crossed):
            broken[:, 0] = uncrosses
        return broken

    def _uncrosses(self, use: Use, places: Indices, factors: Floats) -> Flags:
        places = places[np.isin(use.lines[places], self._crossed)][:100]
        lines = use.lines[places]
        new = np.outer(factors, use.values[places])
        holds = new <= self.model.upper[lines] if use.change == "lower" else new >= self.model.lower[lines]
        uncrosses: Flags = holds.sum(axis=1) == max(1, len(places))
        return uncrosses

    def _set_weights(self, rays: Sequence[Floats]) -> None:
        model = self.model
        distinct = {ray.round(9).tobytes(): ray for ray in rays}.values()
        weights = np.reshape(
            [np.append(-ray, model.combined(ray)) for ray in distinct], (-1, len(model.lower))
        )
        self.weights: Floats = np.where(np.abs(weights) > _NEGLIGIBLE, weights, 0.0)
        self.terms = _terms(self.weights, model.lower, model.upper)
        self.contradictions: Floats = -self.terms.sum(axis=1)
        self._is_weighed: Flags = np.abs(self.weights).sum(axis=0) > 0

    def _stays_infeasible(self, lower: Floats, upper: Floats) -> bool:
        """Solve with these limits, and keep the certificate if there is one."""
        model = self.model
        is_crossed = lower > upper
        self._solver.limit_all(np.where(is_crossed, -np.inf, lower), np.where(is_crossed, np.inf, upper))
        status = self._solver.run()
        if status == "infeasible" and (ray := self._solver.ray()) is not None:
            weights = np.append(-ray, model.combined(ray))
            self._rays += [ray] if _terms(weights, model.lower, model.upper).sum() < 0 else []
        return status not in ("optimal", "feasible") or bool(is_crossed.any())

    def _deepen(self) -> None:
        model = self.model
        is_soft = np.append(np.ones(model.rows, bool), ~(model.integer & (model.upper[model.rows :] == 1)))
        below, above = (
            np.abs(np.nan_to_num(each, posinf=0, neginf=0)) * is_soft for each in (model.lower, model.upper)
        )
        for share in LOOSENINGS:
            # A lower limit shrinks to a tenth where an upper one grows tenfold.
            growth = share / (1 - share)
            lower = model.lower - below * np.where(model.lower > 0, share, growth)
            upper = model.upper + above * np.where(model.upper > 0, growth, share)
            if not self._stays_infeasible(lower, upper) or not self._solver.budget.seconds:
                break
            self.depth += 1

    def _drop_families(self) -> None:
        indexing = self.indexing
        numbers = indexing.family_of[self.involved]
        counts = np.bincount(numbers)
        for number in np.argsort(-counts, kind="stable")[: min(_MOST_FAMILIES, np.count_nonzero(counts))]:
            self.suffices[number] = not self._stays_infeasible(*self._without(indexing.family_of == number))

    def _find_disjoint(self) -> None:
        is_row = np.arange(len(self.involved)) < self.model.rows
        dropped = self.involved & is_row
        while self.disjoint < _MOST_DISJOINT:
            known = len(self._rays)
            if not self._stays_infeasible(*self._without(dropped)) or len(self._rays) == known:
                break
            self.disjoint += 1
            dropped[: self.model.rows] |= np.abs(self._rays[-1]) > _NEGLIGIBLE

    def _without(self, dropped: Flags) -> tuple[Floats, Floats]:
        return np.where(dropped, -np.inf, self.model.lower), np.where(dropped, np.inf, self.model.upper)


def _terms(weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return the most that each weight times its line's value can be. Infinity is stood for by a huge
    number."""
    limits = np.where(weights > 0, upper, lower).clip(-_HUGE, _HUGE)
    terms: Floats = np.where(np.abs(weights) > _NEGLIGIBLE, weights * limits, 0.0)
    return terms
