"""This module presents LP repair as text, for a language model. It never reveals the planted faults."""

import re
from typing import Any

from proctor import TextView
from proctor.apps.lp.env.env import RepairEnv, format_move
from proctor.apps.lp.policies.baselines import heuristic_scores
from proctor.apps.lp.reports.text_json import algebra

_INSTRUCTIONS = """\
A linear model is infeasible because some rows or bounds are wrong. Correct them. Reply with one move:
slack (list the edits that help), one of the listed edits, conflict (after an edit), name NAME (blame a row or
column), echo (blame the whole conflict), drop NAME, reset or submit."""
_LINES = 8
_EDITS = 12


def describe(env: RepairEnv, observation: Any) -> str:
    """Describe the state, with the edits that the heuristic scores highest in the order of the model."""
    state = env.state
    edited_model = env.session.edited_model(env.state.steps)
    model = edited_model.model
    lines = [f"The model is {edited_model.solution.status}. Edits made: {state.taken}."]
    scores = heuristic_scores(env.session, state)
    edits = sorted(sorted(scores, key=scores.__getitem__)[-_EDITS:], key=lambda move: (move.line, move.step))
    if state.known != "nothing":
        iis = edited_model.iis.lines
        edited = {move.line for move in edits}
        shown = sorted(iis, key=lambda line: line not in edited)[:_LINES]
        lines += ["Conflict:", *(algebra(model, line, brief=True) for line in sorted(shown))]
        lines += [f"and {len(iis) - _LINES} more"] if len(iis) > _LINES else []
    lines += ["Edits:", *(format_move(model, move) for move in edits)] if edits else []
    return "\n".join(lines)


def parse(env: RepairEnv, reply: str) -> int | None:
    """Return the action on a reply's last line. Letter case matters only where two names need it."""
    said = re.sub(r"\s+", " ", reply.strip().rpartition("\n")[2]).strip("`*. ")
    moves = [format_action(env, index) for index in range(len(env.moves))]
    exact = (index for index, move in enumerate(moves) if move.strip("`*. ") == said)
    return next(
        exact, next((index for index, move in enumerate(moves) if move.lower() == said.lower()), None)
    )


def format_action(env: RepairEnv, action: int) -> str:
    return format_move(env.session.model, env.moves[action])


# A failed repair earns about −25, and a malformed reply must not be a way out of that.
VIEW = TextView(describe, parse, format_action, _INSTRUCTIONS, remember=False, forfeit=-30)
