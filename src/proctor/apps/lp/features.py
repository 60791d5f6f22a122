"""What the networks see of each move: numbers that mean the same in a model of any size, scale or order."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from proctor.apps.lp.conflict import Conflict, proof_terms
from proctor.apps.lp.model import AT_LEAST, AT_MOST, EQUAL, RANGED, Edit, Floats, Model
from proctor.apps.lp.proposals import REASONS, Proposal
from proctor.apps.lp.siblings import VIEWS, Siblings, oddness
from proctor.apps.lp.slack import Slack

Kind: TypeAlias = Literal[
    "conflict",
    "slack",
    "reset",
    "submit",
    "name",
    "drop",
    "relax",
    "rhs",
    "sense",
    "coefficient",
    "bound",
    "type",
]
KINDS: tuple[Kind, ...] = (
    *("conflict", "slack", "reset", "submit", "name", "drop"),
    *("relax", "rhs", "sense", "coefficient", "bound", "type"),
)
HISTORY_FEATURES = 9
LINE_FEATURES = 26
EDIT_FEATURES = len(REASONS) + 14 + 15 * VIEWS
FEATURES = HISTORY_FEATURES + len(KINDS) + LINE_FEATURES + EDIT_FEATURES


class Move(NamedTuple):
    """Something that the player can do now."""

    kind: Kind
    line: int = -1
    edit: Edit | None = None
    gain: float = 0.0
    """How much less odd among its siblings the edit makes the number."""
    proposal: Proposal | None = None


def line_features(model: Model, conflict: Conflict, slack: Slack | None) -> dict[int, list[float]]:
    """For each line in the conflict or in the elastic relaxation: what it is, and how far it has to move."""
    senses = model.senses()
    degrees = np.concatenate(
        [np.diff(model.matrix.indptr), np.bincount(model.matrix.indices, minlength=model.columns)]
    )
    gaps = np.zeros(len(senses)) if slack is None else np.abs(slack.violations)
    reach = {} if slack is None else {member.line: ends for member, ends in slack.reach.items()}
    members, pushes = set(conflict.lines), _pushes(model, conflict)
    rows_able = sum(line < model.rows for line in reach)
    shared = [
        _count(len(members)),
        _count(rows_able),
        _count(len(reach) - rows_able),
        _count(int(np.count_nonzero(gaps))),
    ]
    worst = gaps.max() or 1.0
    return {
        line: [
            line >= model.rows,
            line >= model.rows and model.integer[line - model.rows],
            *(senses[line] == sense for sense in (AT_MOST, EQUAL, AT_LEAST, RANGED)),
            _count(degrees[line]),
            degrees[line] == 1,
            line in members,
            gaps[line] / worst,
            pushes[line],
            abs(pushes[line]) < 1e-9,
            *shared,
            *_reach_features(model, line, reach.get(line)),
        ]
        for line in members.union(np.flatnonzero(gaps).tolist())
    }


def edit_features(
    model: Model, proposals: Sequence[Proposal], slack: Slack, siblings: Siblings
) -> tuple[Floats, Floats]:
    """Each proposal's features, [proposals, EDIT_FEATURES], and its gain, [proposals]."""
    slots = np.array([siblings.slot(proposal.edit) for proposal in proposals], np.int64)
    old, new = siblings.values[slots], np.array([proposal.edit.new for proposal in proposals], np.float64)
    groups, before, after = siblings.groups(slots), siblings.compare(slots, old), siblings.compare(slots, new)
    odd_before, odd_after = oddness(groups, before), oddness(groups, after)
    gains = np.where([proposal.edit.change != "type" for proposal in proposals], odd_before - odd_after, 0.0)

    others, distinct, spread = np.moveaxis(groups, -1, 0)
    views = [np.minimum(np.log1p(others) / 3, 1.6), distinct / np.maximum(others, 1), _squash(spread)]
    for equal, same_sign, distance, below, above, applies in (
        np.moveaxis(each, -1, 0) for each in (before, after)
    ):
        views += [
            equal / np.maximum(others, 1),
            np.minimum(equal, 3) / 3,
            same_sign / np.maximum(others, 1),
            _squash(distance),
            _squash(np.abs(distance) / (spread + 0.1)),
            applies * (_squash(10 * np.minimum(below, above)) - 0.3),
        ]
    own = [
        [
            *(reason in proposal.reasons for reason in REASONS),
            *_change_features(was, proposal.edit),
            *_room_features(model, proposal, slack),
        ]
        for was, proposal in zip(old.tolist(), proposals, strict=True)
    ]
    summary = np.column_stack(
        [odd_before / 4, odd_after / 4, gains / 3, _squash(gains.max(initial=0) - gains)]
    )
    return np.hstack([np.reshape(own, (len(proposals), len(REASONS) + 10)), summary, *views]), gains


def feature_rows(moves: Sequence[Move], lines: dict[int, list[float]], edits: Floats) -> NDArray[np.float32]:
    """A row for each move, its history left blank. The moves with `edits` come last."""
    rows = np.zeros((len(moves), FEATURES), np.float32)
    rows[np.arange(len(moves)), [HISTORY_FEATURES + KINDS.index(move.kind) for move in moves]] = 1
    start = HISTORY_FEATURES + len(KINDS)
    blank = [0.0] * LINE_FEATURES
    rows[:, start : start + LINE_FEATURES] = [lines.get(move.line, blank) for move in moves]
    rows[len(moves) - len(edits) :, start + LINE_FEATURES :] = edits
    return rows


def _pushes(model: Model, conflict: Conflict) -> Floats:
    """Each limit's signed part in the contradiction, the largest being 1. A limit of zero has none."""
    if conflict.multipliers is None:
        return np.zeros(len(model.names))
    parts: Floats = np.nan_to_num(-proof_terms(model, conflict.multipliers), posinf=0.0, neginf=0.0)
    return parts / (np.abs(parts).max() or 1.0)


def _reach_features(model: Model, line: int, reach: tuple[float, float] | None) -> list[float]:
    if reach is None:
        return [0.0] * 10
    too_high = reach[1] < model.lower[line] or np.isinf(model.upper[line])
    limit, (near, far) = (model.lower[line], reach[::-1]) if too_high else (model.upper[line], reach)
    near, far = (0.0 if abs(end) < 1e-9 else end for end in (near, far))
    return [
        1.0,
        too_high,
        np.sign(limit),
        np.sign(near),
        limit == 0,
        near == 0,
        _squash(_decades_apart(limit, near)),
        _relative(limit, near),
        _relative(near, far),
        np.isinf(far),
    ]


def _change_features(old: float, edit: Edit) -> list[float]:
    new = edit.new
    if edit.change in ("sense", "type"):
        return [0.0] * 7
    apart = _decades_apart(old, new)
    return [
        _squash(apart),
        _squash(abs(apart)),
        old == 0,
        new == 0,
        np.isinf(new),
        abs(old) == 1,
        abs(new) == 1,
    ]


def _room_features(model: Model, proposal: Proposal, slack: Slack) -> list[float]:
    """Whether the edit clears the conflict, whether it makes its line redundant, and its room to spare."""
    edit = proposal.edit
    if proposal.member is None or edit.change in ("coefficient", "type"):
        return [proposal.member is not None, 0.0, 0.0]
    least, most = slack.reach[proposal.member]
    near = most if most < model.lower[edit.line] else least
    return [
        1.0,
        proposal.redundant,
        0.0 if edit.change == "sense" else _relative(near, edit.new),
    ]


def _decades_apart(first: float, second: float) -> float:
    return (
        float(np.log10(abs(first / second))) if 0 < abs(first) < np.inf and 0 < abs(second) < np.inf else 0.0
    )


def _relative(first: float, second: float) -> float:
    """0 for equal values, 1 beside zero or infinity, and up to 2 for opposite signs."""
    scale = max(abs(first), abs(second))
    return 1.0 if scale == np.inf else abs(first - second) / scale if scale else 0.0


def _count(number: int) -> float:
    """Saturates, so that a model far larger than any in training still looks like a large one."""
    return min(float(np.log1p(number)) / 3, 1.3)


def _squash(values: Any) -> Any:
    return np.tanh(np.arcsinh(values) / 2) * 2
