"""This module defines the levels of difficulty, and draws a problem of a given level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from proctor import InputError
from proctor.apps.lp.env.repair_state import MAX_EDITS, RepairSession
from proctor.apps.lp.env.verifier import Problem
from proctor.apps.lp.model.faults import Fault, FaultKind
from proctor.apps.lp.model.model import Flags, Model, joined
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.problems.generators import FeasibleModel, generate
from proctor.apps.lp.problems.naming_styles import NAMINGS
from proctor.apps.lp.problems.saboteur import Saboteur
from proctor.apps.lp.solvers.highs import Budget, Solver

BUDGET = Budget(nodes=500)
TYPES = "ABCD"
GRADES = ("easy", "medium", "hard")
_MAX_MODELS = 400
_OWN_MODELS = 12
_MEANING: tuple[FaultKind, ...] = ("sense", "sense", "stale")
_LOGIC: tuple[FaultKind, ...] = ("coefficient", "coefficient", "missing")
_ANY: tuple[FaultKind, ...] = (*_MEANING, *_LOGIC, *("bound", "rhs") * 3)


@dataclass(frozen=True)
class Level:
    """Faults are planted until there are `faults` of them on `lines` lines, each drawn from its choices."""

    kinds: Sequence[FaultKind]
    faults: Sequence[int] = (1,)
    lines: Sequence[int] = (1,)
    most_lines: int = 1000
    spread: float = 0.3
    """This is the probability that a fault covers several lines, if `most_lines` allows it."""
    familiar: float = 0.3
    """This is the probability that a wrong number has the wrong sign or power of ten."""
    chained: bool = False
    """If set, each fault lies in or next to the IIS of the one before."""
    hidden: bool = False
    """If set, two of the faults are each harmless without the other."""
    namings: Sequence[str] = tuple(NAMINGS)
    min_iis_rows: int = 0
    large: bool = False
    """If set, the base model is an irregular one of up to a few hundred rows."""


# Most random faults conflict with one or two rows, where there is little to choose between or to learn.
_MIN_IIS_ROWS = 6
LEVELS = {
    "familiar": Level(
        ("sense", "bound", "coefficient", "rhs"), most_lines=1, familiar=1, min_iis_rows=_MIN_IIS_ROWS
    ),
    "unfamiliar": Level(
        ("bound", "coefficient", "rhs"), most_lines=1, familiar=0, min_iis_rows=_MIN_IIS_ROWS
    ),
    "tangled": Level(
        ("sense", "missing", *("bound", "coefficient", "rhs") * 2),
        most_lines=1,
        familiar=0.5,
        min_iis_rows=25,
        large=True,
    ),
    "family": Level(("sense", "stale", "stale", "bound", *("coefficient", "rhs") * 3), spread=1),
    "A-easy": Level(_MEANING, most_lines=1, familiar=0.8),
    "A-medium": Level(_MEANING, lines=(2, 3), most_lines=3, familiar=0.75),
    "A-hard": Level(_MEANING, faults=(3,), lines=(4,), namings=("coded", "opaque"), familiar=0.7),
    "B-easy": Level(("bound",), most_lines=1, familiar=0.8),
    "B-medium": Level(("bound",), lines=(3,), most_lines=3, familiar=0.75),
    "B-hard": Level(("bound",), faults=(3,), lines=(5,), chained=True, familiar=0.7),
    "C-easy": Level(_LOGIC, most_lines=1, familiar=0.8),
    "C-medium": Level(_LOGIC, faults=(2,), chained=True, familiar=0.75),
    "C-hard": Level(_LOGIC, faults=(3, 4), chained=True, familiar=0.7),
    "D-easy": Level(("rhs",), most_lines=1, familiar=0.8),
    "D-medium": Level(("rhs",), faults=(2, 3), familiar=0.75),
    "D-hard": Level(("rhs",), faults=(3, 4), chained=True, familiar=0.7),
    "expert": Level(_ANY, faults=(5,), chained=True, hidden=True),
}
BENCHMARK = (*(f"{letter}-{grade}" for grade in GRADES for letter in TYPES), "expert")


def draw_problem(
    name: str, rng: np.random.Generator, source: Callable[[], FeasibleModel] | None = None
) -> Problem:
    """Draw a problem of a level or a grade. The model is generated, unless `source` supplies one."""
    # A user's models may leave no room for one type of fault, and then the next stands in.
    first = pick(rng, range(len(TYPES))) if name in GRADES else 0
    names = [f"{letter}-{name}" for letter in TYPES[first:] + TYPES[:first]] if name in GRADES else [name]
    attempts = _OWN_MODELS if source else _MAX_MODELS
    for own in names * (_MAX_MODELS // attempts):
        if problem := _drawn(LEVELS[own], rng, source, attempts):
            return problem
    raise InputError(f"no faults of the level '{name}' could be found that make one of the models infeasible")


def _drawn(
    level: Level, rng: np.random.Generator, source: Callable[[], FeasibleModel] | None, attempts: int
) -> Problem | None:
    for attempt in range(attempts):
        # Hold to the kinds for a few models, or those that are easy to plant would crowd out the rest.
        if attempt % 4 == 0:
            plan = [(pick(rng, level.kinds), rng.random() < level.spread) for _ in range(MAX_EDITS)]
            needs_extras = any(kind == "stale" for kind, _ in plan[: max(*level.faults, *level.lines)])
        base = (source or partial(generate, rng, level.namings, extras=needs_extras, large=level.large))()
        if problem := sabotage(base, level, plan, rng):
            return problem
    return None


def sabotage(
    base: FeasibleModel, level: Level, plan: Sequence[tuple[FaultKind, bool]], rng: np.random.Generator
) -> Problem | None:
    """Plant faults of the planned kinds in a model, or return None if no such faults are found."""
    model = base.model
    optimum = Solver(model.relaxation(), BUDGET, objective=True)
    if optimum.run() != "optimal":
        return None
    saboteur = Saboteur(model, optimum, rng, base.extras)
    faults = _faults(saboteur, level, plan)
    planted = joined(fault.step for fault in faults)
    if not faults or (len(faults) > 1 and not saboteur.breaks(planted)):
        return None
    if model.integer.any() and Solver(model, BUDGET, presolve=True).run() != "optimal":
        return None
    return Problem(RepairSession(model.edited(planted), BUDGET), tuple(faults))


def _faults(saboteur: Saboteur, level: Level, plan: Sequence[tuple[FaultKind, bool]]) -> list[Fault]:
    rng = saboteur.rng
    model = saboteur.model
    count = pick(rng, level.faults)
    lines = pick(rng, level.lines)
    sound = np.ones(len(model.names), bool)
    faults = next(filter(None, (saboteur.plant_pair(sound) for _ in range(6))), []) if level.hidden else []
    if level.hidden and not faults:
        return []
    for kind, spread in plan[len(faults) :]:
        sound[[line for fault in faults for line in fault.lines]] = False
        room = level.most_lines - int(np.count_nonzero(~sound))
        among = sound & _around(model, saboteur.iis) if level.chained and faults else sound
        plant = partial(
            saboteur.plant,
            familiar=rng.random() < level.familiar,
            among=among,
            min_iis_rows=level.min_iis_rows,
        )
        fault = plant(kind, breadth=room) if spread and room > 1 else None
        if fault is None and level.spread < 1:
            # With faults in place already, another kind is better than starting again.
            fault = plant(kind) or (plant(pick(rng, level.kinds)) if faults else None)
        if fault is None:
            return []
        faults.append(fault)
        if len(faults) >= count and sum(len(fault.lines) for fault in faults) >= lines:
            return faults
    return []


def _around(model: Model, iis: Sequence[int]) -> Flags:
    """Flag the IIS, the columns of its rows, the rows of those columns, and their columns in turn."""
    near = np.zeros(len(model.names), bool)
    near[list(iis)] = True
    rows = model.entry_rows()
    columns = model.rows + model.matrix.indices
    near[columns[near[rows]]] = True
    near[rows[near[columns]]] = True
    near[columns[near[rows]]] = True
    return near
