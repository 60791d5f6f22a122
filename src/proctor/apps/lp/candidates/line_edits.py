"""This module proposes edits to a single line that undo a plausible mistake and reduce infeasibility."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from proctor.apps.lp.candidates.evidence import Evidence, Proposal, Reason
from proctor.apps.lp.candidates.outlier_scores import Siblings, outlier_score
from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import (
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
from proctor.apps.lp.model.rounding import outwards, significant
from proctor.apps.lp.solvers.elastic import loosening
from proctor.apps.lp.solvers.iis import Member
from proctor.apps.lp.solvers.ranging import CLEARED, is_redundant

_DECADES = np.array([1e-3, 1e-2, 1e-1, 1e1, 1e2, 1e3])
_GUESS_REASONS: tuple[Reason, ...] = ("sign", *("decade",) * 6, *("sibling",) * 10, *("typical",) * 2)
# An edit that lowers an outlier score by this much is tried even if it cannot be enough alone.
_MIN_GAIN = 0.7
_PER_LIMIT = 4
_PER_ROW = 3
_SOLVES_PER_ROW = 8
_MAX_SOLVES = 160
_MAX_ENTRIES = 3000
_MAX_ELASTIC = 3
_MAX_MISSING = 6


@dataclass(frozen=True)
class _Guesses:
    """These are values to try in some slots, and how far each lowers the outlier score. [slots, guesses]."""

    values: Floats
    gains: Floats

    @classmethod
    def of(cls, siblings: Siblings, slots: Indices, wanted: Callable[[Floats], Flags]) -> "_Guesses":
        """Make the guesses for these slots. One that is not `wanted` has a gain of minus infinity."""
        old = siblings.values[slots, None]
        usual = siblings.usual(slots)
        values = 0.0 + np.hstack([
            -old,
            old * _DECADES,
            usual,
            np.copysign(usual[:, ::3], old),
            significant(siblings.typical(slots)[:, :2], 2),
        ])  # fmt: skip
        places, guesses = np.nonzero((values != old) & wanted(values))
        tried = np.append(slots, slots[places])
        scores = outlier_score(
            siblings.groups(slots)[np.append(np.arange(len(slots)), places)],
            siblings.compare(tried, np.append(old, significant(values[places, guesses], 12))),
        )
        gains = np.full(values.shape, -np.inf)
        gains[places, guesses] = scores[places] - scores[len(slots) :]
        return cls(values, gains)

    def value(self, index: int, guess: int) -> float:
        return float(f"{self.values[index, guess]:.12g}")

    def reasons(self, index: int, value: float) -> frozenset[Reason]:
        close = 1e-11 * abs(value)
        own = zip(_GUESS_REASONS, self.values[index].tolist(), strict=True)
        return frozenset(
            reason for reason, guess in own if guess == value or abs(guess - value) < close < np.inf
        )


def propose(evidence: Evidence) -> list[Proposal]:
    model = evidence.model
    slack = evidence.slack
    proposals = [*_limit_edits(evidence), *_coefficient_edits(evidence), *_missing_terms(evidence)]
    if slack.is_integer:
        # An integer line cannot take every value within its reach.
        proposals = [proposal for proposal in proposals if slack.trial(proposal.step) == CLEARED]
        loose = (Edit("type", line) for line, part in slack.reach if part == "integer")
        proposals += [Proposal((edit,), frozenset({"type"}), CLEARED) for edit in loose]
    offered = {proposal.step for proposal in proposals}
    for line in np.argsort(-np.abs(slack.violations), kind="stable")[:_MAX_ELASTIC].tolist():
        gap = slack.violations[line]
        if gap and (step := (loosening(model, line, gap),)) not in offered:
            left = slack.before._replace(total=slack.before.total - abs(gap), broken=slack.before.broken - 1)
            proposals.append(Proposal(step, frozenset({"elastic"}), left))
    return proposals


def _limit_edits(evidence: Evidence) -> Iterator[Proposal]:
    """Propose new right-hand sides, bounds and senses."""
    slack = evidence.slack
    siblings = evidence.siblings
    members = [member for member in (*slack.reach, *slack.gaps) if member.part != "integer"]
    changes = []
    rising = []
    for member in members:
        weight = evidence.weights[member.line]
        # An integer IIS has no weights, so the line's feasible range gives the direction.
        rising.append(weight > 0 if weight or member not in slack.reach else _lies_above(evidence, member))
        is_ranged = member.part == "row" and siblings.senses[member.line] == RANGED
        side: Change = "upper" if rising[-1] else "lower"
        changes.append(side if is_ranged else evidence.active_limit(member))
    slots = np.array(
        [siblings.slot(Edit(change, each.line)) for each, change in zip(members, changes, strict=True)],
        np.int64,
    )
    old = siblings.values[slots, None]
    up = np.array(rising, bool)[:, None]
    either = np.array([slack.is_integer and change == "both" for change in changes], bool)[:, None]
    guesses = _Guesses.of(siblings, slots, lambda values: ((values > old) == up) | either)
    for index, (member, change) in enumerate(zip(members, changes, strict=True)):
        ranked = np.argsort(-guesses.gains[index], kind="stable")[: np.isfinite(guesses.gains[index]).sum()]
        gains = {
            Edit(change, member.line, guesses.value(index, guess)): guesses.gains[index, guess]
            for guess in ranked.tolist()
        }
        for proposal in _moves_of(evidence, member, gains):
            edit = proposal.step[0]
            reasons = frozenset() if edit.change == "sense" else guesses.reasons(index, edit.new)
            yield proposal._replace(reasons=proposal.reasons | reasons)


def _lies_above(evidence: Evidence, member: Member) -> bool:
    model = evidence.model
    line = member.line
    return not (evidence.slack.reach[member][1] < model.lower[line] or np.isinf(model.upper[line]))


def _moves_of(evidence: Evidence, member: Member, guesses: dict[Edit, float]) -> Iterator[Proposal]:
    """Propose edits to one member. Only those that fall outside its feasible range need a solve."""
    model = evidence.model
    slack = evidence.slack
    line = member.line
    lower, upper = model.limits(line)
    is_known = member in slack.reach
    if is_known:
        least, most = slack.reach[member]
        gap = most - lower if most < lower else least - upper if least > upper else 0.0
    else:
        gap = slack.gaps[member]
        least = most = (upper if gap > 0 else lower) + gap if gap else np.nan

    # A row whose limit becomes infinite has been dropped, which is an action of its own.
    edits = [
        edit for edit in guesses if _is_sound(model, edit) and (line >= model.rows or np.isfinite(edit.new))
    ]
    found: dict[Edit, frozenset[Reason]] = {}
    found |= dict.fromkeys(
        [edit for edit in edits if _within(model, edit, least, most)][:_PER_LIMIT], frozenset()
    )
    promising = [edit for edit in edits if edit not in found and guesses[edit] > _MIN_GAIN]
    found |= dict.fromkeys(promising[: 1 if found else 3], frozenset())
    if gap:
        # Where there is room, an equality moves to a short number too.
        short = outwards(lower + gap, up=gap > 0, step=gap) if lower == upper else np.nan
        found[Edit("both", line, short) if least <= short <= most else loosening(model, line, gap)] = (
            frozenset({"least"})
        )
    if member.part == "row" and evidence.siblings.senses[line] != RANGED:
        flips = (Edit("sense", line, sense) for sense in (AT_MOST, AT_LEAST))
        is_outlier = lower != upper and evidence.outlier_score[line, 1] > _MIN_GAIN
        found |= {
            edit: frozenset({"sense"})
            for edit in flips
            if _is_sound(model, edit) and (is_outlier or _within(model, edit, least, most))
        }
    for edit, reasons in found.items():
        if "least" in reasons or _within(model, edit, least, most):
            redundant = is_known and is_redundant(*limits_after(edit, lower, upper), least, most)
            yield Proposal((edit,), reasons, slack.left[line], redundant)
        else:
            yield Proposal((edit,), reasons, slack.trial((edit,)))


def _is_sound(model: Model, edit: Edit) -> bool:
    """Tell whether an edit changes the limits, and leaves the line some possible value."""
    before = model.lower[edit.line], model.upper[edit.line]
    lower, upper = limits_after(edit, *before)
    return not ((lower, upper) == before or lower > upper or lower == np.inf or upper == -np.inf)


def _within(model: Model, edit: Edit, least: float, most: float) -> bool:
    lower, upper = limits_after(edit, *model.limits(edit.line))
    return bool(lower <= most + 1e-9 * (1 + abs(lower)) and upper >= least - 1e-9 * (1 + abs(upper)))


def _coefficient_edits(evidence: Evidence) -> Iterator[Proposal]:
    """Propose coefficients. Each needs a solve, so only the best that weaken the proof are tried."""
    model = evidence.model
    slack = evidence.slack
    siblings = evidence.siblings
    alone = np.zeros(len(model.names), bool)
    alone[[member.line for member in slack.reach]] = True
    tried = np.isin(evidence.entry_rows, list(slack.left))
    tried &= alone[evidence.entry_rows] | (evidence.entry_outlier_score > 2 * _MIN_GAIN)
    tried &= ~evidence.protected[model.rows + model.matrix.indices[evidence.entries]]
    places = np.flatnonzero(tried)
    places = places[np.argsort(-evidence.entry_outlier_score[places], kind="stable")[:_MAX_ENTRIES]]
    if not len(places):
        return
    entries = evidence.entries[places]
    rows = evidence.entry_rows[places]
    columns = model.matrix.indices[entries]
    old = model.matrix.data[entries, None]

    def proof_reduction(values: Floats) -> Floats:
        if not evidence.contradiction > 0:
            return np.ones(values.shape)
        return (
            evidence.proof_reduction(rows[:, None], columns[:, None], values - old) / evidence.contradiction
        )

    guesses = _Guesses.of(
        siblings, siblings.entry_slots(entries), lambda values: proof_reduction(values) > 1e-6
    )
    enough = (proof_reduction(guesses.values) > 1 - 1e-6) & alone[rows, None]
    viable = np.isfinite(guesses.gains) & (enough | (guesses.gains > _MIN_GAIN))
    seen: set[Edit] = set()
    solves, kept = np.zeros((2, model.rows), int)
    for index, guess in np.argwhere(viable)[np.argsort(-guesses.gains[viable], kind="stable")].tolist():
        row = int(rows[index])
        if solves[row] >= (_SOLVES_PER_ROW if alone[row] else _PER_ROW) or kept[row] >= _PER_ROW:
            continue
        edit = Edit("coefficient", row, guesses.value(index, guess), int(columns[index]))
        if edit in seen or not 1e-8 < abs(edit.new) < 1e14:
            continue
        seen.add(edit)
        solves[row] += 1
        left = slack.trial((edit,))
        if left == CLEARED or (guesses.gains[index, guess] > _MIN_GAIN and left.total < slack.before.total):
            kept[row] += 1
            yield Proposal((edit,), guesses.reasons(index, edit.new), left)
        if len(seen) >= _MAX_SOLVES:
            return


def _missing_terms(evidence: Evidence) -> Iterator[Proposal]:
    """Propose a term for a row that has fewer than its family, on a column that is used less too."""
    model = evidence.model
    slack = evidence.slack
    families = families_of(evidence.model)
    lengths = np.diff(model.matrix.indptr)
    kinds = families.numbers[model.rows :]
    solves = 0
    for row in (line for line in slack.left if line < model.rows):
        relatives = families.members(row)
        if 2 * np.count_nonzero(lengths[relatives] > lengths[row]) < len(relatives):
            continue
        inside = families.numbers[model.entry_rows()] == families.numbers[row]
        columns = model.matrix.indices[inside]
        values = model.matrix.data[inside]
        uses = np.bincount(columns, minlength=model.columns)
        sizes = families.sizes[kinds]
        short = np.bincount(kinds, uses)[kinds] / sizes - uses
        short[list(model.terms(row))] = 0
        short[evidence.protected[model.rows :]] = 0
        for column in np.argsort(-short, kind="stable")[: min(3, np.count_nonzero(short > 0.45))].tolist():
            usual = values[kinds[columns] == kinds[column]]
            # The sign that helps is the one against the row's active limit.
            usual = usual[usual * evidence.weights[row] <= 0]
            if not len(usual) or (solves := solves + 1) > _MAX_MISSING:
                continue
            step = (Edit("coefficient", row, float(np.sort(usual)[len(usual) // 2]), column),)
            if (left := slack.trial(step)).total < slack.before.total * (1 - 1e-9):
                yield Proposal(step, frozenset({"missing"}), left)
