"""This module cuts a large model down to what a policy sees: an IIS, the rows near it and their siblings."""

from dataclasses import replace
from itertools import compress

import numpy as np

from proctor.apps.lp.env.repair_state import RepairSession
from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.faults import value_at
from proctor.apps.lp.model.model import Flags, Indices, Model, Step
from proctor.apps.lp.model.shared_parameters import parameters_at
from proctor.apps.lp.solvers.highs import Budget, is_large
from proctor.apps.lp.solvers.iis import IIS, Member

_TERMS = 4000
_SIBLINGS = 60


class Submodel:
    """A submodel is a relaxation of the whole model that still contains the IIS."""

    def __init__(self, model: Model, iis: IIS, protected: Flags, budget: Budget) -> None:
        self.whole = model
        self.protected = protected
        self.lines = np.arange(len(model.names))
        if is_large(model):
            rows = _rows_around(model, iis)
            named = np.array(iis.lines) - model.rows
            columns = np.union1d(model.matrix[rows].indices, named[named >= 0] if len(rows) else [0])
            columns = np.setdiff1d(columns, _idle_columns(model, rows))
            self.lines = np.append(rows, model.rows + columns).astype(np.int64)
            # With rows left out, the objective could be unbounded.
            model = replace(model.select(rows, columns.astype(np.int64)), cost=np.zeros(len(columns)))
            kept = np.isin([member.line for member in iis.members], self.lines)
            members = tuple(
                Member(int(self.lines.searchsorted(line)), part) for line, part in compress(iis.members, kept)
            )
            proof = None if iis.multipliers is None else iis.multipliers[rows]
            iis = IIS(members, iis.irreducible, proof)
        self.session = RepairSession(model, budget, protected[self.lines], by_size=True)
        self.session.edited_model(()).iis = iis

    def lifted(self, step: Step) -> Step:
        """Translate a step to the whole model, where a family may have more members."""
        whole = self.whole
        rows = self.session.model.rows
        if self.session.model is whole:
            return step
        step = tuple(
            edit._replace(
                line=int(self.lines[edit.line]),
                column=-1 if edit.column < 0 else int(self.lines[rows + edit.column]) - whole.rows,
            )
            for edit in step
        )
        seen = sorted({edit.line for edit in step})
        first = step[0]
        for parameter in parameters_at(whole, first, ~self.protected, by_size=True) if len(seen) > 1 else ():
            if np.intersect1d(parameter.lines, self.lines).tolist() == seen:
                return parameter.scaled(1 if first.change == "drop" else first.new / value_at(whole, first))
        return step


def _idle_columns(model: Model, rows: Indices) -> Indices:
    """Return columns that are in only one of these rows and are best at zero. Each row keeps a few."""
    part = model.matrix[rows].tocoo()
    is_alone = np.bincount(part.col, minlength=model.columns)[part.col] == 1
    is_harmful = model.senses()[rows][part.row] == -np.sign(part.data)
    idle = np.flatnonzero(is_alone & is_harmful & (model.lower[model.rows + part.col] == 0))
    places = np.arange(len(idle)) - part.row[idle].searchsorted(part.row[idle])
    columns: Indices = part.col[idle[places >= _SIBLINGS]]
    return columns


def _rows_around(model: Model, iis: IIS) -> Indices:
    """Return the IIS's rows, short rows linked to them by columns, and their neighbours in each family."""
    lengths = np.diff(model.matrix.indptr)
    owners = model.entry_rows()
    numbers = families_of(model).numbers
    inside = np.zeros(len(model.names), bool)
    inside[iis.lines] = True
    own = np.flatnonzero(inside[: model.rows])
    room = _TERMS

    def affordable(rows: Indices, terms: int) -> Indices:
        rows = rows[np.argsort(lengths[rows], kind="stable")]
        return rows[np.cumsum(lengths[rows]) <= terms]

    for _ in range(12):
        inside[model.rows + model.matrix.indices[inside[owners]]] = True
        touching = np.unique(owners[inside[model.rows + model.matrix.indices]])
        added = affordable(touching[~inside[touching]], room)
        inside[added] = True
        room = room - int(lengths[added].sum())
    for row in own[np.unique(numbers[own], return_index=True)[1]][:20]:
        members = np.flatnonzero(numbers == numbers[row])
        nearest = members[np.argsort(np.abs(members - row), kind="stable")[:_SIBLINGS]]
        inside[affordable(nearest, _TERMS)] = True
    return np.flatnonzero(inside[: model.rows])
