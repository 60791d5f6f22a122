"""This module finds an IIS in a model so ill-conditioned that warm-started solves cannot verify one.

Most IISs of such a model miss feasibility by about the solver's tolerance, so its answers are noise. The
deletion filter is therefore steered to the most infeasible one, and solves each trial from scratch.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from proctor.apps.lp.model.model import Floats, Model
from proctor.apps.lp.solvers.deletion_filter import deletion_filter
from proctor.apps.lp.solvers.highs import Budget, Solver, Status
from proctor.apps.lp.solvers.iis import IIS, Member, all_members, find_iis, with_proof

Method = Mapping[str, object]
_PLAIN: Method = {}
_PRESOLVED: Method = {"presolve": "on"}
_PRIMAL: Method = {"simplex_strategy": 4}
_INTERIOR: Method = {"solver": "ipm", "run_crossover": "off"}
_METHOD_SEQUENCES = (
    (_PRESOLVED,),
    (_PRESOLVED, _PRIMAL),
    (_PRESOLVED, _INTERIOR),
    (_PRESOLVED, _PLAIN, _PRIMAL),
)
_SECONDS_A_TRIAL = 2.0


def find_verified_iis(model: Model, budget: Budget) -> IIS:
    """Return the usual IIS, unless it could not be verified and a slower search finds one that can be."""
    usual = find_iis(model, budget)
    relaxed = model.relaxation()
    if usual.irreducible or usual.is_integer or (weights := _minimax_duals(relaxed, budget)) is None:
        return usual
    depths = {"row": np.abs(weights), "lower": np.maximum(weights, 0), "upper": np.maximum(-weights, 0)}
    members = sorted(all_members(relaxed), key=lambda member: depths[member.part][member.line])
    for methods in _METHOD_SEQUENCES:
        needed = _needed(relaxed, members, methods, budget)
        checks = (_status(relaxed, needed, [method], budget) for method in (_PRESOLVED, _PLAIN))
        if needed and all(status == "infeasible" for status in checks):
            return with_proof(model, needed, budget, irreducible=True)
    return usual


def _minimax_duals(model: Model, budget: Budget) -> Floats | None:
    """Return each line's dual value when the largest violation is minimised. Positive means a lower limit."""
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
    """Return the members that the deletion filter proves necessary, or none if any stays in doubt."""
    needed: list[Member] = []

    def can_delete(block: list[Member], rest: Iterator[Member]) -> bool | None:
        status = _status(model, [*needed, *rest], methods, budget)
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


def _status(model: Model, members: Sequence[Member], methods: Sequence[Method], budget: Budget) -> Status:
    """Return the status of the subsystem of these members, by the first method that can tell."""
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
