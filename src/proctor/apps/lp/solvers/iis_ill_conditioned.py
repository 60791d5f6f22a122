"""A second search for a conflict, in models so ill-conditioned that warm solves cannot certify one.

In such a model most conflicts miss feasibility by about the solver's tolerance, and verdicts on them are
noise. So the deletion filter is led towards the deepest conflict, and solves each trial afresh.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from proctor.apps.lp.model.model import Floats, Model
from proctor.apps.lp.solvers.deletion_filter import deletion_filter
from proctor.apps.lp.solvers.highs import Budget, Solver, Status
from proctor.apps.lp.solvers.iis import Conflict, Member, all_members, find_conflict, with_proof

Method = Mapping[str, object]
_PLAIN: Method = {}
_PRESOLVED: Method = {"presolve": "on"}
_PRIMAL: Method = {"simplex_strategy": 4}
_INTERIOR: Method = {"solver": "ipm", "run_crossover": "off"}
_ESCALATIONS = ((_PRESOLVED,), (_PRESOLVED, _PRIMAL), (_PRESOLVED, _INTERIOR), (_PRESOLVED, _PLAIN, _PRIMAL))
_SECONDS_A_TRIAL = 2.0


def certified_conflict(model: Model, budget: Budget) -> Conflict:
    """The usual conflict if it is certified, or if no other can be in time."""
    usual = find_conflict(model, budget)
    relaxed = model.relaxation()
    if usual.irreducible or usual.is_integer or (weights := _deepest(relaxed, budget)) is None:
        return usual
    depths = {"row": np.abs(weights), "lower": np.maximum(weights, 0), "upper": np.maximum(-weights, 0)}
    members = sorted(all_members(relaxed), key=lambda member: depths[member.part][member.line])
    for methods in _ESCALATIONS:
        needed = _needed(relaxed, members, methods, budget)
        checks = (_verdict(relaxed, needed, [method], budget) for method in (_PRESOLVED, _PLAIN))
        if needed and all(status == "infeasible" for status in checks):
            return with_proof(model, needed, budget, irreducible=True)
    return usual


def _deepest(model: Model, budget: Budget) -> Floats | None:
    """Each line's multiplier where the largest violation is least. A positive one uses a lower limit."""
    below = np.flatnonzero(np.isfinite(model.lower))
    above = np.flatnonzero(np.isfinite(model.upper))
    lines = np.append(below, above)
    signs = np.repeat([1.0, -1.0], [len(below), len(above)])
    terms = sparse.vstack([model.matrix, sparse.eye_array(model.columns)], format="csr")[lines]
    free = np.full(model.columns, np.inf)
    minimax = Model(
        names=(),
        lower=np.concatenate([np.where(signs > 0, model.lower[lines], -np.inf), -free, [0.0]]),
        upper=np.concatenate([np.where(signs < 0, model.upper[lines], np.inf), free, [np.inf]]),
        matrix=sparse.hstack([terms, sparse.csr_array(signs[:, None])], format="csr"),
        cost=np.append(np.zeros(model.columns), 1.0),
        integer=np.zeros(model.columns + 1, bool),
    )
    solver = Solver(minimax, budget, objective=True)
    if solver.run() != "optimal":
        return None
    return np.bincount(lines, solver.highs.getSolution().row_dual, len(model.lower)).astype(float)


def _needed(model: Model, members: list[Member], methods: Sequence[Method], budget: Budget) -> list[Member]:
    """Members without each of which a point was found; or none, if that stays in doubt for any."""
    needed: list[Member] = []

    def can_delete(block: list[Member], rest: Iterator[Member]) -> bool | None:
        status = _verdict(model, [*needed, *rest], methods, budget)
        return {"infeasible": True, "optimal": False}.get(status)

    block = len(members) // 8 + 1
    while members:
        left = deletion_filter(members, can_delete, budget, block)
        if left.untried or len(left.undecided) == len(members):
            return []
        needed += left.needed
        # With the others gone, these are easier to decide.
        members = left.undecided
        block = 1
    return needed


def _verdict(model: Model, members: Sequence[Member], methods: Sequence[Method], budget: Budget) -> Status:
    """Whether the members can all hold, by the first method that can tell."""
    lower = np.full(len(model.lower), -np.inf)
    upper = np.full(len(model.lower), np.inf)
    for limits, own, other in ((lower, model.lower, "upper"), (upper, model.upper, "lower")):
        kept = [line for line, part in members if part != other]
        limits[kept] = own[kept]
    for method in methods:
        brief = Budget.of(min(budget.seconds, _SECONDS_A_TRIAL))
        solver = Solver(replace(model, lower=lower, upper=upper), brief)
        for option, value in method.items():
            solver.highs.setOptionValue(option, value)
        if (status := solver.attempt()) != "unknown":
            return status
    return "unknown"
