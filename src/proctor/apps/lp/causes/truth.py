"""This module judges hypotheses against the intended model, which only a verifier knows."""

import numpy as np

from proctor.apps.lp.causes.diagnosis import Diagnosis, rescaled_rows, row_forms
from proctor.apps.lp.model.model import Indices, Model
from proctor.apps.lp.structure.indexing import Indexing

_VALUE, _SENSE, _DROP = -1, -2, -3
_SAME = 0.012
RIGHT_PLACE = 1.0
"""A hypothesis earns this for the right place, and up to as much again for the right values."""


def merits(diagnosis: Diagnosis, targets: list[Model], *, is_shortage: bool) -> list[float]:
    """Return each hypothesis's merit. Each target is the model with one of its mistakes undone."""
    count = diagnosis.shortage
    if is_shortage:
        return [0.0] * count + [2 * RIGHT_PLACE, 0.0]
    verifiers = [Verifier(diagnosis.indexing, target) for target in targets]
    patched = (each.patch.applied(diagnosis.model) for each in diagnosis.hypotheses[:count])
    found = [max(verifier.merit(model) for verifier in verifiers) for model in patched]
    return [*found, 0.0, RIGHT_PLACE * (not any(found))]


class Verifier:
    """A change is in the right place if it is equivalent to the intended one, or else changes the same
    numbers.

    Three quarters of the numbers that it changes must be wrong. Of the wrong numbers in the terms and limits
    that it touches, it must change three in five. Any change to a rule that should not exist is in its place.
    To scale all of a row's coefficients is the same as to scale its right-hand side.
    """

    def __init__(self, indexing: Indexing, intended: Model) -> None:
        self.indexing = indexing
        self.broken = indexing.model
        self._forms = row_forms(intended)
        self._broken_forms = row_forms(self.broken)
        self._rescaled = rescaled_rows(self._broken_forms, self._forms)
        self._wrong = self._changes(intended)
        self._wrong_blocks = self._blocks(self._wrong)
        self._wrong_keys = self._keys(self._wrong)

    def merit(self, repaired: Model) -> float:
        forms = row_forms(repaired)
        gaps = np.abs(forms - self._forms)
        if gaps.max() < _SAME:
            return 2 * RIGHT_PLACE
        changes = self._changes(repaired)
        if not len(changes):
            return 0.0
        is_right = np.isin(self._keys(changes), self._wrong_keys)
        touched = np.isin(self._wrong_blocks, self._blocks(changes)).sum()
        is_in_new_rule = np.isin(changes[:, 0], self._wrong[self._wrong[:, 1] == _DROP, 0]).all()
        is_same_ratio = np.array_equal(self._rescaled, rescaled_rows(self._broken_forms, forms)) and len(
            self._rescaled
        )
        if not (
            is_in_new_rule or is_same_ratio or (is_right.mean() >= 0.75 and is_right.sum() >= 0.6 * touched)
        ):
            return 0.0
        nearness = np.exp(-4 * gaps[gaps.any(axis=1)].sum(axis=1).mean())
        return RIGHT_PLACE * (1 + 0.7 * float(nearness))

    def _changes(self, other: Model) -> Indices:
        """Return each number that differs as its line and its column, or a code for a limit. [changes, 2]."""
        model = self.broken
        limits = np.array([model.lower, model.upper])
        others = np.array([other.lower, other.upper])
        codes = np.where((np.isfinite(limits) != np.isfinite(others)).any(axis=0), _SENSE, _VALUE)
        codes[: model.rows][~np.isfinite(others[:, : model.rows]).any(axis=0)] = _DROP
        differs = ~np.isclose(limits, others, rtol=1e-9, atol=0).all(axis=0)
        differs[model.rows :] |= model.integer != other.integer
        # However a column's domain changes, it is the same place.
        codes[model.rows :] = _VALUE
        lines = np.flatnonzero(differs)
        changes = np.column_stack([lines, codes[lines]])
        if other.matrix is model.matrix:
            return changes
        entries = (other.matrix - model.matrix).tocoo()
        is_kept = (np.abs(entries.data) > 1e-12) & (codes[entries.row] != _DROP)
        return np.vstack([changes, np.column_stack([entries.row, model.rows + entries.col])[is_kept]])

    def _keys(self, changes: Indices) -> Indices:
        keys: Indices = changes[:, 0] * (len(self.broken.lower) + 3) + changes[:, 1]
        return keys

    def _blocks(self, changes: Indices) -> Indices:
        family_of = self.indexing.family_of
        lines, columns = changes.T
        return self._keys(
            np.column_stack([family_of[lines], np.where(columns < 0, columns, family_of[columns])])
        )
