"""This module reads and edits a model that HiGHS holds, whether a user built it or HiGHS read it from MPS."""

from collections.abc import Sequence

import highspy
import numpy as np
from scipy.sparse import csc_array, csr_array, tril

from proctor.apps.lp.formats.source_text import Parsed, check_rows
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.nonlinear import Nonlinear

_INTEGER = 1
_SEMICONTINUOUS = 2
"""HiGHS's type of a column is the sum of these two flags."""


class HighsModel:
    def __init__(self, highs: highspy.Highs) -> None:
        self.highs = highs
        lp = highs.getLp()
        check_rows(lp.num_row_)
        rows = _filled(lp.row_names_, lp.num_row_, "r")
        columns = _filled(lp.col_names_, lp.num_col_, "c")
        self._types = np.array([int(kind) for kind in lp.integrality_] or [0] * lp.num_col_, int)
        stored = lp.a_matrix_
        layout = csc_array if stored.format_ == highspy.MatrixFormat.kColwise else csr_array
        matrix = layout(
            (stored.value_, stored.index_, stored.start_), (len(rows), len(columns)), float
        ).tocsr()
        matrix.sort_indices()
        model = Model(
            names=(*rows, *columns),
            lower=np.concatenate([lp.row_lower_, lp.col_lower_]),
            upper=np.concatenate([lp.row_upper_, lp.col_upper_]),
            matrix=matrix,
            cost=np.array(lp.col_cost_),
            integer=self._types & _INTEGER > 0,
            offset=lp.offset_,
            maximise=lp.sense_ == highspy.ObjSense.kMaximize,
        )
        semicontinuous = tuple(np.flatnonzero(self._types & _SEMICONTINUOUS).tolist())
        self.parsed = Parsed(model, Nonlinear(self._products(), semicontinuous=semicontinuous))

    def write(self, edited: Model) -> None:
        model = self.parsed.model
        for line in model.changed_lines(edited):
            column = line - model.rows
            if column < 0:
                self.highs.changeRowBounds(line, *edited.limits(line))
                for other, (_, new) in model.changed_terms(edited, line).items():
                    self.highs.changeCoeff(line, other, new)
                continue
            self.highs.changeColBounds(column, *edited.limits(line))
            if edited.integer[column] != model.integer[column]:
                self.highs.changeColIntegrality(column, highspy.HighsVarType(self._types[column] ^ _INTEGER))

    def _products(self) -> dict[tuple[int, int], float]:
        if not self.highs.getHessianNumNz():
            return {}
        stored = self.highs.getModel().hessian_
        half = tril(csc_array((stored.value_, stored.index_, stored.start_), (stored.dim_, stored.dim_)))
        entries = zip(half.row.tolist(), half.col.tolist(), half.data.tolist(), strict=True)
        return {(row, column): value / (1 + (row == column)) for row, column, value in entries if value}


def _filled(names: Sequence[str], count: int, prefix: str) -> list[str]:
    return [name or f"{prefix}{index}" for index, name in enumerate([*names, *[""] * (count - len(names))])]
