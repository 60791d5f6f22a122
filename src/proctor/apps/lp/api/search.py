"""This module runs a policy on a user's model to get candidate repairs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from proctor.apps.lp.api.submodel import Submodel
from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.env.repair_state import CHECKED, MAX_EDITS, RepairSession, State
from proctor.apps.lp.model.faults import value_at
from proctor.apps.lp.model.model import Step, joined
from proctor.apps.lp.policies.baselines import Strategy
from proctor.apps.lp.solvers.highs import screen
from proctor.apps.lp.solvers.iis import find_iis

if TYPE_CHECKING:
    from proctor.apps.lp.policies.loading import Repairer

_FIRST_MOVES = 6


def repairs(submodel: Submodel, repairer: "Repairer") -> Iterator[Step]:
    """Yield the repair that begins with the policy's best step, and then those that begin on other lines."""
    if repairer.strategy is None:
        return
    tried = set()
    first_moves = _first_moves(submodel.session, repairer)
    singles = (move.step for move in first_moves if len(move.step) == 1)
    for move in first_moves:
        if _falls_short(submodel, move.step):
            # The IIS extends far beyond the submodel, so a single limit in it must move further too.
            yield from filter(None, (_by_decades(submodel, step) for step in singles))
            continue
        steps = run_episode(submodel.session, repairer.strategy, CHECKED.after(move))
        if (
            steps
            and steps not in tried
            and (edits := _repair_whole_model(submodel, repairer.strategy, steps))
        ):
            yield edits
        tried.add(steps)


def run_episode(session: RepairSession, strategy: Strategy, state: State) -> tuple[Step, ...]:
    """Run a strategy to its end, and return the steps that were needed, or none if the model still fails."""
    rng = np.random.default_rng(0)
    while not state.submitted and session.budget.seconds:
        state = session.after(state, strategy(session, state, rng))
    steps = state.steps
    if session.edited_model(steps).solution.status != "optimal":
        return ()
    for step in state.steps[:-1]:
        fewer = tuple(other for other in steps if other != step)
        if session.edited_model(fewer).solution.status == "optimal":
            steps = fewer
    return steps


def _first_moves(session: RepairSession, repairer: "Repairer") -> list[Move]:
    """Return the best step on each set of lines, best first."""
    scores = repairer.steps(session, CHECKED)
    best: dict[frozenset[int], Move] = {}
    for move in sorted(scores, key=scores.__getitem__, reverse=True):
        best.setdefault(frozenset(edit.line for edit in move.step), move)
    return list(best.values())[:_FIRST_MOVES]


def _falls_short(submodel: Submodel, step: Step) -> bool:
    """Tell whether a family is still in an IIS after a step whose factor was chosen on the submodel."""
    if len(step) == 1 or submodel.session.model is submodel.whole:
        return False
    lifted = submodel.lifted(step)
    budget = submodel.session.budget
    model = submodel.whole.edited(lifted)
    if screen(model, budget).status != "infeasible":
        return False
    return not {edit.line for edit in lifted}.isdisjoint(find_iis(model, budget).lines)


def _by_decades(submodel: Submodel, step: Step) -> Step:
    """Move a limit the same way by the least power of ten that makes the whole model feasible, if any."""
    (edit,) = submodel.lifted(step)
    whole = submodel.whole
    if edit.change not in ("lower", "upper") or not 0 < abs(old := value_at(whole, edit)) < np.inf:
        return ()
    for decades in (1, 2, 3):
        factor = 10.0 ** (decades if abs(edit.new) > abs(old) else -decades)
        moved = (edit._replace(new=float(f"{old * factor:.12g}")),)
        if screen(whole.edited(moved), submodel.session.budget).status == "optimal":
            return moved
    return ()


def _repair_whole_model(submodel: Submodel, strategy: Strategy, steps: tuple[Step, ...]) -> Step:
    """Apply a submodel's repair to the whole model, and go on to repair any IIS that remains elsewhere."""
    edits: Step = ()
    for _ in range(MAX_EDITS):
        lifted = joined(map(submodel.lifted, steps))
        budget = submodel.session.budget
        edits = edits + lifted
        model = submodel.whole.edited(lifted)
        if submodel.session.model is submodel.whole or screen(model, budget).status != "infeasible":
            return edits
        submodel = Submodel(model, find_iis(model, budget), submodel.protected, budget)
        if not (steps := run_episode(submodel.session, strategy, State())):
            break
    return ()
