"""Edits worth offering: those that a slip would explain, and that the solver says clear the conflict."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from proctor.apps.lp.conflict import Conflict, Member, largest_terms, proof_terms
from proctor.apps.lp.elastic import loosening
from proctor.apps.lp.model import (
    AT_LEAST,
    AT_MOST,
    RANGED,
    Change,
    Edit,
    Flags,
    Floats,
    Indices,
    Model,
    limits_after,
)
from proctor.apps.lp.rounding import outwards, significant
from proctor.apps.lp.siblings import Siblings, oddness
from proctor.apps.lp.slack import Slack, is_redundant

Reason: TypeAlias = Literal["sense", "sign", "decade", "sibling", "typical", "least", "elastic", "type"]
REASONS: tuple[Reason, ...] = ("sense", "sign", "decade", "sibling", "typical", "least", "elastic", "type")

_DECADES = np.array([1e-3, 1e-2, 1e-1, 1e1, 1e2, 1e3])
_GUESS_REASONS: tuple[Reason, ...] = ("sign", *("decade",) * 6, *("sibling",) * 10, *("typical",) * 2)
_PER_LIMIT = 4
_PER_ROW = 3
_SOLVES_PER_ROW = 8
_MAX_SOLVES = 160
_MAX_ENTRIES = 3000
_MAX_ELASTIC = 20


class Proposal(NamedTuple):
    edit: Edit
    reasons: frozenset[Reason]
    """Why this value: it undoes a flipped sense or sign or a slipped decade, copies a sibling, has the
    siblings' size, is the least move that clears the conflict, or is the elastic relaxation's move."""
    member: Member | None
    """The member that it clears the conflict by. An elastic move has none, and may not clear it."""
    redundant: bool = False
    """Whether the new limits could never bind."""


@dataclass(frozen=True)
class _Guesses:
    """Values to try in each of some slots, and how much less odd each would make it. [slots, guesses]."""

    values: Floats
    gains: Floats

    @classmethod
    def of(cls, siblings: Siblings, slots: Indices) -> "_Guesses":
        old = siblings.values[slots, None]
        usual = siblings.usual(slots)
        values = np.hstack([
            -old,
            significant(old * _DECADES, 12),
            usual,
            np.copysign(usual[:, ::3], old),
            significant(siblings.typical(slots)[:, :2], 2),
        ])  # fmt: skip
        tried = np.hstack([old, values])
        repeated = np.repeat(slots, tried.shape[1])
        groups = np.repeat(siblings.groups(slots), tried.shape[1], axis=0)
        odd = oddness(groups, siblings.compare(repeated, tried.ravel())).reshape(tried.shape)
        return cls(values + 0.0, np.where(values == old, -np.inf, odd[:, :1] - odd[:, 1:]))

    def reasons(self, index: int, value: float) -> frozenset[Reason]:
        return frozenset(_GUESS_REASONS[guess] for guess in np.flatnonzero(self.values[index] == value))


def propose(model: Model, conflict: Conflict, slack: Slack, siblings: Siblings) -> list[Proposal]:
    worst = np.argsort(-np.abs(slack.violations), kind="stable")[:_MAX_ELASTIC]
    elastic = [
        loosening(model, int(line), slack.violations[line]) for line in worst if slack.violations[line]
    ]
    proposals = [
        *_limit_edits(model, slack, siblings),
        *_coefficient_edits(model, conflict, slack, siblings),
        *(
            Proposal(Edit("type", member.line), frozenset({"type"}), member)
            for member in slack.reach
            if member.part == "integer"
        ),
    ]
    if conflict.is_integer:
        # An integer line cannot take every value within its reach.
        proposals = [
            proposal
            for proposal in proposals
            if proposal.edit.change == "type" or slack.solver.admits(proposal.edit)
        ]
    offered = {proposal.edit for proposal in proposals}
    return proposals + [
        Proposal(edit, frozenset({"elastic"}), None) for edit in elastic if edit not in offered
    ]


def _limit_edits(model: Model, slack: Slack, siblings: Siblings) -> list[Proposal]:
    """New right-hand sides, bounds and senses. The line's reach says which clear, with no further solve."""
    members = [member for member in slack.reach if member.part != "integer"]
    changes = [_binding_limit(model, member, slack.reach[member]) for member in members]
    slots = [
        siblings.slot(Edit(change, member.line)) for member, change in zip(members, changes, strict=True)
    ]
    guesses = _Guesses.of(siblings, np.array(slots, np.int64))
    proposals = []
    for index, (member, change) in enumerate(zip(members, changes, strict=True)):
        line, (least, most) = member.line, slack.reach[member]
        ranked = guesses.values[index, np.argsort(-guesses.gains[index], kind="stable")].tolist()
        # A row whose limit becomes infinite has been dropped, which is an action of its own.
        edits = [
            Edit(change, line, value)
            for value in dict.fromkeys(ranked)
            if np.isfinite(value) or line >= model.rows
        ]
        edits = [edit for edit in edits if _within(model, edit, least, most)][:_PER_LIMIT]
        found = {edit: guesses.reasons(index, edit.new) for edit in edits}
        if (smallest := _least_move(model, line, least, most)) is not None:
            found[smallest] = guesses.reasons(index, smallest.new) | {"least"}
        if member.part == "row" and siblings.senses[line] != RANGED:
            flips = (Edit("sense", line, sense) for sense in (AT_MOST, AT_LEAST))
            found |= {edit: frozenset({"sense"}) for edit in flips if _within(model, edit, least, most)}
        for edit, reasons in found.items():
            limits = limits_after(edit, model.lower[line], model.upper[line])
            proposals.append(Proposal(edit, reasons, member, is_redundant(*limits, least, most)))
    return proposals


def _binding_limit(model: Model, member: Member, reach: tuple[float, float]) -> Change:
    if model.lower[member.line] == model.upper[member.line]:
        return "both"
    if member.part == "lower" or member.part == "upper":
        return member.part
    return "lower" if reach[1] < model.lower[member.line] or np.isinf(model.upper[member.line]) else "upper"


def _within(model: Model, edit: Edit, least: float, most: float) -> bool:
    """Whether the edited limits are new, and leave the line a value that it can reach."""
    before = model.lower[edit.line], model.upper[edit.line]
    lower, upper = limits_after(edit, *before)
    if (lower, upper) == before or lower > upper or lower == np.inf or upper == -np.inf:
        return False
    return bool(lower <= most + 1e-9 * (1 + abs(lower)) and upper >= least - 1e-9 * (1 + abs(upper)))


def _least_move(model: Model, line: int, least: float, most: float) -> Edit | None:
    lower, upper = model.lower[line], model.upper[line]
    gap = most - lower if most < lower else least - upper if least > upper else 0.0
    if not gap:
        return None
    # Where there is room, an equality moves to a short number too.
    if lower == upper and least <= (short := outwards(lower + gap, up=gap > 0, step=gap)) <= most:
        return Edit("both", line, short)
    return loosening(model, line, gap)


def _coefficient_edits(model: Model, conflict: Conflict, slack: Slack, siblings: Siblings) -> list[Proposal]:
    """Each takes a solve, so try the most promising of those that spoil the conflict's proof."""
    spans = [
        np.arange(*model.entries(member.line).indices(model.matrix.nnz))
        for member in slack.reach
        if member.part == "row"
    ]
    if not spans:
        return []
    entries = np.concatenate(spans)
    if len(entries) > _MAX_ENTRIES:
        slots = siblings.entry_slots(entries)
        odd = oddness(siblings.groups(slots), siblings.compare(slots, siblings.values[slots]))
        entries = entries[np.argsort(-odd, kind="stable")[:_MAX_ENTRIES]]
    rows = model.entry_rows()[entries]
    guesses = _Guesses.of(siblings, siblings.entry_slots(entries))
    hopeful = np.isfinite(guesses.gains) & _spoils_proof(model, conflict, rows, entries, guesses.values)
    places = np.argwhere(hopeful)[np.argsort(-guesses.gains[hopeful], kind="stable")]
    tried: set[Edit] = set()
    solves, kept = np.zeros(model.rows, int), np.zeros(model.rows, int)
    proposals = []
    for index, guess in places.tolist():
        row = int(rows[index])
        if solves[row] >= _SOLVES_PER_ROW or kept[row] >= _PER_ROW:
            continue
        edit = Edit("coefficient", row, float(guesses.values[index, guess]), int(entries[index]))
        if edit in tried or not 1e-8 < abs(edit.new) < 1e14:
            continue
        tried.add(edit)
        solves[row] += 1
        if slack.solver.admits(edit):
            kept[row] += 1
            proposals.append(Proposal(edit, guesses.reasons(index, edit.new), Member(row, "row")))
        if len(tried) >= _MAX_SOLVES:
            break
    return proposals


def _spoils_proof(model: Model, conflict: Conflict, rows: Indices, entries: Indices, values: Floats) -> Flags:
    """Whether the conflict's Farkas proof stops being a contradiction with each value in place."""
    ray = conflict.multipliers
    if ray is None:
        return np.ones(values.shape, bool)

    room = proof_terms(model, ray).sum()
    if not room < 0:
        return np.ones(values.shape, bool)
    columns = model.matrix.indices[entries, None]
    weights = (ray @ model.matrix)[columns]
    changed = weights + ray[rows, None] * (values - model.matrix.data[entries, None])
    gained = largest_terms(model, changed, model.rows + columns) - largest_terms(
        model, weights, model.rows + columns
    )
    spoiled: Flags = gained >= -room * (1 - 1e-6)
    return spoiled
