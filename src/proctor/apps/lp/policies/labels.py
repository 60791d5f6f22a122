"""This module makes the suspect ranker's labels: which lines are wrong, and which steps are right."""

from dataclasses import replace
from typing import Any

import numpy as np

from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.env.repair_state import CHECKED, MAX_EDITS
from proctor.apps.lp.env.verifier import Problem
from proctor.apps.lp.model.model import Model, joined
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.policies.suspect_ranker import evidence_in
from proctor.apps.lp.solvers.highs import Budget, Solver


def examples(problem: Problem, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Return an example for each IIS on the way to a repair. `merit` is 1 + likeness, or 0 if wrong."""
    session = problem.session
    state = CHECKED
    found = []
    while state.taken < MAX_EDITS and session.edited_model(state.steps).solution.status == "infeasible":
        moves, observation = evidence_in(session, state)
        model = session.edited_model(state.steps).model
        merit = np.array([_merit(problem, model, move) for move in moves], np.float32)
        wrong = problem.lines.intersection(problem.original.changed_lines(model))
        faulty = np.array([move.line in wrong for move in moves])
        found.append({"observation": observation, "faulty": faulty, "merit": merit})
        if not merit.any():
            break
        move = moves[pick(rng, np.flatnonzero(merit), (merit[merit > 0] ** 4).tolist())]
        state = replace(state.after(move), known="slack")
    return found


def _merit(problem: Problem, model: Model, move: Move) -> float:
    """A step is right if it would be a true recovery once every other fault was undone."""
    lines = {edit.line for edit in move.step}
    if not lines or not lines <= problem.lines:
        return 0.0
    own = [fault for fault in problem.faults if fault.lines & lines]
    repaired = model.edited(
        joined([*(fault.undo for fault in problem.faults if fault not in own), move.step])
    )
    likeness = min(problem.likeness(repaired, fault) for fault in own)
    if likeness < 1 and not (
        Solver(repaired.relaxation(), Budget()).run() == "optimal" and problem.is_true(repaired)
    ):
        return 0.0
    return 1 + likeness
