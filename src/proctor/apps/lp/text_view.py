"""The repair game in words, for a language model. Like the network, it sees only the workbench."""

import re
from typing import Any

from proctor import TextView
from proctor.apps.lp.env.env import RepairEnv, spell_move
from proctor.apps.lp.policies.baselines import promises
from proctor.apps.lp.reports.text_json import algebra

_INSTRUCTIONS = """\
A linear model is infeasible because some rows or bounds are wrong. Correct them. Reply with one move:
slack (list the edits that help), one of the listed edits, conflict (after an edit), name NAME (blame a row or
column), echo (blame the whole conflict), drop NAME, reset or submit."""
_LINES = 8
_EDITS = 12


def describe(env: RepairEnv, observation: Any) -> str:
    """Of many edits, those that the heuristic likes best are listed, in the order of the model's lines."""
    state = env.state
    version = env.bench.version(env.state.steps)
    model = version.model
    lines = [f"The model is {version.solution.status}. Edits made: {state.taken}."]
    scores = promises(env.bench, state)
    edits = sorted(sorted(scores, key=scores.__getitem__)[-_EDITS:], key=lambda move: (move.line, move.step))
    if state.known != "nothing":
        conflict = version.conflict.lines
        edited = {move.line for move in edits}
        shown = sorted(conflict, key=lambda line: line not in edited)[:_LINES]
        lines += ["Conflict:", *(algebra(model, line, brief=True) for line in sorted(shown))]
        lines += [f"and {len(conflict) - _LINES} more"] if len(conflict) > _LINES else []
    lines += ["Edits:", *(spell_move(model, move) for move in edits)] if edits else []
    return "\n".join(lines)


def parse(env: RepairEnv, reply: str) -> int | None:
    """The move on the reply's last line. Names are told apart by case only where they have to be."""
    said = re.sub(r"\s+", " ", reply.strip().rpartition("\n")[2]).strip("`*. ")
    moves = [spell(env, index) for index in range(len(env.moves))]
    exact = (index for index, move in enumerate(moves) if move.strip("`*. ") == said)
    return next(
        exact, next((index for index, move in enumerate(moves) if move.lower() == said.lower()), None)
    )


def spell(env: RepairEnv, action: int) -> str:
    return spell_move(env.bench.model, env.moves[action])


# A failed repair earns about −25, and a malformed reply must not be a way out of that.
VIEW = TextView(describe, parse, spell, _INSTRUCTIONS, remember=False, forfeit=-30)
