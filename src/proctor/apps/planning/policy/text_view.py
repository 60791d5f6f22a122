"""This module presents the planning environment as text, for a language model."""

import re
from typing import Any

from proctor import TextView
from proctor.apps.planning.policy.plan_builder import Move, PlanBuilder, State

_INSTRUCTIONS = """\
Plan the request, one move at a time. To add a step, reply with a tool's name. When the plan is whole, reply
stop. After adding a step, reply after N for each earlier step whose result it needs, and then group N."""
_TOOLS_SHOWN = 12
_LONGEST = 100


def describe(builder: PlanBuilder, state: State) -> str:
    skeleton = state.skeleton
    lines = [f"Request: {builder.matches.request.strip()}"]
    for at, (tool, after) in enumerate(zip(skeleton.tools, skeleton.after, strict=True), start=1):
        group = (
            "" if state.linking and at == len(skeleton.tools) else f", group {skeleton.groups[at - 1] + 1}"
        )
        lines.append(f"Step {at}: {tool}{''.join(f', after {each + 1}' for each in after)}{group}")
    if state.linking:
        moves = (format_action(builder, state, at) for at in range(len(builder.observe(state)["moves"])))
        return "\n".join([*lines, f"Moves: {', '.join(moves)}"])
    tools = sorted(
        (builder.tool_index.tools[place] for place in builder.offered[:_TOOLS_SHOWN]),
        key=lambda tool: tool.name,
    )
    return "\n".join([*lines, "Tools:", *(f"{tool.name}: {tool.description[:_LONGEST]}" for tool in tools)])


def parse(builder: PlanBuilder, state: State, reply: str) -> int | None:
    said = reply.strip().rpartition("\n")[2].strip("`*. ")
    if said in builder.tool_index.places and not state.linking:
        return builder.action(state, Move("tool", builder.tool_index.places[said]))
    if numbered := re.fullmatch(r"(after|group) (\d{1,3})", said.lower()):
        return builder.action(
            state, Move("after" if numbered[1] == "after" else "group", int(numbered[2]) - 1)
        )
    return builder.action(state, Move("stop")) if said.lower() == "stop" else None


def format_action(builder: PlanBuilder, state: State, action: int) -> str:
    kind, which = builder.move(state, action)
    if kind == "tool":
        return builder.tool_index.tools[which].name
    return kind if kind == "stop" else f"{kind} {which + 1}"


def _position(env: Any) -> tuple[PlanBuilder, State]:
    return env.builder, env.state


VIEW = TextView(
    lambda env, observation: describe(*_position(env)),
    lambda env, reply: parse(*_position(env), reply),
    lambda env, action: format_action(*_position(env), action),
    _INSTRUCTIONS,
    remember=False,
)
