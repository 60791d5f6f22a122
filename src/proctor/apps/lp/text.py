"""The repair game in words, for a language model. Like the network, it sees only the workbench."""

import re
from typing import Any

from proctor.apps.lp.env import RepairEnv, spell_move
from proctor.apps.lp.notation import algebra
from proctor.core.text import TextView

_INSTRUCTIONS = """\
A linear model is infeasible because one row or bound is wrong. Find it and correct it. Reply with one move:
slack (list the edits that clear the conflict), name NAME (blame a row or column), one of the listed edits,
drop NAME, conflict (after an edit), reset or submit."""
_SHOWN = 20


def describe(env: RepairEnv, observation: Any) -> str:
    """Edits are listed for the last suspect only, which keeps the text short."""
    state, version = env.state, env.bench.version(env.state.steps)
    model, lines = version.model, [f"The model is {version.solution.status}."]
    if state.known != "nothing":
        conflict = version.conflict.lines
        able = {move.line for move in env.moves if move.proposal}
        shown = sorted(conflict, key=lambda line: line not in able)[:_SHOWN]
        lines += ["Conflict:", *(algebra(model, line, brief=True) for line in sorted(shown))]
        lines += [f"and {len(conflict) - _SHOWN} more"] if len(conflict) > _SHOWN else []
    if state.known == "slack":
        names = dict.fromkeys(model.names[move.line] for move in env.moves if move.proposal)
        lines.append(f"One edit can clear it at: {', '.join(list(names)[:_SHOWN])}")
    if state.named:
        edits = [move for move in env.moves if move.proposal and move.line == state.named[-1]]
        lines.append(f"Blamed: {', '.join(model.names[line] for line in state.suspects)}")
        lines += ["Edits:", *(spell_move(model, move) for move in edits[:_SHOWN])] if edits else []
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


VIEW = TextView(describe, parse, spell, _INSTRUCTIONS, remember=False)
