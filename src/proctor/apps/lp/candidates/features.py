"""This module computes each move's features, which do not depend on a model's size, scale or order."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from proctor.apps.lp.candidates.evidence import REASONS, Evidence, Proposal
from proctor.apps.lp.candidates.outlier_scores import VIEWS, outlier_score
from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, EQUAL, RANGED, Edit, Floats, Indices, Model, Step
from proctor.apps.lp.solvers.elastic import Infeasibility
from proctor.apps.lp.solvers.iis import IIS, proof_terms
from proctor.apps.lp.solvers.ranging import SlackAnalysis

Kind: TypeAlias = Literal[
    "conflict", "slack", "reset", "submit", "echo", "name", "drop",
    "relax", "rhs", "sense", "coefficient", "bound", "type",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
HISTORY_FEATURES = 9
_CHECKED_FEATURES = 30
_FAMILY_FEATURES = 13
LINE_FEATURES = 15 + _CHECKED_FEATURES
_OWN_FEATURES = len(REASONS) + 15 + _FAMILY_FEATURES
EDIT_FEATURES = _OWN_FEATURES + 4 + 15 * VIEWS
FEATURES = HISTORY_FEATURES + len(KINDS) + LINE_FEATURES + EDIT_FEATURES


class Move(NamedTuple):
    """A move is an action that is available now. A step on several lines has the first as its `line`."""

    kind: Kind
    line: int = -1
    step: Step = ()
    gain: float = 0.0
    """This is how much the edit lowers the number's outlier score."""
    proposal: Proposal | None = None


def line_features(model: Model, iis: IIS, evidence: Evidence | None) -> dict[int, list[float]]:
    """Describe each line that is in the IIS or is violated in the elastic relaxation."""
    senses = model.senses()
    families = families_of(model)
    degrees = np.append(
        np.diff(model.matrix.indptr), np.bincount(model.matrix.indices, minlength=model.columns)
    )
    members = iis.lines
    proof_shares = _proof_shares(model, iis)
    gaps = np.zeros(0) if evidence is None else np.abs(evidence.slack.violations)
    worst = np.argsort(-gaps, kind="stable")[:20]
    lines = np.union1d(members, worst[gaps[worst] > 0]).astype(int)
    family = families.numbers[lines]
    sizes = families.sizes[family]
    in_iis = np.bincount(families.numbers[members], minlength=family.max() + 1)[family]
    columns = [
        lines >= model.rows,
        np.append(np.zeros(model.rows), model.integer)[lines],
        *(senses[lines] == sense for sense in (AT_MOST, EQUAL, AT_LEAST, RANGED)),
        _count(degrees[lines]),
        degrees[lines] == 1,
        np.isin(lines, members),
        proof_shares[lines],
        np.abs(proof_shares[lines]) < 1e-9,
        np.full(len(lines), _count(len(members))),
        _count(sizes - 1),
        in_iis / sizes,
        _squash(
            3 * np.log((1 + degrees[lines]) / (1 + np.bincount(families.numbers, degrees)[family] / sizes))
        ),
    ]
    rest = (
        np.zeros((len(lines), _CHECKED_FEATURES)) if evidence is None else _checked_features(evidence, lines)
    )
    return dict(zip(lines.tolist(), np.column_stack([*columns, rest]).tolist(), strict=True))


def _checked_features(evidence: Evidence, lines: Indices) -> Floats:
    model = evidence.model
    slack = evidence.slack
    families = families_of(evidence.model)
    gaps = np.abs(slack.violations)
    family = families.numbers[lines]
    broken = np.bincount(families.numbers, gaps > 0)[family]
    reach = {line: (need, need) for line, need in slack.needs.items()}
    reach |= {member.line: ends for member, ends in slack.reach.items()}
    able = [member.line for member in slack.reach]
    rows_able = sum(line < model.rows for line in able)
    shared = [_count(rows_able), _count(len(able) - rows_able), _count(slack.before.broken)]
    scores = evidence.outlier_score[lines] / 4
    own = [
        [
            line in able,
            line in slack.left,
            *_infeasibility_features(slack, slack.left.get(line, slack.before)),
            *shared,
            *_reach_features(model, line, reach.get(line)),
        ]
        for line in lines.tolist()
    ]
    return np.column_stack([
        gaps[lines] / (gaps.max() or 1.0),
        gaps[lines] > 0,
        broken / families.sizes[family],
        broken / slack.before.broken,
        _count(broken),
        scores,
        scores.max(axis=1) - scores.max(),
        np.full(len(lines), scores.max()),
        own,
    ])  # fmt: skip


def edit_features(evidence: Evidence, proposals: Sequence[Proposal]) -> tuple[Floats, Floats]:
    """Return each proposal's features, [proposals, EDIT_FEATURES], and its gain, [proposals]."""
    siblings = evidence.siblings
    edits = [proposal.step[0] for proposal in proposals]
    slots = np.array([siblings.slot(edit) for edit in edits], np.int64)
    unslotted = np.array([bool(each.reasons & {"type", "missing", "drop"}) for each in proposals], bool)
    old = siblings.values[slots]
    new = np.where(unslotted, old, np.array([edit.new for edit in edits], np.float64))
    groups = siblings.groups(slots)
    before = siblings.compare(slots, old)
    after = siblings.compare(slots, new)
    score_before = outlier_score(groups, before)
    score_after = outlier_score(groups, after)
    gains = score_before - score_after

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
            *_change_features(was, proposal.step[0], becomes),
            *_margin_features(evidence, proposal),
            *_infeasibility_features(evidence.slack, proposal.left),
            *_family_features(evidence, proposal),
        ]
        for was, becomes, proposal in zip(old.tolist(), new.tolist(), proposals, strict=True)
    ]
    summary = [score_before / 4, score_after / 4, gains / 3, _squash(gains.max(initial=0) - gains)]
    return np.hstack([np.reshape(own, (len(edits), _OWN_FEATURES)), np.column_stack(summary), *views]), gains


def feature_rows(moves: Sequence[Move], lines: dict[int, list[float]], edits: Floats) -> NDArray[np.float32]:
    """Return a row of features for each move, with the history blank. The moves with `edits` are last."""
    rows = np.zeros((len(moves), FEATURES), np.float32)
    rows[np.arange(len(moves)), [HISTORY_FEATURES + KINDS.index(move.kind) for move in moves]] = 1
    start = HISTORY_FEATURES + len(KINDS)
    blank = [0.0] * LINE_FEATURES
    rows[:, start : start + LINE_FEATURES] = [lines.get(move.line, blank) for move in moves]
    rows[len(moves) - len(edits) :, start + LINE_FEATURES :] = edits
    return rows


def _infeasibility_features(slack: SlackAnalysis, left: Infeasibility) -> list[float]:
    """Describe the remaining infeasibility, also relative to the best line's, so small faults show."""
    before = slack.before
    most = before.total - min((each.total for each in slack.left.values()), default=0.0)
    eased = before.total - left.total
    return [
        not left.broken,
        min(left.total / before.total, 2.0),
        max(-1.0, min(eased / most, 2.0)) if most > 0 else 0.0,
        max(-3, min(before.broken - left.broken, 6)) / 3,
        min(left.broken / before.broken, 2.0),
    ]


def _family_features(evidence: Evidence, proposal: Proposal) -> list[float]:
    """Compare a parameter with the rest of its family, since its own members agree with each other."""
    if (parameter := proposal.parameter) is None:
        return [0.0] * _FAMILY_FEATURES
    values = parameter.values.tolist()
    rest = parameter.rest.tolist()
    lines = parameter.lines
    old = values[0]
    new = proposal.step[0].new or values[0]
    sizes = [math.log10(abs(value)) for value in rest]
    own = fmean(math.log10(abs(value)) for value in values)
    apart = own - fmean(sizes) if rest else 0.0
    moved = apart + math.log10(abs(new / old)) if rest else 0.0
    spread = 0.1 + (max(sizes) - min(sizes)) / 2 if rest else 1.0
    return [
        1.0,
        _count(len(values)),
        len(values) / (len(values) + len(rest)),
        not rest,
        min(values) == max(values),
        np.count_nonzero(evidence.slack.violations[lines]) / len(lines),
        np.count_nonzero(evidence.weights[lines]) / len(lines),
        _squash(abs(apart)),
        _squash(abs(moved)),
        _squash(abs(apart) / spread),
        _squash(abs(moved) / spread),
        rest.count(new) / max(1, len(rest)),
        _squash(own / 2),
    ]


def _proof_shares(model: Model, iis: IIS) -> Floats:
    """Return each limit's signed term in the Farkas proof, scaled so that the largest is 1."""
    if iis.multipliers is None:
        return np.zeros(len(model.names))
    parts: Floats = np.nan_to_num(-proof_terms(model, iis.multipliers), posinf=0.0, neginf=0.0)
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


def _change_features(old: float, edit: Edit, new: float) -> list[float]:
    if edit.change == "sense" or old == new:
        return [0.0] * 7
    apart = _decades_apart(old, new)
    return [
        _squash(apart),
        _squash(abs(apart)),
        old == 0,
        new == 0,
        math.isinf(new),
        abs(old) == 1,
        abs(new) == 1,
    ]


def _margin_features(evidence: Evidence, proposal: Proposal) -> list[float]:
    """Say if an edit helps all that its line can, if it makes it redundant, and how far it overshoots."""
    edit = proposal.step[0]
    slack = evidence.slack
    own = slack.left.get(edit.line, slack.before)
    features = [own != slack.before and proposal.left.total <= own.total * (1 + 1e-9), proposal.redundant]
    if edit.change not in ("lower", "upper", "both") or edit.line not in slack.needs:
        return [*features, 0.0]
    return [*features, _relative(slack.needs[edit.line], edit.new)]


def _decades_apart(first: float, second: float) -> float:
    return math.log10(abs(first / second)) if 0 < abs(first) < np.inf and 0 < abs(second) < np.inf else 0.0


def _relative(first: float, second: float) -> float:
    """Return a relative difference: 0 if equal, 1 against zero or infinity, up to 2 for opposite signs."""
    scale = max(abs(first), abs(second))
    return 1.0 if scale == np.inf else abs(first - second) / scale if scale else 0.0


def _count(number: Any) -> Any:
    """Scale a count so that it saturates, and a huge model looks like the largest of training."""
    return np.minimum(np.log1p(number) / 3, 1.3)


def _squash(values: Any) -> Any:
    """Compute 2 tanh(asinh(x) / 2), in a form that is quick for floats and arrays alike."""
    return 2 * values / (1 + (1 + values * values) ** 0.5)
