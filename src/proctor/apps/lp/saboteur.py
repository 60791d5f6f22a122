"""Planting one fault that makes a feasible model infeasible."""

import numpy as np

from proctor.apps.lp.chance import pick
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

KINDS = {"familiar": ("sense", "bound", "coefficient", "rhs"), "unfamiliar": ("bound", "coefficient", "rhs")}
_ROUNDS, _TRIES = 4, 30


class Saboteur:
    """Familiar faults flip a sense or a sign, or slip by a power of ten. Unfamiliar ones have any size.

    Either may also put a limit where there was none. A wrong number has as many digits as the right one,
    so that roundness does not give it away.
    """

    def __init__(self, model: Model, point: Floats, rng: np.random.Generator, level: str) -> None:
        self.model, self.rng, self.level = model, rng, level
        self.values = np.concatenate([model.matrix @ point, point])
        self.senses = model.senses()
        limits = np.abs(np.stack([model.lower, model.upper]))
        self.numbered = np.count_nonzero(np.isfinite(limits) & (limits > 0), axis=0) > 0
        sizes = np.append(limits, np.abs(self.values))
        self.sizes = np.append(sizes[np.isfinite(sizes) & (sizes > 1e-6)], 1.0)

    def plant(self, kind: str, budget: Budget, tangle: int = 0) -> Edit | None:
        """A fault of this kind under which even the relaxation is infeasible, or None if none is found.

        Faults whose conflict has fewer than `tangle` rows are kept less often, the fewer the rarer.
        """
        model, rng = self.model, self.rng
        lines = np.arange(model.rows, len(model.names)) if kind == "bound" else np.arange(model.rows)
        # Large faults and invented limits break a model most easily, and would crowd out the rest if each
        # try drew its own. So both are settled first, and a size grows only when it keeps failing.
        invent = rng.random() < (0.3 if kind == "bound" else 0.1) or not self.numbered[lines].any()
        if kind in ("bound", "rhs") and not invent:
            lines = lines[self.numbered[lines]]
        decades = 10 ** rng.uniform(-1, 0.3)
        solver = Solver(model.relaxation(), budget)
        for attempt in range(_ROUNDS * _TRIES):
            size = decades * 1.5 ** (attempt // _TRIES) * rng.uniform(0.8, 1.25)
            fault = self._fault(kind, int(pick(rng, lines)), size, invent)
            if fault is None or not self._cuts_off_the_optimum(fault):
                continue
            with solver.trying(fault) as status:
                ray = solver.ray()
            rows = 0 if ray is None else np.count_nonzero(ray)
            if status == "infeasible" and rng.random() < ((1 + rows) / (1 + tangle)) ** 2:
                return fault
        return None

    def _fault(self, kind: str, line: int, decades: float, invent: bool) -> Edit | None:
        if kind == "sense":
            flipped = EQUAL if self.rng.random() < 0.1 else -int(self.senses[line])
            return Edit("sense", line, flipped) if self.senses[line] in (AT_MOST, AT_LEAST) else None
        if kind != "coefficient":
            return self._limit(line, decades, invent)
        span = self.model.entries(line)
        if span.start == span.stop:
            return None
        entry = int(self.rng.integers(span.start, span.stop))
        new = self._slipped(self.model.matrix.data[entry], decades)
        return Edit("coefficient", line, new, entry) if 1e-8 < abs(new) < 1e14 else None

    def _limit(self, line: int, decades: float, invent: bool) -> Edit | None:
        model, sense, is_row = self.model, self.senses[line], line < self.model.rows
        change: Change = "lower" if self.rng.random() < 0.5 else "upper"
        if sense == EQUAL:
            change = "both"
        elif is_row and sense != RANGED:
            change = "lower" if sense == AT_LEAST else "upper"
        old = model.upper[line] if change == "upper" else model.lower[line]
        if invent == (0 < abs(old) < np.inf) or (is_row and sense == FREE):
            return None
        fault = Edit(change, line, self._invented(line, change) if invent else self._slipped(old, decades))
        lower, upper = limits_after(fault, model.lower[line], model.upper[line])
        # Bounds that cross are too easy to be worth much practice, and a row cannot be written so.
        return None if lower > upper and (is_row or self.rng.random() < 0.95) else fault

    def _slipped(self, old: float, decades: float) -> float:
        if self.level == "familiar":
            factor = pick(self.rng, (-1, 1e-3, 1e-2, 1e-1, 1e1, 1e2, 1e3), (3, 1, 1, 2, 2, 1, 1))
            return float(f"{old * factor:.12g}")
        digits = max(digits_of(old), int(self.rng.integers(1, 3)))
        new = float(f"{old * 10 ** (decades * pick(self.rng, (-1, 1))):.{digits}g}")
        return float(round(new)) if old == round(old) and abs(new) > 1 else new

    def _invented(self, line: int, change: Change) -> float:
        """A limit where there was none, or zero: of the size of the line's own value, or of another's."""
        own = abs(self.values[line])
        size = own if own > 1e-6 and self.rng.random() < 0.7 else pick(self.rng, self.sizes)
        if change == "upper" and line >= self.model.rows and self.model.upper[line] > 0:
            return float(f"{size * self.rng.random() * (self.rng.random() < 0.8):.2g}")
        sign = pick(self.rng, (-1, 1)) if change == "both" else 1 if change == "lower" else -1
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
