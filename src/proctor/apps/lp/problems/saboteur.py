"""This module plants faults that make a feasible model infeasible."""

from collections.abc import Sequence

import numpy as np

from proctor.apps.lp.model.faults import Fault, FaultKind, mistyped, scaled, slipped, value_at
from proctor.apps.lp.model.model import (
    AT_LEAST,
    AT_MOST,
    EQUAL,
    FREE,
    RANGED,
    Change,
    Edit,
    Flags,
    Model,
    Step,
    limits_after,
)
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.model.shared_parameters import parameters_at
from proctor.apps.lp.solvers.highs import Budget, Solver
from proctor.apps.lp.solvers.iis import supported

_ROUNDS = 4
_TRIES = 30


class Saboteur:
    """The saboteur plants faults in one model, whose LP relaxation `optimum` has solved.

    A familiar fault flips a sense or a sign, or is out by a power of ten. An unfamiliar one has any size.
    """

    def __init__(
        self, model: Model, optimum: Solver, rng: np.random.Generator, extras: Sequence[Sequence[int]] = ()
    ) -> None:
        self.model = model
        self.rng = rng
        self.extras = extras
        self.values = np.concatenate([model.matrix @ optimum.point(), optimum.point()])
        self.senses = model.senses()
        limits = np.abs(np.stack([model.lower, model.upper]))
        self.numbered = np.count_nonzero(np.isfinite(limits) & (limits > 0), axis=0) > 0
        sizes = np.append(limits, np.abs(self.values))
        self.sizes = np.append(sizes[np.isfinite(sizes) & (sizes > 1e-6)], 1.0)
        self.solver = Solver(model.relaxation(), Budget())
        self.iis: list[int] = []
        """These are the lines in the IIS of the last fault."""

    def plant(
        self,
        kind: FaultKind,
        *,
        familiar: bool,
        among: Flags | None = None,
        breadth: int = 1,
        min_iis_rows: int = 0,
    ) -> Fault | None:
        """Find a fault that makes even the LP relaxation infeasible, or return None.

        With a `breadth` above 1, the fault is one parameter on two to that many lines. A fault whose IIS has
        fewer than `min_iis_rows` rows is kept with a probability that falls with its size.
        """
        model = self.model
        rng = self.rng
        among = np.ones(len(model.names), bool) if among is None else among
        lines = np.flatnonzero(among & ((np.arange(len(among)) >= model.rows) == (kind == "bound")))
        # Large faults and invented limits break a model most easily, and would crowd out the rest if each
        # try drew its own. So both are settled first, and a size grows only when it keeps failing.
        invent = rng.random() < (0.3 if kind == "bound" else 0.1) or not self.numbered[lines].any()
        if kind == "stale":
            groups = [rows for rows in self.extras if min(2, breadth) <= len(rows) <= breadth]
            lines = np.array([rows[0] for rows in groups if among[list(rows)].all()])
        elif kind in ("bound", "rhs") and (breadth > 1 or not invent):
            lines = lines[self.numbered[lines]]
            invent = False
        decades = 10 ** rng.uniform(-1, 0.3)
        tries = min(_TRIES if breadth == 1 else 4, 3 * len(lines))
        for attempt in range(_ROUNDS * tries):
            size = None if familiar else decades * 1.5 ** (attempt // tries) * rng.uniform(0.8, 1.25)
            line = int(pick(rng, lines))
            edit = self._edit(kind, line, size, not self.numbered[line] if kind == "stale" else invent)
            step = (
                () if edit is None else (edit,) if breadth == 1 else self._spread(kind, edit, among, breadth)
            )
            if any(map(self._cuts_off_the_optimum, step)) and self.breaks(step):
                rows = sum(line < model.rows for line in self.iis)
                if rng.random() < ((1 + rows) / (1 + min_iis_rows)) ** 2:
                    return Fault.of(kind, model, step)
        return None

    def plant_pair(self, among: Flags) -> list[Fault]:
        """Find two wrong limits that are harmless alone and infeasible together, or return none."""
        faults: list[Fault] = []
        for _ in range(2):
            kinds: tuple[FaultKind, ...] = ("rhs", "rhs", "bound")
            fault = self.plant(pick(self.rng, kinds), familiar=False, among=among)
            if fault is None:
                return []
            among = among & np.isin(np.arange(len(among)), list(set(self.iis) - fault.lines))
            faults.append(self._softened(fault))
        are_changes = all(fault.step != fault.undo for fault in faults)
        return faults if are_changes and self.breaks(faults[0].step + faults[1].step) else []

    def breaks(self, step: Step) -> bool:
        with self.solver.trying(step) as status:
            if status == "infeasible" and (ray := self.solver.ray()) is not None:
                self.iis = [member.line for member in supported(self.model, ray)]
        return status == "infeasible"

    def _softened(self, fault: Fault) -> Fault:
        """Shrink a fault to nearly the largest size at which the model stays feasible."""
        (edit,) = fault.step
        (harmless,) = fault.undo
        if not 0 < abs(harmless.new) < np.inf:
            return Fault(fault.kind, fault.undo, fault.undo)
        for _ in range(6):
            halfway = edit._replace(
                new=scaled(fault.undo[0].new, (edit.new + harmless.new) / 2 / fault.undo[0].new, 2)
            )
            edit, harmless = (halfway, harmless) if self.breaks((halfway,)) else (edit, halfway)
        return Fault(fault.kind, (harmless,), fault.undo)

    def _edit(self, kind: FaultKind, line: int, decades: float | None, invent: bool) -> Edit | None:
        if kind == "sense":
            flipped = EQUAL if self.rng.random() < 0.1 else -int(self.senses[line])
            return Edit("sense", line, flipped) if self.senses[line] in (AT_MOST, AT_LEAST) else None
        if kind not in ("coefficient", "missing"):
            return self._limit(line, decades, invent)
        terms = self.model.terms(line)
        if len(terms) < 1 + (kind == "missing"):
            return None
        column = pick(self.rng, list(terms))
        if kind == "missing":
            return Edit("coefficient", line, 0.0, column)
        new = self._wrong(terms[column], decades)
        return Edit("coefficient", line, new, column) if 1e-8 < abs(new) < 1e14 else None

    def _spread(self, kind: FaultKind, edit: Edit, among: Flags, breadth: int) -> Step:
        """Repeat a mistake in every number that one parameter sets."""
        model = self.model
        old = value_at(self.model, edit)
        if kind == "stale" and not 0 < abs(old) < np.inf:
            return tuple(edit._replace(line=row) for rows in self.extras if edit.line in rows for row in rows)
        is_rule = kind in ("sense", "stale")
        fitting = [
            parameter
            for parameter in parameters_at(model, edit)
            if among[parameter.lines].all()
            and len(set(parameter.lines)) <= breadth
            and not (is_rule and len(parameter.rest))
        ]
        if not fitting or not edit.new or (kind == "coefficient" and abs(old) == 1):
            return ()
        parameter = pick(self.rng, fitting)
        factor = edit.new / old
        step = parameter.set_to(
            [edit.new if value == old else scaled(value, factor) for value in parameter.values]
        )
        crossed = any(np.greater(*limits_after(each, *model.limits(each.line))) for each in step)
        unchanged = any(each.new == value for each, value in zip(step, parameter.values, strict=True))
        return () if crossed or unchanged else step

    def _limit(self, line: int, decades: float | None, invent: bool) -> Edit | None:
        model = self.model
        sense = self.senses[line]
        is_row = line < self.model.rows
        change: Change = "lower" if self.rng.random() < 0.5 else "upper"
        if sense == EQUAL:
            change = "both"
        elif is_row and sense != RANGED:
            change = "lower" if sense == AT_LEAST else "upper"
        old = model.upper[line] if change == "upper" else model.lower[line]
        if invent == (0 < abs(old) < np.inf) or (is_row and sense == FREE):
            return None
        edit = Edit(change, line, self._invented(line, change) if invent else self._wrong(old, decades))
        lower, upper = limits_after(edit, *model.limits(line))
        # Bounds that cross are too easy to be worth much practice, and a row cannot be written so.
        return None if lower > upper and (is_row or self.rng.random() < 0.95) else edit

    def _wrong(self, old: float, decades: float | None) -> float:
        if decades is None:
            return slipped(self.rng, old)
        if self.rng.random() < 0.15:
            return mistyped(self.rng, old)
        return scaled(old, 10 ** (decades * pick(self.rng, (-1, 1))), int(self.rng.integers(1, 3)))

    def _invented(self, line: int, change: Change) -> float:
        """Draw a limit to replace an infinite or zero one, about as large as some line's optimal value."""
        own = abs(self.values[line])
        size = own if own > 1e-6 and self.rng.random() < 0.7 else pick(self.rng, self.sizes)
        if change == "upper" and line >= self.model.rows and self.model.upper[line] > 0:
            return float(f"{size * self.rng.random() * (self.rng.random() < 0.8):.2g}")
        sign = pick(self.rng, (-1, 1)) if change == "both" else 1 if change == "lower" else -1
        return float(f"{sign * size * 10 ** self.rng.uniform(-0.5, 1.5):.{self.rng.integers(1, 3)}g}")

    def _cuts_off_the_optimum(self, edit: Edit) -> bool:
        """Tell whether an edit excludes the known optimum. If not, the model is still feasible."""
        model = self.model
        line = edit.line
        value = self.values[line]
        if edit.change == "coefficient":
            value += (edit.new - model.coefficient(line, edit.column)) * self.values[model.rows + edit.column]
        lower, upper = limits_after(edit, *model.limits(line))
        return not lower - 1e-6 <= value <= upper + 1e-6
