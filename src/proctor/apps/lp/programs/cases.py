"""This module draws a case: a program, a mistake in it or a true shortage, and the infeasible model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from proctor.apps.lp.model.model import Floats, Model
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program, Term, compile_program
from proctor.apps.lp.programs.library import PROGRAMS
from proctor.apps.lp.programs.mistakes import MISTAKES, scaled_table
from proctor.apps.lp.programs.rewrites import restated
from proctor.apps.lp.programs.styles import styled
from proctor.apps.lp.solvers.highs import Budget, Solver

BUDGET = Budget(nodes=200, stall=2.0)
SHORTAGE = "shortage"
KINDS = {
    "slip": 18,
    "blank": 6,
    "table unit": 14,
    "slice unit": 7,
    "too tight": 4,
    "sense": 9,
    "sign": 9,
    "missing term": 5,
    "extra term": 3,
    "missing member": 3,
    "index": 4,
    "domain": 4,
    "big-M": 2,
    "new rule": 4,
    SHORTAGE: 12,
}
"""These are the kinds of case that training sees, each with its weight."""
HELD_OUT_KINDS = dict.fromkeys(("exchanged", "conversion", "window", "extra member"), 1)
"""Neither training nor validation sees these kinds of mistake."""
_ATTEMPTS = 10


@dataclass(frozen=True, eq=False)
class Case:
    """`broken` is infeasible. `intended` has the same lines, without the mistakes."""

    broken: Model
    intended: Model
    kind: str
    program: str = ""
    style: str = ""
    whole: Model | None = None
    """This is the intended model with any rows and columns that the mistake made vanish."""
    halfway: Model | None = None
    """Where there are two mistakes, this has only the first."""

    @property
    def targets(self) -> list[Model]:
        """Return the model with each one of its mistakes undone."""
        if self.halfway is None:
            return [self.intended]
        broken = self.broken
        is_first = np.zeros(len(broken.lower), bool)
        is_first[self.intended.changed_lines(self.halfway)] = True
        matrix = broken.matrix + self.intended.matrix - self.halfway.matrix
        lower = np.where(is_first, self.intended.lower, broken.lower)
        upper = np.where(is_first, self.intended.upper, broken.upper)
        matrix.data[np.abs(matrix.data) < 1e-9] = 0
        matrix.eliminate_zeros()
        return [self.halfway, replace(broken, lower=lower, upper=upper, matrix=matrix)]


def draw_case(
    programs: Sequence[str],
    kinds: Mapping[str, int],
    rng: np.random.Generator,
    *,
    size: float = 1.0,
    most_lines: int = 4000,
    twice: bool = False,
) -> Case:
    """Draw programs until one takes a mistake of a random kind. With `twice`, a second mistake follows it."""
    kind = pick(rng, list(kinds), list(kinds.values()))
    while True:
        name = pick(rng, programs)
        program = restated(PROGRAMS[name](Draft(rng, size)), rng)
        if sum(math.prod(program.shape(head.letters)) for head in program.heads) > most_lines:
            continue
        whole = compile_program(program).model
        if Solver(whole.relaxation(), BUDGET, objective=True).run() != "optimal":
            continue
        if not (broken := _break(program, kind, rng)):
            # Some sets of programs have no place for this kind.
            kind = pick(rng, list(kinds), list(kinds.values())) if rng.random() < 0.02 else kind
            continue
        if whole.integer.any() and Solver(whole, BUDGET, presolve=True).run() != "optimal":
            continue
        versions = [broken, program]
        if twice:
            others = [other for other in kinds if other not in (SHORTAGE, "new rule")]
            second = pick(rng, others, [kinds[other] for other in others])
            if not (both := _break(program, second, rng, on_top_of=broken)):
                continue
            versions = [both, program, broken]
        compiled = [compile_program(_with_all_rules(version, broken)) for version in versions]
        used = np.flatnonzero(compiled[0].used)
        style, models = styled(broken, [each.model for each in compiled], used, rng)
        return Case(models[0], models[1], kind, name, style, whole, models[2] if twice else None)


def _break(
    program: Program, kind: str, rng: np.random.Generator, on_top_of: Program | None = None
) -> Program | None:
    """Return a mistake that alone makes the program infeasible, made in `on_top_of` if that is given."""
    tried = 0
    for _ in range(4 * _ATTEMPTS):
        seed = rng.integers(2**63)
        mistake = _short if kind == SHORTAGE else MISTAKES[kind]
        if (broken := mistake(program, np.random.default_rng(seed))) is None:
            continue
        if _is_infeasible(broken, integer=rng.random() < 0.3):
            return broken if on_top_of is None else mistake(on_top_of, np.random.default_rng(seed))
        if (tried := tried + 1) == _ATTEMPTS:
            break
    return None


def _short(program: Program, rng: np.random.Generator) -> Program | None:
    """Let a need grow, or a capacity shrink, by small steps until there is not enough.

    The change is to a whole table, or is strongest in one stretch of it, as a peak or an outage is.
    """
    limits = [term for each in program.variables for term in (each.lower, each.upper)]
    limits += [term for rule in program.rules for term in rule.terms if term.variable is None]
    name = pick(rng, program.data)
    if not any(table.name == name for term in limits for table in term.tables):
        return None
    values = program.tables[name]
    profile: Floats = np.ones(np.shape(values))
    if profile.ndim and rng.random() < 0.5:
        places = np.arange(profile.shape[-1])
        width = rng.uniform(0.15, 0.4) * len(places)
        profile = profile * (0.5 + 0.5 * np.exp(-(((places - rng.choice(places)) / width) ** 2)))
    step = rng.uniform(0.05, 0.2) * pick(rng, (-1, 1))

    def stretched(steps: int) -> Program | None:
        return scaled_table(program, name, np.exp(steps * step * profile))

    low = 0
    high = int(0.8 / abs(step))
    if not ((furthest := stretched(high)) and _is_infeasible(furthest)):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        trial = stretched(middle)
        low, high = (low, middle) if trial and _is_infeasible(trial) else (middle, high)
    return stretched(high + (rng.random() < 0.3))


def _is_infeasible(program: Program, *, integer: bool = False) -> bool:
    model, used = compile_program(program)
    # A modelling tool writes no row that has lost all its terms.
    model = replace(
        model, lower=np.where(used, model.lower, -np.inf), upper=np.where(used, model.upper, np.inf)
    )
    if Solver(model.relaxation(), BUDGET).run() == "infeasible":
        return True
    return (
        integer and bool(model.integer.any()) and Solver(model, BUDGET, presolve=True).run() == "infeasible"
    )


def _with_all_rules(program: Program, other: Program) -> Program:
    """Add the rules that only the other program has, switched off, so that both have the same rows."""
    added = tuple(rule._replace(condition=Term(0.0)) for rule in other.rules[len(program.rules) :])
    return replace(program, rules=(*program.rules, *added))
