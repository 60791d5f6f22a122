"""This module gathers the differences from a reference model into causes, and finds those that are to
blame."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from proctor.apps.lp.api.causes import Cause
from proctor.apps.lp.api.reference_diff import Difference, differences, vanished
from proctor.apps.lp.model.index_ranges import grouped
from proctor.apps.lp.model.model import SYMBOLS, Flags, Model, joined
from proctor.apps.lp.solvers.deletion_filter import deletion_filter
from proctor.apps.lp.solvers.highs import Budget, screen
from proctor.apps.lp.structure.indexing import Indexing

_ALTERNATIVES = 5
_SAME_FACTOR = 0.03
_LARGEST_DRIFT = 0.08


class ReferenceCauses:
    """The differences are held as causes, the smallest first. What has vanished is listed, with no step."""

    def __init__(self, model: Model, good: Model, protected: Flags, budget: Budget) -> None:
        self.model = model
        self.protected = protected
        self.budget = budget
        self._indexing = Indexing(model)
        found = differences(model, good)
        self.count = len(found)
        groups = sorted(self._groups(found), key=lambda group: max(each.size for each in group))
        self.causes = [self._cause(group) for group in groups]
        gone = vanished(model, good)
        self.vanished = [
            Cause(
                "formula",
                f"The reference has {group}, and this model does not.",
                None,
                [good.names[line] for line in group.lines],
            )
            for group in grouped(good, gone)
        ]

    def to_blame(self) -> Iterator[list[Cause]]:
        """Yield minimal sets of causes whose undoing makes the model feasible, preferring large changes."""
        rows = self.model.rows
        allowed = [
            cause
            for cause in self.causes
            if not any(
                self.protected[edit.line] or (edit.column >= 0 and self.protected[rows + edit.column])
                for edit in cause.step
            )
        ]
        if not self._works(allowed):
            return
        needed = self._minimal(allowed)
        yield needed[::-1]
        for spared in needed[::-1][:_ALTERNATIVES]:
            if self._works(others := [cause for cause in allowed if cause is not spared]):
                yield self._minimal(others)[::-1]

    def summary(self, blamed: Sequence[Cause]) -> list[Cause]:
        """List the differences that are not to blame, with a family's many small changes as one."""
        families = defaultdict(list)
        for cause in reversed(self.causes):
            if cause not in blamed:
                families[self._indexing.family_of[cause.step[0].line], cause.kind].append(cause)
        listed = list(self.vanished)
        for (number, kind), causes in families.items():
            family = self._indexing.families[number].name
            text = f"{family} has {len(causes):,} other changes. The largest: {causes[0].text}"
            names = list(dict.fromkeys(name for cause in causes for name in cause.names))
            listed += [Cause(kind, text, None, names)] if len(causes) > 2 else causes
        return listed

    def _works(self, causes: Iterable[Cause]) -> bool:
        undone = self.model.edited(joined(cause.step for cause in causes))
        return screen(undone, self.budget).status in ("optimal", "unbounded")

    def _minimal(self, causes: list[Cause]) -> list[Cause]:
        needed, _, untried = deletion_filter(
            causes, lambda _, rest: self._works(rest), self.budget, len(causes) // 2 + 1
        )
        # Undoing a change can tighten a model, so a later deletion may have made an earlier one needless.
        return self._minimal(needed) if 1 < len(needed) < len(causes) and not untried else needed + untried

    def _groups(self, found: Sequence[Difference]) -> Iterator[list[Difference]]:
        """Group changes of formula by family, and changes of number by their factor."""
        family_of = self._indexing.family_of
        blocks: dict[Hashable, list[Difference]] = defaultdict(list)
        for each in found:
            edit = each.revert[0]
            column = family_of[self.model.rows + edit.column] if edit.column >= 0 else -1
            blocks[each.change, family_of[edit.line], column].append(each)
        by_factor: dict[Hashable, list[Difference]] = defaultdict(list)
        for block in blocks.values():
            if (blanked := _blanked(block)) is not None:
                by_factor["blank", blanked] += [each._replace(change="number") for each in block]
                continue
            if block[0].change != "number":
                yield block
                continue
            factors = np.array([each.factor for each in block])
            middle = np.sort(factors)[len(factors) // 2]
            with np.errstate(invalid="ignore"):
                is_usual = np.abs(factors - middle) <= _SAME_FACTOR * abs(middle)
            # A table that was scaled and then rounded has nearly the same factor throughout.
            is_scaled = (
                is_usual.sum() > 2 and abs(middle - 1) > _LARGEST_DRIFT and np.ptp(factors[is_usual]) > 1e-6
            )
            for each, usual in zip(block, is_usual, strict=True):
                is_exact = np.isfinite(each.factor) and each.factor != 0
                key = f"{each.factor:.6g}" if is_exact else (id(block), str(each.factor))
                by_factor[id(block) if usual and is_scaled else key].append(each)
        yield from by_factor.values()

    def _cause(self, group: Sequence[Difference]) -> Cause:
        model = self.model
        step = joined(each.revert for each in group)
        lines = sorted({edit.line for edit in step})
        groups = list(map(str, grouped(model, lines)))
        where = "; ".join(groups[:3]) + "; ..." * (len(groups) > 3)
        first = group[0]
        edit = first.revert[0]
        column = model.names[model.rows + edit.column] if edit.column >= 0 else ""
        what = (
            f"the coefficient of {column}"
            if column
            else "the right-hand side"
            if edit.line < model.rows
            else "a bound"
        )
        example = f"{what} in {model.names[edit.line]} was {first.old:.10g} and is {first.new:.10g}"
        is_sign = first.change == "number" and first.factor == -1
        how = {-1.0: "changed sign", 0.0: "are now 0"}.get(
            first.factor, f"are {first.factor:.4g} times what they were"
        )
        texts = {
            "added": f"{where}: this is new.",
            "type": f"{where}: this was {'integer' if edit.new else 'continuous'}.",
            "terms": f"{where}: terms have come or gone. For one, {example}.",
            "sense": f"{where}: the sense or the bounds have changed.",
            "number": f"{example[0].upper()}{example[1:]}."
            if len(group) == 1
            else f"{where}: {len(group):,} numbers {how}. For one, {example}.",
        }
        if first.change == "sense" and edit.line < model.rows:
            now = SYMBOLS.get(int(self._indexing.senses[edit.line]), "a range")
            was = SYMBOLS.get(int(model.edited(first.revert).senses()[edit.line]), "a range")
            texts["sense"] = f"{where}: {was} has become {now}."
        kind = "data" if first.change == "number" and not (is_sign and len(group) > 1) else "formula"
        return Cause(kind, texts[first.change], None, [model.names[line] for line in lines], step)


def _blanked(block: Sequence[Difference]) -> float | None:
    """Return the size of the coefficients that have gone, if they look like one cell of data."""
    sizes = {abs(each.old) for each in block}
    is_blank = block[0].change == "terms" and not any(each.new for each in block)
    return min(sizes) if is_blank and len(sizes) == 1 and sizes != {1.0} else None
