"""What is known of an infeasible model once its slack has been checked."""

from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from proctor.apps.lp.candidates.outlier_scores import Siblings
from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import RANGED, Change, Edit, Flags, Floats, Indices, Model, Step
from proctor.apps.lp.model.shared_parameters import Parameter
from proctor.apps.lp.solvers.elastic import Outcome
from proctor.apps.lp.solvers.highs import Budget, size_of
from proctor.apps.lp.solvers.iis import Conflict, Member, largest_terms, proof_terms
from proctor.apps.lp.solvers.ranging import Slack

Reason: TypeAlias = Literal[
    "sense", "sign", "decade", "sibling", "typical", "least", "elastic", "type", "missing", "drop"
]
REASONS: tuple[Reason, ...] = get_args(Reason)
_FEWEST_TRIED = 8
_WORK = 3_000_000


class Proposal(NamedTuple):
    step: Step
    reasons: frozenset[Reason]
    """Why this value: it undoes a flipped sense or sign or a slipped decade, copies a sibling, has the
    siblings' size, is the least move that helps, is the elastic relaxation's move, or puts a term back."""
    left: Outcome
    redundant: bool = False
    """Whether the new limits are known never to bind."""
    parameter: Parameter | None = None
    """What a step on several lines changes."""


def shortlisted(model: Model, conflict: Conflict, protected: Flags) -> Conflict:
    """As many members as there is time to try: from each family in turn, the oddest limit first."""
    most = max(_FEWEST_TRIED, _WORK // size_of(model))
    if len(conflict.members) <= most:
        return conflict
    siblings = Siblings(model)
    families = families_of(model).numbers
    members = [member for member in conflict.members if not protected[member.line]] or list(conflict.members)
    lines = np.array([member.line for member in members])
    is_upper = np.array([part == "upper" or np.isinf(model.lower[line]) for line, part in members])
    slots = [
        siblings.slot(Edit("upper" if up else "lower", line))
        for line, up in zip(lines, is_upper, strict=True)
    ]
    odd = siblings.oddness(np.array(slots))
    is_sign = (lines >= model.rows) & ~is_upper & (model.lower[lines] == 0)
    groups = 2 * families[lines] + is_upper
    order = np.lexsort((-odd, groups))
    turns = np.empty(len(order))
    turns[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    kept = np.sort(np.lexsort((-odd, turns, is_sign))[:most])
    return replace(conflict, members=tuple(members[index] for index in kept))


class Evidence:
    def __init__(
        self, model: Model, whole: Conflict, conflict: Conflict, protected: Flags, budget: Budget
    ) -> None:
        """`conflict` is the shortlist of the `whole` one."""
        self.model = model
        self.conflict = conflict
        self.protected = protected
        self.siblings = siblings = Siblings(model)
        # Row multipliers and then column weights: a positive one presses on the line's upper limit.
        ray = conflict.multipliers
        self.weights = np.zeros(len(model.names)) if ray is None else np.append(-ray, model.combined(ray))
        self.room = 0.0 if ray is None else -float(proof_terms(model, ray).sum())
        """By how much the conflict's proof is a contradiction. Without a proof it is zero."""

        members = [member for member in conflict.members if member.part != "integer"]
        rows = np.array([line for line, part in members if part == "row"], np.int64)
        owners = model.entry_rows()
        self.entries = np.flatnonzero(np.isin(owners, rows))
        """The terms of the conflict's rows."""
        self.entry_rows = owners[self.entries]
        limits = np.array([siblings.slot(Edit(self.pressed(each), each.line)) for each in members], np.int64)
        slots = np.concatenate([limits, 2 * siblings.lines + rows, siblings.entry_slots(self.entries)])
        by_limit, by_sense, self.entry_oddness = np.split(
            siblings.oddness(slots), [len(limits), len(limits) + len(rows)]
        )
        self.oddness = np.zeros((len(model.names), 3))
        """Of each member's limit, its sense and its oddest coefficient."""
        self.oddness[[member.line for member in members], 0] = by_limit
        self.oddness[rows, 1] = by_sense
        np.maximum.at(self.oddness[:, 2], self.entry_rows, self.entry_oddness)
        oddest = {member.line: float(self.oddness[member.line].max()) for member in members}
        self.slack = Slack(model, whole, conflict.members, protected, oddest, budget)

    def pressed(self, member: Member) -> Change:
        """The limit by which a member is in the conflict."""
        line = member.line
        model = self.model
        if model.lower[line] == model.upper[line]:
            return "both"
        if member.part == "lower" or member.part == "upper":
            return member.part
        if self.siblings.senses[line] == RANGED:
            return "upper" if self.weights[line] > 0 else "lower"
        return "lower" if np.isinf(model.upper[line]) else "upper"

    def easing(self, rows: Indices, columns: Indices, changes: Floats) -> Floats:
        """How much adding each change to its coefficient takes off the contradiction, if there is a proof."""
        lines = self.model.rows + columns
        weights = self.weights[lines]
        changed = weights - self.weights[rows] * changes
        return largest_terms(self.model, changed, lines) - largest_terms(self.model, weights, lines)
