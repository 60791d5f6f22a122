"""This module proposes mistakes in a whole rule or variable: its sense, its domain, or that it exists at
all."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from proctor.apps.lp.causes.certificates import Certificates
from proctor.apps.lp.causes.hypothesis import Hypothesis
from proctor.apps.lp.causes.patch import Patch
from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, EQUAL, SYMBOLS, Floats
from proctor.apps.lp.structure.indexing import Family
from proctor.apps.lp.structure.terms import Formulas, Term


class RuleHypotheses:
    def __init__(self, formulas: Formulas, certificates: Certificates) -> None:
        self.formulas = formulas
        self.indexing = formulas.indexing
        self.model = formulas.model
        self.involved = certificates.involved

    def senses(self, family: Family) -> Iterator[Hypothesis]:
        model = self.model
        senses = self.indexing.senses[family.lines]
        rhs = np.where(senses == AT_MOST, model.upper[family.lines], model.lower[family.lines])
        for old in (AT_MOST, EQUAL, AT_LEAST):
            places = np.flatnonzero(senses == old)
            involved = places[self.involved[family.lines[places]]]
            if not len(involved):
                continue
            alone = (
                [involved[[place]] for place in range(len(involved))]
                if len(involved) <= 2 < len(places)
                else []
            )
            for own in (places, *alone):
                lines = family.lines[own]
                for new in {AT_MOST, AT_LEAST} - {old}:
                    lower = np.where(new == AT_MOST, -np.inf, rhs[own])
                    upper = np.where(new == AT_LEAST, np.inf, rhs[own])
                    where = self.formulas.lines_text(family, lines)
                    text = f"{where} has {SYMBOLS[old]} where {SYMBOLS[new]} is meant."
                    others = np.delete(senses, own)
                    traits = {
                        "was_equal": old == EQUAL,
                        "old_equal": np.count_nonzero(others == old) / max(1, len(others)),
                        "new_equal": np.count_nonzero(others == new) / max(1, len(others)),
                    }
                    yield Hypothesis(
                        "sense", ("sense", lines.tobytes()), text, Patch(lines, lower, lines, upper), traits
                    )
        if (is_set := np.isfinite(rhs) & (rhs != 0) & (np.abs(senses) < 2)).any():
            lines = family.lines[is_set]
            patch = Patch(lines, _negated(model.lower[lines]), lines, _negated(model.upper[lines]))
            text = (
                f"The constant in {self.formulas.head(family)} has the wrong sign, or is on the wrong side."
            )
            yield Hypothesis(
                "sign", ("constant", family), text, patch, {"share_of_term": float(is_set.mean())}
            )

    def rules(self, family: Family) -> Iterator[Hypothesis]:
        head = self.formulas.head(family)
        text = f"The rule {head} is too strict, or does not belong. The repair switches it off."
        yield Hypothesis("rule", ("rule", family), text, Patch.of_limits("drop", family.lines, 0))
        terms = self.formulas.terms(family)
        if len(terms) == 1 and len(terms[0].entries) == len(family.lines):
            yield from self._mirrored_rows(family, terms[0])
        if len(family.lines) < 3:
            return
        is_involved = self.involved[family.lines]
        lengths = np.diff(self.model.matrix.indptr)[family.lines]
        parts = {"shortest rows": lengths < np.sort(lengths)[len(lengths) // 2]}
        for place, labels in enumerate(family.sets):
            own = family.labels[:, place]
            held = np.unique(own[is_involved])
            ends: Any = (
                labels[np.argsort(self.indexing.order[labels])[[0, -1]]]
                if self.indexing.is_ordered(labels)
                else []
            )
            parts |= {
                f"{place} {label} {label in ends}": own == label
                for label in held
                if len(held) == 1 or label in ends
            }
            for other in range(place):
                if np.array_equal(labels, family.sets[other]):
                    parts[f"diagonal {place} {other}"] = own == family.labels[:, other]
        for name, is_part in parts.items():
            if is_involved[is_part].any() and not is_part.all():
                lines = family.lines[is_part]
                text = f"The rule should not hold at {self.formulas.lines_text(family, lines)}."
                traits = {
                    "is_end": not name.endswith("False"),
                    "is_short": bool(parts["shortest rows"][is_part].all()),
                }
                yield Hypothesis(
                    "part of a rule",
                    ("rule", lines.tobytes()),
                    text,
                    Patch.of_limits("drop", lines, 0),
                    traits,
                )

    def _mirrored_rows(self, family: Family, term: Term) -> Iterator[Hypothesis]:
        """Where bounds are stated as rows, propose the negative of the upper bound for a lower bound of
        zero."""
        model = self.model
        if term.sign < 0 or model.lower[family.lines].any():
            return
        rows = self.formulas.entry_rows
        is_bound = (np.diff(model.matrix.indptr)[rows] == 1) & (model.matrix.data == 1)
        most = model.upper.copy()
        np.minimum.at(most, self.formulas.entry_lines[is_bound], model.upper[rows[is_bound]])
        limits = most[self.formulas.entry_lines[term.entries]]
        if np.isfinite(limits).all():
            patch = Patch.of_limits("lower", rows[term.entries], -limits)
            yield Hypothesis(
                "domain", ("rule", family), self._mirror_text(term.columns), patch, {"mirror": 1.0}
            )

    def domains(self, family: Family) -> Iterator[Hypothesis]:
        model = self.model
        lines = family.lines
        head = self.formulas.head(family)
        lower = model.lower[lines]
        upper = model.upper[lines]
        is_integer = bool(model.integer[lines - model.rows].all())
        is_binary = is_integer and bool((upper <= 1).all())
        traits = {"binary": is_binary, "integer": is_integer}
        if (is_fixed := lower == upper).any() and not is_fixed.all():
            usual = np.flatnonzero(~is_fixed)[0]
            fixed = lines[is_fixed]
            patch = Patch(fixed, np.full(len(fixed), lower[usual]), fixed, np.full(len(fixed), upper[usual]))
            text = f"{self.formulas.lines_text(family, fixed)} is fixed, and should be free like the others."
            yield Hypothesis("domain", ("fixed", family), text, patch, {**traits, "was_equal": 1.0})
        if not lower.any() and not is_binary:
            if np.isfinite(upper).all():
                patch = Patch.of_limits("lower", lines, -upper)
                yield Hypothesis(
                    "domain", ("lower", family), self._mirror_text(family), patch, {**traits, "mirror": 1.0}
                )
            else:
                text = f"{head} cannot be negative, and should be free."
                yield Hypothesis(
                    "domain", ("lower", family), text, Patch.of_limits("lower", lines, -np.inf), traits
                )
        elif np.isfinite(lower).all() and lower.any():
            text = f"The lower bound of {head} is too strict, or does not belong. The repair sets it to 0."
            yield Hypothesis(
                "rule", ("lower", family), text, Patch.of_limits("lower", lines, np.minimum(lower, 0)), traits
            )
        if np.isfinite(upper).all():
            unlimited = Patch.of_limits("upper", lines, np.inf)
            if is_binary:
                text = f"{head} is binary, and should be a general integer."
                yield Hypothesis("domain", ("upper", family), text, unlimited, {**traits, "grows": 1.0})
                text = f"{head} is binary, and should be a quantity."
                patch = Patch.joined([unlimited, Patch(continuous=lines)])
                yield Hypothesis(
                    "domain", ("upper", family), text, patch, {**traits, "grows": 1.0, "relaxes": 1.0}
                )
            else:
                text = f"The upper bound of {head} is too strict, or does not belong. The repair removes it."
                yield Hypothesis("rule", ("upper", family), text, unlimited, {**traits, "grows": 1.0})

    def relaxations(self) -> Iterator[Hypothesis]:
        model = self.model
        families = (each for each in self.indexing.families if not each.is_row)
        for family in islice((each for each in families if model.integer[each.lines - model.rows].any()), 4):
            text = f"{self.formulas.head(family)} is integer, and should be continuous."
            traits = {"binary": bool((model.upper[family.lines] <= 1).all()), "integer": 1.0, "relaxes": 1.0}
            yield Hypothesis("domain", ("type", family), text, Patch(continuous=family.lines), traits)

    def _mirror_text(self, columns: Family) -> str:
        head = self.formulas.head(columns)
        return f"{head} cannot be negative, and should run both ways, down to minus its upper bound."


def _negated(limits: Floats) -> Floats:
    return np.where(np.isfinite(limits), -limits, limits)
