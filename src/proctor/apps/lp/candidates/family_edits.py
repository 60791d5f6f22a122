"""This module proposes edits to a family or a slice of one, as a wrong unit or a wrong input needs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise

import numpy as np

from proctor.apps.lp.candidates.evidence import Evidence, Proposal, Reason
from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, Edit, Floats
from proctor.apps.lp.model.shared_parameters import Parameter, parameters_at
from proctor.apps.lp.solvers.elastic import Infeasibility
from proctor.apps.lp.solvers.iis import largest_terms

_GROWING = np.array([1.1, 1.25, 1.6, 2, 2.5, 4, 5, 10, 20, 100, 1000])
_DECADES = (1e-3, 1e-2, 1e-1, 1e1, 1e2, 1e3)
_MAX_FAMILIES = 5
_MAX_COEFFICIENTS = 3


def family_edits(evidence: Evidence, *, by_size: bool) -> list[Proposal]:
    """Propose edits to shared parameters. `by_size` adds members whose magnitude sets them apart."""
    known: dict[object, Parameter] = {}
    for place in (*_limits(evidence), *islice(_coefficients(evidence), _MAX_COEFFICIENTS)):
        for parameter in parameters_at(evidence.model, place, ~evidence.protected, by_size=by_size):
            known.setdefault(parameter.key, parameter)
    slack = evidence.slack
    return [
        proposal
        for parameter in known.values()
        for proposal in (_flips if parameter.change == "sense" else _scalings)(evidence, parameter)
        if proposal.left.total < slack.before.total * (1 - 1e-9)
    ]


def _limits(evidence: Evidence) -> Iterator[Edit]:
    """Yield the nonzero limit with the highest outlier score, and the sense, of each family in the IIS."""
    model = evidence.model
    families = families_of(evidence.model)
    members = [
        member
        for member in evidence.iis.members
        if member.part != "integer" and member.line in evidence.slack.left
    ]
    seen: dict[tuple[int, str], Edit] = {}
    for member in sorted(members, key=lambda member: -evidence.outlier_score[member.line, 0]):
        line = member.line
        change = evidence.active_limit(member)
        if (model.upper if change == "upper" else model.lower)[line]:
            seen.setdefault((families.numbers[line], change), Edit(change, line))
        if member.part == "row" and evidence.siblings.senses[line] in (AT_MOST, AT_LEAST):
            seen.setdefault((families.numbers[line], "sense"), Edit("sense", line))
    return islice(seen.values(), 2 * _MAX_FAMILIES)


def _coefficients(evidence: Evidence) -> Iterator[Edit]:
    """Yield the highest outlier among the terms that join each pair of families, ignoring ±1."""
    model = evidence.model
    numbers = families_of(evidence.model).numbers
    seen = set()
    data = np.flatnonzero(np.abs(model.matrix.data[evidence.entries]) != 1)
    for place in data[np.argsort(-evidence.entry_outlier_score[data], kind="stable")].tolist():
        row = int(evidence.entry_rows[place])
        column = int(model.matrix.indices[evidence.entries[place]])
        if (block := (numbers[row], numbers[model.rows + column])) not in seen:
            seen.add(block)
            yield Edit("coefficient", row, column=column)


def _flips(evidence: Evidence, parameter: Parameter) -> Iterator[Proposal]:
    """Propose to flip or drop a whole family. A sense is written once, so a slice is never flipped."""
    if len(parameter.rest):
        return
    slack = evidence.slack
    lines = parameter.lines.tolist()
    step = parameter.scaled(-1)
    yield Proposal(step, frozenset({"sense"}), slack.trial(step), parameter=parameter)
    step = tuple(Edit("drop", line) for line in lines)
    yield Proposal(step, frozenset({"drop"}), slack.trial(step), redundant=True, parameter=parameter)


def _scalings(evidence: Evidence, parameter: Parameter) -> Iterator[Proposal]:
    """Propose factors that weaken the proof: the mildest, the one past which none helps, a power of ten, and
    the one that matches the rest of the family.
    """

    @cache
    def left(factor: float) -> Infeasibility:
        return evidence.slack.trial(parameter.scaled(factor))

    def settled(factors: list[float]) -> float:
        for factor, further in pairwise(factors):
            if not left(factor).broken or left(further).total > left(factor).total * (1 - 1e-3):
                return factor
        return factors[-1]

    def narrowed(factors: list[float]) -> float:
        """Bisect towards the smallest factor that is enough, as a larger one makes rows redundant."""
        enough = settled(factors)
        short = factors[max(0, factors.index(enough) - 1)]
        for _ in range(2 * (short != enough)):
            between = float(f"{(short * enough) ** 0.5:.2g}")
            is_enough = left(between).total <= left(enough).total * (1 + 1e-3)
            short, enough = (short, between) if is_enough else (between, enough)
        return enough

    reasons: dict[float, set[Reason]] = defaultdict(set)
    for series in (_GROWING, 1 / _GROWING):
        helpful = series[
            _proof_reduction(evidence, parameter, series) >= evidence.contradiction * (1 - 1e-6)
        ].tolist()
        if helpful:
            reasons[helpful[0]].add("least")
            reasons[narrowed(helpful[::2])].add("least")
        if decades := [factor for factor in helpful if factor in _DECADES]:
            reasons[settled(decades)].add("decade")
    further: list[tuple[float, Reason]] = [] if reasons else [(-1.0, "sign")]
    if len(parameter.rest):
        usual, own = (float(np.sort(each)[len(each) // 2]) for each in (parameter.rest, parameter.values))
        is_constant = np.ptp(parameter.values) == 0
        further.append((usual / own, "sibling") if is_constant else (float(f"{usual / own:.2g}"), "typical"))
    for factor, reason in further:
        if factor != 1 and _proof_reduction(evidence, parameter, np.array([factor]))[0] > 0:
            reasons[factor].add(reason)
    for factor, own_reasons in reasons.items():
        yield Proposal(parameter.scaled(factor), frozenset(own_reasons), left(factor), parameter=parameter)


def _proof_reduction(evidence: Evidence, parameter: Parameter, factors: Floats) -> Floats:
    """Return how much each factor reduces the proof's contradiction, or infinity if there is no proof."""
    if not evidence.contradiction > 0:
        return np.full(len(factors), np.inf)
    model = evidence.model
    weights = evidence.weights[parameter.lines]
    if parameter.change != "coefficient":
        active_limit = {"upper": weights > 0, "lower": weights < 0}.get(parameter.change, weights != 0)
        eased: Floats = (factors - 1) * (weights * parameter.values)[active_limit].sum()
        return eased
    moved = np.bincount(parameter.columns, weights * parameter.values)
    lines = model.rows + np.flatnonzero(moved)
    before = evidence.weights[lines]
    after = before - np.outer(factors - 1, moved[moved != 0])
    gains: Floats = (largest_terms(model, after, lines) - largest_terms(model, before, lines)).sum(axis=1)
    return gains
