"""This module fills in tasks' arguments, with the caller's values and with references to earlier results."""

from collections.abc import Mapping
from typing import Any

import networkx as nx

from proctor.apps.planning.tools import type_matching
from proctor.apps.planning.tools.catalogue import Port, Tool
from proctor.extend.plans import Plan, among_leaves, escaped, most_cautious, words_of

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


def connected(plan: Plan, tools: Mapping[str, Tool]) -> Plan:
    """Make a task that lacks another tool's output wait for the last earlier task that gives it."""
    graph = among_leaves(plan)
    record = plan.record()
    working = [task for task in record["tasks"] if task["tool"] in tools]
    for at, task in enumerate(working):
        for place, port in enumerate(tools[task["tool"]].inputs or ()):
            producers = [
                each["id"]
                for each in (working[:at] if port.required and type_matching.is_opaque(port) else ())
                if type_matching.flow(tools[each["tool"]], tools[task["tool"]])[:, place].max(initial=0)
                >= SURE
            ]
            fed = not producers or nx.ancestors(graph, task["id"]).intersection(producers)
            if not fed and not nx.has_path(graph, task["id"], producers[-1]):
                task["depends_on"].append(producers[-1])
                graph.add_edge(producers[-1], task["id"])
    return Plan.of(record)


def lacking(plan: Plan, tools: Mapping[str, Tool]) -> dict[str, dict[str, Any]]:
    """Map each task that lacks required arguments to its title and to descriptions of what it `needs`."""
    needs = {
        task.id: {
            port.name: port.description or port.type
            for port in tools[task.tool or ""].inputs or ()
            if port.required and port.name not in task.arguments
        }
        for task in plan.leaves
        if task.tool in tools
    }
    return {name: {"title": plan.by_id[name].title, "needs": own} for name, own in needs.items() if own}


def supplied(plan: Plan, values: Mapping[str, Mapping[str, Any]]) -> Plan:
    """Fill empty arguments with literal values, given by task. Text in them is never a reference."""
    record = plan.record()
    for task in record["tasks"]:
        task["arguments"] = escaped(values.get(task["id"], {})) | task.get("arguments", {})
    return Plan.of(record)


def from_context(plan: Plan, tools: Mapping[str, Tool], context: Mapping[str, Any]) -> Plan:
    """Fill each input with the caller's value of the same name, in any letter case or spelling."""
    by_words = {tuple(words_of(str(name))): value for name, value in context.items()}
    values: dict[str, dict[str, Any]] = {task.id: {} for task in plan.leaves}
    for task in plan.leaves:
        tool = tools.get(task.tool or "")
        for port in (tool.inputs or ()) if tool else ():
            if port.name in context:
                values[task.id][port.name] = context[port.name]
            elif (words := tuple(words_of(port.name))) in by_words:
                values[task.id][port.name] = by_words[words]
    return supplied(plan, values)


def with_effects(plan: Plan, tools: Mapping[str, Tool]) -> Plan:
    """Copy the effects of the plan's tools from the catalogue into the plan, so that they are saved."""
    marks = dict(plan.tool_effects)
    for name in (name for task in plan.leaves for name in (task.tool or "", *task.fallbacks)):
        if name in tools and (effect := most_cautious(marks.get(name), tools[name].effect)):
            marks[name] = effect
    return plan.model_copy(update={"tool_effects": marks})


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
