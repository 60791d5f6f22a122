"""The planning game in words, for a language model."""

import re
from typing import Any

from proctor import TextView
from proctor.apps.planning.policy.plan_builder import Board, Move, State

_INSTRUCTIONS = """\
Plan the request, one move at a time. To add a step, reply with a tool's name. When the plan is whole, reply
stop. After adding a step, reply after N for each earlier step whose result it needs, and then group N."""
_TOOLS_SHOWN = 12
_LONGEST = 100


def describe(board: Board, state: State) -> str:
    outline = state.outline
    lines = [f"Request: {board.reading.request.strip()}"]
    for at, (tool, after) in enumerate(zip(outline.tools, outline.after, strict=True), start=1):
        group = "" if state.linking and at == len(outline.tools) else f", group {outline.groups[at - 1] + 1}"
        lines.append(f"Step {at}: {tool}{''.join(f', after {each + 1}' for each in after)}{group}")
    if state.linking:
        moves = (spell(board, state, at) for at in range(len(board.observe(state)["moves"])))
        return "\n".join([*lines, f"Moves: {', '.join(moves)}"])
    tools = sorted(
        (board.toolbox.tools[place] for place in board.offered[:_TOOLS_SHOWN]), key=lambda tool: tool.name
    )
    return "\n".join([*lines, "Tools:", *(f"{tool.name}: {tool.description[:_LONGEST]}" for tool in tools)])


def parse(board: Board, state: State, reply: str) -> int | None:
    said = reply.strip().rpartition("\n")[2].strip("`*. ")
    if said in board.toolbox.places and not state.linking:
        return board.action(state, Move("tool", board.toolbox.places[said]))
    if numbered := re.fullmatch(r"(after|group) (\d{1,3})", said.lower()):
        return board.action(state, Move("after" if numbered[1] == "after" else "group", int(numbered[2]) - 1))
    return board.action(state, Move("stop")) if said.lower() == "stop" else None


def spell(board: Board, state: State, action: int) -> str:
    kind, which = board.move(state, action)
    if kind == "tool":
        return board.toolbox.tools[which].name
    return kind if kind == "stop" else f"{kind} {which + 1}"


def _position(env: Any) -> tuple[Board, State]:
    return env.board, env.state


VIEW = TextView(
    lambda env, observation: describe(*_position(env)),
    lambda env, reply: parse(*_position(env), reply),
    lambda env, action: spell(*_position(env), action),
    _INSTRUCTIONS,
    remember=False,
)
