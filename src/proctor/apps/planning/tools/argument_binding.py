"""This module fills in tasks' arguments, with the caller's values and with references to earlier results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import networkx as nx

from proctor.apps.planning.tools import type_matching
from proctor.apps.planning.tools.catalogue import Port, Tool
from proctor.apps.planning.tools.json_schema import Field
from proctor.extend.plans import Plan, PlanTask, among_leaves, escaped, words_of

SURE = 0.7
"""At this fit or above, two ports are taken to mean the same thing."""
_LIKELY = 0.3


def bind_results(plan: Plan, tools: Mapping[str, Tool]) -> Plan:
    """Bind each input that has no value to the earlier task's output that suits it best.

    A tool's result is taken to be a dict of its outputs. A weak match is enough only for a required input,
    and from a direct dependency that would otherwise feed nothing.
    """
    graph = among_leaves(plan)
    record = plan.record()
    for task in record["tasks"]:
        if task["tool"] in tools and task["id"] in graph:
            given = task.get("arguments", {})
            task["arguments"] = _sources(plan, graph, task["id"], tools, given) | given
    return Plan.of(record)


def bind_missing(plan: Plan, tools: Mapping[str, Tool]) -> Plan:
    """Bind each required input that only another tool can give, and that has no value, to such a tool's
    result."""
    graph = among_leaves(plan)
    record = plan.record()
    working = [task for task in record["tasks"] if task["tool"] in tools and task["id"] in graph]
    for at, task in enumerate(working):
        consumer = tools[task["tool"]]
        for place, port in enumerate(consumer.inputs or ()):
            if port.required and type_matching.is_opaque(port) and port.name not in task.get("arguments", {}):
                offers = [
                    (each["id"], output.name)
                    for each in working[:at]
                    for output, fits in zip(
                        tools[each["tool"]].outputs,
                        type_matching.flow(tools[each["tool"]], consumer),
                        strict=True,
                    )
                    if fits[place] >= SURE and not nx.has_path(graph, task["id"], each["id"])
                ]
                for producer, name in offers[-1:]:
                    task.setdefault("arguments", {})[port.name] = f"${{{producer}.{name}}}"
                    task["depends_on"] += [producer] * (producer not in task["depends_on"])
                    graph.add_edge(producer, task["id"])
    return Plan.of(record)


def missing_arguments(plan: Plan, tools: Mapping[str, Tool]) -> Iterator[tuple[PlanTask, Field]]:
    """Yield each task with each required parameter that it has no value for."""
    for task in (each for each in plan.leaves if each.tool in tools):
        tool = tools[task.tool or ""]
        lacked = [each for each in tool.parameters if each.required and not _has(task.arguments, each.path)]
        covered = {*task.arguments, *(each.path[0] for each in lacked)}
        lacked += [Field((name,)) for name in tool.signature.needs if name not in covered]
        yield from ((task, each) for each in lacked)


def missing_value(task: str, tool: str, key: str, description: str = "") -> str:
    """Ask for an argument. `is_missing_value` recognises the question, so that giving the value settles
    it."""
    meaning = f" ({description[:100].rstrip('. ')})" if description else ""
    return f"Task {task} needs '{key}'{meaning} for {tool}. What should it be?"


def is_missing_value(question: str, task: str, name: str) -> bool:
    return question.startswith((f"Task {task} needs '{name}'", f"Task {task} needs '{name}."))


def is_given(parameter: Field, context: Mapping[str, Any]) -> bool:
    return _name_in(context, parameter.path[0]) is not None or _name_in(context, parameter.name) is not None


def from_context(plan: Plan, tools: Mapping[str, Tool], context: Mapping[str, Any]) -> Plan:
    """Give each parameter the caller's value of the same name, in any spelling. Text in it is never a
    reference."""
    record = plan.record()
    for task in (each for each in record["tasks"] if each["tool"] in tools and context):
        tool = tools[task["tool"]]
        whole = [(port.name,) for port in tool.inputs or () if _name_in(context, port.name) is not None]
        for path in [*whole, *(each.path for each in tool.parameters if each.path[:1] not in whole)]:
            if (name := _name_in(context, path[-1])) is not None:
                set_nested(task.setdefault("arguments", {}), path, escaped(context[name]))
    return Plan.of(record)


def set_nested(arguments: dict[str, Any], path: Sequence[str], value: Any) -> None:
    for key in path[:-1]:
        if not isinstance(arguments.get(key), dict):
            arguments[key] = {}
        arguments = arguments[key]
    arguments[path[-1]] = value


def _has(arguments: Any, path: Sequence[str]) -> bool:
    """Tell whether there is a value at a path. A reference may stand for a whole object."""
    if not path or not isinstance(arguments, Mapping):
        return True
    return path[0] in arguments and _has(arguments[path[0]], path[1:])


def _name_in(context: Mapping[str, Any], name: str) -> str | None:
    return (
        name
        if name in context
        else next((each for each in context if words_of(str(each)) == words_of(name)), None)
    )


def _sources(
    plan: Plan, graph: nx.DiGraph, name: str, tools: Mapping[str, Tool], given: Any
) -> dict[str, str]:
    consumer = tools[plan.by_id[name].tool or ""]
    offers: list[tuple[float, str, Port, Port]] = []
    for earlier, distance in nx.single_source_shortest_path_length(graph.reverse(copy=False), name).items():
        if distance and (producer := tools.get(plan.by_id[earlier].tool or "")):
            for output, row in zip(producer.outputs, type_matching.flow(producer, consumer), strict=True):
                offers += [
                    (fit - 0.01 * distance, earlier, output, port)
                    for port, fit in zip(consumer.inputs or (), row.tolist(), strict=True)
                    if fit >= SURE or (fit >= _LIKELY and distance == 1 and port.required)
                ]
    found = dict[str, str]()
    used = set[tuple[str, str]]()
    for fit, earlier, output, port in sorted(offers, key=lambda offer: (-offer[0], not offer[3].required)):
        idle = all(source != earlier for source, _ in used)
        if (
            port.name not in found | given
            and (earlier, output.name) not in used
            and (idle or fit >= SURE - 0.1)
        ):
            found[port.name] = f"${{{earlier}.{output.name}}}"
            used.add((earlier, output.name))
    return found
