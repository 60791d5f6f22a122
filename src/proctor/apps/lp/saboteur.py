"""Planting one fault that makes a feasible model infeasible."""

from collections.abc import Callable

import numpy as np

from proctor.apps.lp.model import (
    AT_LEAST,
    AT_MOST,
    EQUAL,
    FREE,
    RANGED,
    Change,
    Edit,
    Floats,
    Model,
    limits_after,
)
from proctor.apps.lp.rounding import digits_of
from proctor.apps.lp.solver import Budget, Solver

KINDS = ("sense", "bound", "coefficient", "rhs")
_ATTEMPTS = 120


class Saboteur:
    """Familiar faults flip a sense or a sign, or slip by a power of ten. Unfamiliar ones have any size.

    A wrong number has as many digits as the right one, so that roundness does not give it away.
    Faults whose conflict has fewer than `tangle` rows are kept less often, the fewer the rarer.
    """

    def __init__(
        self, model: Model, point: Floats, rng: np.random.Generator, *, familiar: bool, tangle: int = 0
    ) -> None:
        self.model, self.rng, self.familiar, self.tangle = model, rng, familiar, tangle
        self.values = np.concatenate([model.matrix @ point, point])
        self.senses = model.senses()
        limits = np.concatenate([model.lower, model.upper, self.values])
        self.sizes = np.abs(limits[np.isfinite(limits) & (np.abs(limits) > 1e-6)])

    def plant(self, kind: str, budget: Budget) -> Edit | None:
        """A fault of this kind under which even the relaxation is infeasible, or None if none is found."""
        draws: dict[str, Callable[[], Edit | None]] = {
            "sense": self._sense,
            "bound": self._bound,
            "coefficient": self._coefficient,
            "rhs": self._rhs,
        }
        solver = Solver(self.model.relaxation(), budget)
        for _ in range(_ATTEMPTS):
            fault = draws[kind]()
            if fault is None or not self._cuts_off_the_optimum(fault):
                continue
            with solver.trying(fault) as status:
                ray = solver.ray()
            rows = 0 if ray is None else np.count_nonzero(ray)
            if status == "infeasible" and self.rng.random() < ((1 + rows) / (1 + self.tangle)) ** 2:
                return fault
        return None

    def _sense(self) -> Edit | None:
        row = int(self.rng.integers(self.model.rows))
        if self.senses[row] not in (AT_MOST, AT_LEAST):
            return None
        return Edit("sense", row, EQUAL if self.rng.random() < 0.1 else -int(self.senses[row]))

    def _rhs(self) -> Edit | None:
        return self._limit(int(self.rng.integers(self.model.rows)))

    def _bound(self) -> Edit | None:
        return self._limit(self.model.rows + int(self.rng.integers(self.model.columns)))

    def _coefficient(self) -> Edit | None:
        row = int(self.rng.integers(self.model.rows))
        span = self.model.entries(row)
        if span.start == span.stop:
            return None
        entry = int(self.rng.integers(span.start, span.stop))
        new = self._slipped(self.model.matrix.data[entry])
        return Edit("coefficient", row, new, entry) if 1e-8 < abs(new) < 1e14 else None

    def _limit(self, line: int) -> Edit | None:
        model, sense, is_row = self.model, self.senses[line], line < self.model.rows
        change: Change = "lower" if self.rng.random() < 0.5 else "upper"
        if sense == EQUAL:
            change = "both"
        elif is_row and sense != RANGED:
            change = "lower" if sense == AT_LEAST else "upper"
        old = model.upper[line] if change == "upper" else model.lower[line]
        if 0 < abs(old) < np.inf:
            new = self._slipped(old)
        elif is_row and (sense == FREE or self.rng.random() < 0.75):
            # A right-hand side of zero is rarely typed, and so rarely mistyped.
            return None
        else:
            new = self._invented(line, change)
        lower, upper = limits_after(Edit(change, line, new), model.lower[line], model.upper[line])
        # Bounds that cross are too easy to be worth much practice, and a row cannot be written so.
        if lower > upper and (is_row or self.rng.random() < 0.9):
            return None
        return Edit(change, line, new)

    def _slipped(self, old: float) -> float:
        if self.familiar:
            factor = -1.0 if self.rng.random() < 0.3 else 10.0 ** self.rng.choice([-3, -2, -1, 1, 2, 3])
            return float(f"{old * factor:.12g}")
        decades = self.rng.uniform(0.05, 1.0 if self.rng.random() < 0.7 else 3.0)
        factor = 10 ** (decades * self.rng.choice([-1, 1]))
        digits = max(digits_of(old), int(self.rng.integers(1, 3)))
        new = float(f"{old * factor:.{digits}g}")
        return float(round(new)) if old == round(old) and abs(new) > 1 else new

    def _invented(self, line: int, change: Change) -> float:
        """A limit where there was none, or zero: of the size of the line's own value, or of another's."""
        own = abs(self.values[line])
        size = (
            own
            if own > 1e-6 and self.rng.random() < 0.7
            else self.rng.choice(self.sizes)
            if self.sizes.size
            else 1.0
        )
        if change == "upper" and line >= self.model.rows and self.model.upper[line] > 0:
            return float(f"{size * self.rng.random() * (self.rng.random() < 0.8):.2g}")
        sign = self.rng.choice([-1, 1]) if change == "both" else 1 if change == "lower" else -1
        return float(f"{sign * size * 10 ** self.rng.uniform(-0.5, 1.5):.{self.rng.integers(1, 3)}g}")

    def _cuts_off_the_optimum(self, fault: Edit) -> bool:
        """If the known point survives the fault, no solve is needed to know that the model does."""
        model, line = self.model, fault.line
        value = self.values[line]
        if fault.change == "coefficient":
            column = model.rows + model.matrix.indices[fault.entry]
            value += (fault.new - model.matrix.data[fault.entry]) * self.values[column]
        lower, upper = limits_after(fault, model.lower[line], model.upper[line])
        return not lower - 1e-6 <= value <= upper + 1e-6
