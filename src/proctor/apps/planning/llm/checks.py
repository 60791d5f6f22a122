"""This module finds the faults in a language model's draft, so that they can be sent back to it."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from proctor.apps.planning.assembly.confidence import unused_values
from proctor.apps.planning.assembly.doubts import conditions_on, objecting_segment, quoted
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.language.units import unit_at
from proctor.apps.planning.tools.actions import is_other_action
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import Field
from proctor.apps.planning.tools.roles import handle_of, only_answers
from proctor.extend.plans import Plan, PlanTask, flaws_of

_PLACEHOLDER = re.compile(
    r"\{\{[^{}]*\}\}|(?<![$\w])\{\w+[.\[][^{}]*\}|\$\w+\.[a-z_]\w*|\$(?:var|step|task|result)\w*"
    r"|<[^<>]*(?:result|output|_id|from|step|task)[^<>]*>",
    re.IGNORECASE,
)
_CONVERTED = re.compile(
    r"[ -]?(?:%|per|sec|min|h\b|hour|hr|day|night|week|month|year|times|st\b|nd|rd|th\b|o.clock)", re.I
)


@dataclass(frozen=True)
class Fault:
    """A draft with a fault that is `fatal` is no plan. Any other fault, if it stays, becomes a question."""

    message: str
    fatal: bool = False
    task: str = ""
    made_up: Field | None = None
    """This is a parameter whose value the model invented."""


def faults_of(plan: Plan, reading: Reading, known: str) -> list[Fault]:
    """List a draft's faults. `known` is all the text that the model could have taken a value from."""
    tools = reading.tool_index.catalogue
    flaws = flaws_of(plan, {name: tool.signature for name, tool in tools.items()})
    found = [Fault(each.message, each.kind != "missing argument", each.task) for each in flaws]
    for task in plan.leaves:
        if task.tool in tools:
            found += _of_values(plan, task, tools, known)
            found += _of_intent(task, tools[task.tool or ""], reading)
    called = [tools[task.tool] for task in plan.leaves if task.tool and task.tool in tools]
    acting = [tool for tool in called if not only_answers(tool)]
    if acting and not any(tool.skills for tool in acting):
        found += _left_out(plan, reading, known.removeprefix(reading.request))
    return found


def _left_out(plan: Plan, reading: Reading, history: str) -> Iterator[Fault]:
    """Find the ids, addresses and plain numbers of a command that no call has, nor had before a replan."""
    request = reading.request
    calls = [[task.arguments, task.when, task.for_each] for task in plan.leaves]
    used = f"{json.dumps(calls, ensure_ascii=False, default=str)} {history}".lower()
    numbers = set(map(float, re.findall(r"\d+(?:\.\d+)?", used)))
    for each in unused_values(reading, [], range(len(reading.segments))):
        typed = request[each.start : each.end]
        if reading.segments[reading.segment_at(each.start)].mood != "command":
            continue
        if each.kind in ("number", "numbers"):
            # The model may rightly have converted a quantity, or read an hour.
            is_plain = not unit_at(request, each.start, each.end) and not _CONVERTED.match(request, each.end)
            values = each.value if each.kind == "numbers" else [each.value]
            is_left = is_plain and typed[0].isdigit() and not numbers.issuperset(map(abs, values))
            is_left &= not re.search(r"\b(?:at|by|from|until) $", request[: each.start])
        else:
            is_whole = each.kind == "email" or re.fullmatch(r"[A-Za-z]+[-_]\d+", typed)
            is_left = bool(is_whole) and typed.lower() not in used
        if is_left:
            yield Fault(f"no call has {typed!r:.60}, which the request states")


def _value_at(arguments: Any, parameter: Field) -> Any:
    for key in parameter.path:
        arguments = arguments.get(key) if isinstance(arguments, Mapping) else None
    return arguments


def _of_values(plan: Plan, task: PlanTask, tools: Mapping[str, Tool], known: str) -> Iterator[Fault]:
    for parameter in tools[task.tool or ""].parameters:
        value = _value_at(task.arguments, parameter)
        for each in map(str, value if isinstance(value, list) else [value] * (value is not None)):
            stated = f"{known} {parameter.description} {parameter.default} {parameter.choices}"
            is_stated = re.search(rf"(?<![^\W_]){re.escape(each)}(?![^\W_])", stated, re.IGNORECASE)
            if (fake := _PLACEHOLDER.search(each)) and fake[0] not in known:
                advice = "which would be sent as it is; a result is written as ${1.key}"
                yield Fault(f"task '{task.id}' has {fake[0]!r:.60} in '{parameter.key}', {advice}", True)
            elif handle_of(parameter) and "${" not in each and not is_stated:
                advice = "which the request does not state; look it up, or leave it out"
                yield Fault(
                    f"task '{task.id}' gives '{parameter.key}' as {each!r:.60}, {advice}",
                    False,
                    task.id,
                    parameter,
                )
    for name, key in re.findall(
        r"(?<!\$)\$\{(\w+)\.([^\W\d]\w*)", json.dumps([task.arguments, task.when, task.for_each])
    ):
        producer = plan.by_id.get(name)
        outputs = tools[producer.tool or ""].outputs if producer and producer.tool in tools else ()
        if outputs and key not in (names := [port.name for port in outputs]):
            yield Fault(
                f"task '{task.id}' uses '{key}' of task '{name}', whose result has {', '.join(names)}", True
            )


def _of_intent(task: PlanTask, tool: Tool, reading: Reading) -> Iterator[Fault]:
    """Hold a call that acts to the same rules as the policy's: a command must ask for it, with its
    condition."""
    if only_answers(tool):
        return
    fit = reading.fit[:, reading.tool_index.places[tool.name]]
    asking = [at for at, each in enumerate(reading.segments) if each.mood in ("command", "statement")]
    if not asking:
        yield Fault(
            f"task '{task.id}' calls {tool.name}, and the request does not ask for anything to be done"
        )
        return
    at = max(asking, key=lambda at: fit[at] + (reading.segments[at].mood == "command"))
    segment = reading.segments[at]
    served = [other for other, each in enumerate(reading.segments) if each.sentence < segment.sentence]
    other = objecting_segment(reading, tool, at, served)
    if other or segment.hedge or segment.mood != "command":
        yield Fault(f"task '{task.id}' calls {tool.name}, which {quoted(other or segment)} may not allow")
    elif not tool.skills and _is_unasked(task, tool, reading):
        yield Fault(f"task '{task.id}' calls {tool.name}, which the request does not seem to ask for")
    sure, unsure = conditions_on(reading, at)
    if (sure or unsure) and (task.when is None or isinstance(task.when, bool)):
        yield Fault(f"task '{task.id}' has no 'when' for {quoted(reading.segments[[*sure, *unsure][0]])}")


def _is_unasked(task: PlanTask, tool: Tool, reading: Reading) -> bool:
    """Tell whether every command is for another kind of action, or the call has nothing from the request."""
    if all(is_other_action(each.verb, tool) for each in reading.segments if each.mood == "command"):
        return True
    values = [_value_at(task.arguments, each) for each in tool.parameters]
    texts = [str(each).lower() for own in values for each in (own if isinstance(own, list) else [own])]
    has_value = any("${" in each or each in reading.request.lower() for each in texts)
    return not has_value and set(stems(f"{tool.name} {tool.description}")).isdisjoint(reading.stems)
