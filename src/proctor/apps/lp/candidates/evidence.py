"""This module gathers what proposals are based on: an IIS's proof, its slack and its outlier scores."""

from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from proctor.apps.lp.candidates.outlier_scores import Siblings
from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import RANGED, Change, Edit, Flags, Floats, Indices, Model, Step
from proctor.apps.lp.model.shared_parameters import Parameter
from proctor.apps.lp.solvers.elastic import Infeasibility
from proctor.apps.lp.solvers.highs import Budget, size_of
from proctor.apps.lp.solvers.iis import IIS, Member, largest_terms, proof_terms
from proctor.apps.lp.solvers.ranging import SlackAnalysis

Reason: TypeAlias = Literal[
    "sense", "sign", "decade", "sibling", "typical", "least", "elastic", "type", "missing", "drop"
]
REASONS: tuple[Reason, ...] = get_args(Reason)
_FEWEST_TRIED = 8
_WORK = 3_000_000


class Proposal(NamedTuple):
    step: Step
    reasons: frozenset[Reason]
    """These say why the value is proposed: it undoes a flipped sense or sign or a wrong power of ten, copies
    a sibling, has the siblings' size, is the least or the elastic move, or restores a term.
    """
    left: Infeasibility
    redundant: bool = False
    """This is True if the new limits are known never to bind."""
    parameter: Parameter | None = None
    """This is the shared parameter that a step on several lines changes."""


def shortlisted(model: Model, iis: IIS, protected: Flags) -> IIS:
    """Keep as many members as there is time to try, taking each family's largest outliers in turn."""
    most = max(_FEWEST_TRIED, _WORK // size_of(model))
    if len(iis.members) <= most:
        return iis
    siblings = Siblings(model)
    families = families_of(model).numbers
    members = [member for member in iis.members if not protected[member.line]] or list(iis.members)
    lines = np.array([member.line for member in members])
    is_upper = np.array([part == "upper" or np.isinf(model.lower[line]) for line, part in members])
    slots = [
        siblings.slot(Edit("upper" if up else "lower", line))
        for line, up in zip(lines, is_upper, strict=True)
    ]
    scores = siblings.outlier_score(np.array(slots))
    is_sign = (lines >= model.rows) & ~is_upper & (model.lower[lines] == 0)
    groups = 2 * families[lines] + is_upper
    order = np.lexsort((-scores, groups))
    turns = np.empty(len(order))
    turns[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    kept = np.sort(np.lexsort((-scores, turns, is_sign))[:most])
    return replace(iis, members=tuple(members[index] for index in kept))


class Evidence:
    def __init__(self, model: Model, whole: IIS, iis: IIS, protected: Flags, budget: Budget) -> None:
        """Analyse the members of `iis`, which is the shortlist of the `whole` IIS."""
        self.model = model
        self.iis = iis
        self.protected = protected
        self.siblings = siblings = Siblings(model)
        # Row multipliers and then column weights: a positive one uses the line's upper limit.
        ray = iis.multipliers
        self.weights = np.zeros(len(model.names)) if ray is None else np.append(-ray, model.combined(ray))
        self.contradiction = 0.0 if ray is None else -float(proof_terms(model, ray).sum())
        """This is the size of the contradiction in the Farkas proof, or zero if there is no proof."""

        members = [member for member in iis.members if member.part != "integer"]
        rows = np.array([line for line, part in members if part == "row"], np.int64)
        owners = model.entry_rows()
        self.entries = np.flatnonzero(np.isin(owners, rows))
        """These are the positions of the terms of the IIS's rows in the matrix."""
        self.entry_rows = owners[self.entries]
        limits = np.array(
            [siblings.slot(Edit(self.active_limit(each), each.line)) for each in members], np.int64
        )
        slots = np.concatenate([limits, 2 * siblings.lines + rows, siblings.entry_slots(self.entries)])
        by_limit, by_sense, self.entry_outlier_score = np.split(
            siblings.outlier_score(slots), [len(limits), len(limits) + len(rows)]
        )
        self.outlier_score = np.zeros((len(model.names), 3))
        """These are the outlier scores of each member's limit, its sense and its worst coefficient."""
        self.outlier_score[[member.line for member in members], 0] = by_limit
        self.outlier_score[rows, 1] = by_sense
        np.maximum.at(self.outlier_score[:, 2], self.entry_rows, self.entry_outlier_score)
        outlier_scores = {member.line: float(self.outlier_score[member.line].max()) for member in members}
        self.slack = SlackAnalysis(model, whole, iis.members, protected, outlier_scores, budget)

    def active_limit(self, member: Member) -> Change:
        """Return which of its line's limits puts a member in the IIS."""
        line = member.line
        model = self.model
        if model.lower[line] == model.upper[line]:
            return "both"
        if member.part == "lower" or member.part == "upper":
            return member.part
        if self.siblings.senses[line] == RANGED:
            return "upper" if self.weights[line] > 0 else "lower"
        return "lower" if np.isinf(model.upper[line]) else "upper"

    def proof_reduction(self, rows: Indices, columns: Indices, changes: Floats) -> Floats:
        """Return how much adding each change to its coefficient would reduce the proof's contradiction."""
        lines = self.model.rows + columns
        weights = self.weights[lines]
        changed = weights - self.weights[rows] * changes
        return largest_terms(self.model, changed, lines) - largest_terms(self.model, weights, lines)
