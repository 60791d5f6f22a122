"""This module proposes mistakes in a term that a rule has: its sign, its index, its big-M, or that it is
there."""

from collections.abc import Iterator, Sequence

import numpy as np

from proctor.apps.lp.causes.certificates import Certificates
from proctor.apps.lp.causes.hypothesis import Hypothesis, Kind
from proctor.apps.lp.causes.missing_terms import joined_term
from proctor.apps.lp.causes.patch import Patch
from proctor.apps.lp.model.model import Indices
from proctor.apps.lp.model.rounding import digits_of
from proctor.apps.lp.structure.tables import keys_of
from proctor.apps.lp.structure.terms import Formulas, Link, Term

_MOST_FAMILIES = 96


class TermHypotheses:
    def __init__(self, formulas: Formulas, certificates: Certificates) -> None:
        self.formulas = formulas
        self.indexing = formulas.indexing
        self.model = formulas.model
        self.involved = certificates.involved

    def of(self, term: Term) -> Iterator[Hypothesis]:
        if self.involved[self.formulas.entry_rows[term.entries]].any():
            yield from self._term_changes(term)
        yield from self._shifts(term)
        yield from self._big_m(term)

    def _term_changes(self, term: Term) -> Iterator[Hypothesis]:
        text = self.formulas.term_text(term)
        head = self.formulas.head(term.rows)
        yield self._of_term(
            "sign", term, f"The term {text} in {head} has the wrong sign.", self._times(term.entries, -2)
        )
        rows = np.unique(self.formulas.entry_rows[term.entries])
        if len(term.entries) < np.diff(self.model.matrix.indptr)[rows].sum():
            fault = f"The term {text} does not belong in {head}"
            yield self._of_term("extra term", term, f"{fault}.", self._times(term.entries, -1))
        labels = self.indexing.labels_of(term.columns, self.formulas.entry_lines[term.entries])
        for first in range(labels.shape[1] * (not term.is_part)):
            for second in range(first):
                is_same = labels[:, first] == labels[:, second]
                if is_same.any() and np.array_equal(term.columns.sets[first], term.columns.sets[second]):
                    fault = f"The sum of {text} in {head} should leave out equal pairs of indices."
                    yield Hypothesis(
                        "extra term", ("diagonal", term), fault, self._times(term.entries[is_same], -1)
                    )

    def _shifts(self, term: Term) -> Iterator[Hypothesis]:
        formulas = self.formulas
        values = self.model.matrix.data[term.entries]
        for link in term.links:
            if not self.indexing.is_ordered(term.columns.sets[link.column]):
                continue
            rows, _ = formulas.join(term.rows, term.columns, term.links, cyclic=term.is_cyclic)
            is_regular = len(rows) == len(term.entries) and np.ptp(values) == 0
            for offset in {link.offset - 1, link.offset + 1, -link.offset} - {link.offset}:
                links = [each._replace(offset=offset) if each == link else each for each in term.links]
                if is_regular:
                    added = joined_term(
                        self.formulas, term.rows, term.columns, links, values[0], term.is_cyclic
                    )
                else:
                    added = Patch.joined(
                        [self._moved(term, link.column, offset - link.offset), self._boundary(term, links)]
                    )
                new = formulas.text(term.rows, term.columns, links)
                text = f"In {formulas.head(term.rows)}, {formulas.term_text(term)} should be {new}."
                patch = Patch.joined([self._times(term.entries, -1), added])
                traits = {"old_offset": float(np.sign(link.offset)), "new_offset": float(np.sign(offset))}
                traits["overlaps"] = (
                    bool(len(added.rows)) and self.formulas.is_present(added.rows, added.columns).mean() > 0.5
                )
                yield self._of_term("index", term, text, patch, **traits)

    def _moved(self, term: Term, position: int, step: int) -> Patch:
        """Return a term's entries, each moved to the column that lies some steps along an ordered set."""
        columns = term.columns
        labels = self.indexing.labels_of(columns, self.formulas.entry_lines[term.entries])
        series = columns.sets[position][np.argsort(self.indexing.order[columns.sets[position]])]
        labels[:, position] = self.formulas.moved(labels[:, position], series, step, cyclic=term.is_cyclic)
        keys = keys_of(columns.labels)
        order = np.argsort(keys)
        places = order[keys[order].searchsorted(keys_of(labels)).clip(max=len(keys) - 1)]
        exists = keys[places] == keys_of(labels)
        entries = term.entries[exists]
        rows = self.formulas.entry_rows[entries]
        return Patch(rows=rows, columns=columns.lines[places[exists]], added=self.model.matrix.data[entries])

    def _boundary(self, term: Term, links: Sequence[Link]) -> Patch:
        """Return a moved term's entries in the rows that its old offset left without any."""
        formulas = self.formulas
        rows, columns = formulas.join(term.rows, term.columns, links, cyclic=term.is_cyclic)
        is_bare = ~np.isin(rows, formulas.entry_rows[term.entries])
        rows = rows[is_bare]
        columns = columns[is_bare]
        (moved,) = set(links) - set(term.links)

        def keys(own: Indices, other: Indices) -> Indices:
            row_labels = np.delete(self.indexing.labels_of(term.rows, own), moved.row, axis=1)
            column_labels = np.delete(self.indexing.labels_of(term.columns, other), moved.column, axis=1)
            return keys_of(np.hstack([row_labels, column_labels]))

        known, firsts = np.unique(
            keys(formulas.entry_rows[term.entries], formulas.entry_lines[term.entries]), return_index=True
        )
        places = known.searchsorted(wanted := keys(rows, columns)).clip(max=len(known) - 1)
        exists = known[places] == wanted
        values = self.model.matrix.data[term.entries[firsts[places[exists]]]]
        return Patch(rows=rows[exists], columns=columns[exists], added=values)

    def _big_m(self, term: Term) -> Iterator[Hypothesis]:
        """Propose a larger big-M in every rule that has it. In M(1 - y), the right-hand side grows too."""
        model = self.model
        size = np.abs(model.matrix.data[term.entries])
        if not term.is_switch or np.ptp(size):
            return
        alike = [
            other
            for family in self.indexing.families[:_MOST_FAMILIES]
            for other in self.formulas.terms(family)
            if other.is_switch
            and other.columns is term.columns
            and (np.abs(model.matrix.data[other.entries]) == size[0]).all()
        ]
        entries = np.concatenate(
            [other.entries for other in (alike if size[0] != 1 else [term])] or [term.entries]
        )
        rows = self.formulas.entry_rows[entries]
        signs = np.sign(model.matrix.data[entries])
        upper = rows[(signs > 0) & np.isfinite(model.upper[rows])]
        lower = rows[(signs < 0) & np.isfinite(model.lower[rows])]
        for factor in (10, 100, 1000, 100_000):
            more = size[0] * (factor - 1)
            patch = Patch(
                lower,
                model.lower[lower] - more,
                upper,
                model.upper[upper] + more,
                rows,
                self.formulas.entry_lines[entries],
                signs * more,
            )
            place = f"{self.formulas.term_text(term)} in {self.formulas.head(term.rows)}"
            text = f"The big-M of {place} is {size[0]:.6g}, which is too small. Try {size[0] * factor:.6g}."
            traits = {
                "big_m": 1.0,
                "switch": 1.0,
                "distance": np.log10(factor) / 2,
                "old_size": np.log10(size[0]) / 3,
                "old_digits": digits_of(size[0]) / 3,
            }
            traits |= {
                "old_one": size[0] == 1,
                "uses": np.log(len(alike) or 1),
                "mirror": len(upper) + len(lower) > 0,
            }
            yield Hypothesis("big-M", ("big-M", entries.tobytes()), text, patch, traits)

    def _of_term(self, kind: Kind, term: Term, text: str, patch: Patch, **traits: float) -> Hypothesis:
        rows = np.unique(self.formulas.entry_rows[term.entries])
        lines = self.formulas.entry_lines[term.entries]
        traits |= {
            "share_of_term": len(rows) / len(term.rows.lines),
            "is_part": term.is_part,
            "summed": len(term.columns.sets) - len(term.links),
            "blank": bool((np.abs(self.model.matrix.data[term.entries]) != 1).any()),
            "switch": term.is_switch,
            "unused": float((self.formulas.uses[lines] == 1).mean()),
        }
        traits.setdefault("old_offset", float(np.sign(sum(link.offset for link in term.links))))
        return Hypothesis(kind, (kind, term), text, patch, traits)

    def _times(self, entries: Indices, factor: float) -> Patch:
        """Return the patch that adds a multiple of some entries to themselves."""
        rows = self.formulas.entry_rows[entries]
        return Patch(
            rows=rows,
            columns=self.formulas.entry_lines[entries],
            added=factor * self.model.matrix.data[entries],
        )
