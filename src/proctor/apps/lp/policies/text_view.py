"""This module presents LP repair as text, for a language model. It never reveals the planted faults."""

import re
from typing import Any

import numpy as np

from proctor import TextView
from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.env.env import RepairEnv, format_move
from proctor.apps.lp.env.repair_state import RepairSession, State
from proctor.apps.lp.policies.baselines import admissible, heuristic_scores, needed_query
from proctor.apps.lp.reports.text_json import algebra

_INSTRUCTIONS = """\
A linear model is infeasible because some rows or bounds are wrong. Correct them. Reply with one move:
slack (list the edits that help), one of the listed edits, conflict (after an edit), name NAME (blame a row or
column), echo (blame the whole conflict), drop NAME, reset or submit.
After a listed edit, # says why it is proposed."""
_LINES = 4
_EDITS = 6


def describe(env: RepairEnv, observation: Any) -> str:
    return _description(env.session, env.state)


def legal_replies(env: RepairEnv, observation: Any) -> list[str]:
    return list(_legal_moves(env.session, env.state))


def ask(model: Any, session: RepairSession, state: State, rng: np.random.Generator | None = None) -> Move:
    """Return the move that a trained language model chooses among the legal ones."""
    moves = _legal_moves(session, state)
    return moves[model.act(_description(session, state), choices=list(moves))]


def steps_by_asking(model: Any, session: RepairSession, state: State) -> dict[Move, float]:
    """Score the model's own choice highest. The alternatives follow in the heuristic's order."""
    scores = heuristic_scores(session, state)
    chosen = ask(model, session, state)
    return scores | ({chosen: np.inf} if chosen in scores else {})


def _legal_moves(session: RepairSession, state: State) -> dict[str, Move]:
    """Return the listed edits by their text, or else the one query that must come first."""
    query = needed_query(session, state)
    moves = [query] if query else _listed_edits(session, state) or [Move("submit")]
    return {format_move(session.model, move): move for move in moves}


def _listed_edits(session: RepairSession, state: State) -> list[Move]:
    """Return the edits that the heuristic scores highest, in the order of the model.

    In the heuristic's order, SFT learns only to copy the first, and GRPO then has nothing to compare.
    """
    scores = heuristic_scores(session, state)
    best = sorted(admissible(scores, state), key=scores.__getitem__, reverse=True)[:_EDITS]
    return sorted(best, key=lambda move: (move.line, move.step))


def _grounds(move: Move) -> str:
    assert move.proposal is not None
    return ", ".join([*sorted(move.proposal.reasons), *["not enough"] * bool(move.proposal.left.broken)])


def _description(session: RepairSession, state: State) -> str:
    edited_model = session.edited_model(state.steps)
    model = edited_model.model
    lines = [f"The model is {edited_model.solution.status}. Edits made: {state.taken}."]
    edits = _listed_edits(session, state)
    if state.known != "nothing":
        iis = edited_model.iis.lines
        edited = {move.line for move in edits}
        shown = sorted(iis, key=lambda line: line not in edited)[:_LINES]
        lines += ["Conflict:", *(algebra(model, line, brief=True) for line in sorted(shown))]
        lines += [f"and {len(iis) - _LINES} more"] if len(iis) > _LINES else []
    lines += (
        ["Edits:", *(f"{format_move(model, move)} # {_grounds(move)}" for move in edits)] if edits else []
    )
    return "\n".join(lines)


def parse(env: RepairEnv, reply: str) -> int | None:
    """Return the action on a reply's last line. Letter case matters only where two names need it."""
    said = re.sub(r"\s+", " ", reply.strip().rpartition("\n")[2].partition(" # ")[0]).strip("`*. ")
    moves = [format_action(env, index) for index in range(len(env.moves))]
    exact = (index for index, move in enumerate(moves) if move.strip("`*. ") == said)
    return next(
        exact, next((index for index, move in enumerate(moves) if move.lower() == said.lower()), None)
    )


def format_action(env: RepairEnv, action: int) -> str:
    return format_move(env.session.model, env.moves[action])


# A failed repair earns about −25, and a malformed reply must not be a way out of that.
VIEW = TextView(
    describe, parse, format_action, _INSTRUCTIONS, remember=False, forfeit=-30, choices=legal_replies
)
