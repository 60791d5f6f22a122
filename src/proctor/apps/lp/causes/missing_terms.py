"""This module proposes what a rule may lack: a whole term, or some members of a sum."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from proctor.apps.lp.causes.certificates import Certificates
from proctor.apps.lp.causes.hypothesis import Hypothesis
from proctor.apps.lp.causes.patch import Patch
from proctor.apps.lp.model.model import EQUAL
from proctor.apps.lp.structure.indexing import Family
from proctor.apps.lp.structure.terms import Formulas, Link, Term

_MOST_PARTNERS = 24


class MissingTerms:
    def __init__(self, formulas: Formulas, certificates: Certificates) -> None:
        self.formulas = formulas
        self.indexing = formulas.indexing
        self.model = formulas.model
        self.involved = certificates.involved
        numbers = np.abs(np.concatenate([self.model.lower, self.model.upper, self.model.matrix.data, [1.0]]))
        self._large = float(10 ** np.ceil(np.log10(numbers[np.isfinite(numbers)].max()) + 0.3))
        """This is the big-M of a missing binary term, which is larger than any number in the model."""

    def members(self, term: Term) -> Iterator[Hypothesis]:
        """Propose the entries that would make a term regular: all of them, or those that share some
        labels."""
        formulas = self.formulas
        rows, columns = formulas.join(term.rows, term.columns, term.links, cyclic=term.is_cyclic)
        is_absent = ~self.formulas.is_present(rows, columns)
        if not 0 < is_absent.sum() <= 1.1 * len(term.entries):
            return
        rows = rows[is_absent]
        columns = columns[is_absent]
        summed = [
            place
            for place in range(len(term.columns.sets))
            if all(link.column != place for link in term.links)
        ]
        labels = np.hstack(
            [
                self.indexing.labels_of(term.rows, rows),
                self.indexing.labels_of(term.columns, columns)[:, summed],
            ]
        )
        parts = [np.ones(len(rows), bool)]
        for first in np.flatnonzero(self.involved[rows])[:: 1 + len(rows) // 6]:
            same = labels == labels[first]
            parts += [np.arange(len(rows)) == first, *same.T]
            parts += [np.delete(same, place, axis=1).all(axis=1) for place in range(same.shape[1])] * (
                same.shape[1] > 2
            )
        values = self.model.matrix.data[term.entries]
        usual = np.sort(values)[len(values) // 2]
        # A column's coefficient in the family's other rows is the best guess at the one that is missing.
        by_column = np.full(len(self.model.names), usual)
        if len(np.unique(values)) <= len(term.columns.lines):
            by_column[formulas.entry_lines[term.entries]] = values
        for part in islice({part.tobytes(): part for part in parts}.values(), 8):
            patch = Patch(rows=rows[part], columns=columns[part], added=by_column[columns[part]])
            lacking = self.formulas.lines_text(term.columns, np.unique(columns[part]))
            where = formulas.lines_text(term.rows, np.unique(rows[part]))
            text = f"{where} lacks {lacking}, as if a member of the sum were left out."
            if np.ptp(values):
                text += f" Or its coefficient is blank, and the others suggest about {patch.added[0]:.6g}."
            traits = {
                "zeros": len(rows) / (len(rows) + len(values)),
                "share_of_table": float(part.mean()),
                "blank": bool(np.ptp(values)),
                "unused": float((self.formulas.uses[columns[part]] == 0).mean()),
            }
            yield Hypothesis("missing member", ("member", term, part.tobytes()), text, patch, traits)

    def terms(self, family: Family) -> Iterator[Hypothesis]:
        formulas = self.formulas
        terms = formulas.terms(family)
        head = formulas.head(family)
        partners = [each for each in self.indexing.families if not each.is_row][:_MOST_PARTNERS]
        for columns in partners:
            own = [term for term in terms if term.columns is columns]
            for links, size, is_cyclic in self._alignments(family, columns, own):
                lines = formulas.join(family, columns, links, cyclic=is_cyclic)
                if not len(lines[0]) or self.formulas.is_present(*lines).mean() > 0.4:
                    continue
                traits = {
                    "is_new": not own,
                    "switch": size == self._large,
                    "new_offset": float(np.sign(sum(link.offset for link in links))),
                    "summed": len(columns.sets) - len(links),
                    "unlinked": len(family.sets) - len(links),
                    "unused": float((self.formulas.uses[lines[1]] == 0).mean()),
                }
                for sign in (1, -1):
                    number = "+-"[sign < 0] + ("" if size == 1 else f" {size:.6g}")
                    text = f"{head} lacks the term {number} {formulas.text(family, columns, links)}."
                    patch = Patch(rows=lines[0], columns=lines[1], added=np.full(len(lines[0]), sign * size))
                    traits = {**traits, "old_sign": any(term.sign == sign for term in own)}
                    yield Hypothesis("missing term", ("term", family, columns), text, patch, traits)
                    if not own and (carried := self._carried_over(family, columns, links, patch)):
                        text = f"{head} does not carry {columns.name} over from the period before."
                        yield Hypothesis(
                            "index", ("term", family, columns), text, carried, {**traits, "new_offset": -1.0}
                        )

    def _alignments(
        self, family: Family, columns: Family, own: Sequence[Term]
    ) -> Iterator[tuple[tuple[Link, ...], float, bool]]:
        """Yield the ways in which a family of columns could enter a rule: links, a coefficient, and
        wrapping."""
        pairs = list(self.formulas.compatible(family, columns))
        found: dict[tuple[Link, ...], tuple[float, bool]] = {}
        for start in range(min(len(pairs), 2)):
            links: list[Link] = []
            for row, column in pairs[start:]:
                if all(row != link.row and column != link.column for link in links):
                    links.append(Link(row, column))
            if len(links) == min(len(family.sets), len(columns.sets)):
                found[tuple(sorted(links))] = 1.0, False
        if len(family.lines) == 1 or len(columns.lines) == 1:
            found[()] = 1.0, False
        if self.formulas.is_binary(columns) and not all(
            self.formulas.is_binary(term.columns) for term in self.formulas.terms(family)
        ):
            found = dict.fromkeys(found, (self._large, False))
        for term in own:
            size = float(np.abs(self.model.matrix.data[term.entries]).max())
            for link in term.links:
                if self.indexing.is_ordered(columns.sets[link.column]):
                    for step in (-1, 1):
                        moved = (
                            each._replace(offset=each.offset + step * (each == link)) for each in term.links
                        )
                        found[tuple(sorted(moved))] = size if term.is_part else 1.0, term.is_cyclic
        return ((links, *rest) for links, rest in found.items())

    def _carried_over(
        self, family: Family, columns: Family, links: Sequence[Link], patch: Patch
    ) -> Patch | None:
        """Return both terms of a stock, which cancel and vanish when `t` is written for `t-1`."""
        letters = self.indexing.letters(family)
        if self.indexing.senses[family.lines[0]] != EQUAL or not any(
            letters[link.row] == "t" for link in links
        ):
            return None
        earlier = [link._replace(offset=-(letters[link.row] == "t")) for link in links]
        return Patch.joined(
            [patch, joined_term(self.formulas, family, columns, earlier, -patch.added[0], False)]
        )


def joined_term(
    formulas: Formulas, rows: Family, columns: Family, links: Sequence[Link], value: float, cyclic: bool
) -> Patch:
    """Return the patch that adds a term with these links and one coefficient."""
    own, other = formulas.join(rows, columns, links, cyclic=cyclic)
    return Patch(rows=own, columns=other, added=np.full(len(own), value))
