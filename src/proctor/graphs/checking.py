"""This module finds everything that is wrong with a plan, before anything runs."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import networkx as nx

from proctor.core.errors import InputError, did_you_mean
from proctor.graphs.argument_schemas import schema_faults
from proctor.graphs.conditions import objection_to_condition
from proctor.graphs.order import lineage, precedence
from proctor.graphs.plan import MAX_DEPTH, Plan, PlanTask, key_objections
from proctor.graphs.references import ITEM, references, unclosed_reference

IGNORED_KEY = "ignored key"
_MOST_SHOWN = 10
_DESCRIPTIVE = frozenset(
    {"agent", "assignee", "category", "comment", "description", "kind", "label", "labels", "name", "note"}
    | {"notes", "owner", "phase", "role", "summary", "tag", "tags", "team", "type"}
)


@dataclass(frozen=True)
class Signature:
    """A tool requires the arguments in `needs` and accepts those in `takes`, where None means any.

    `schema` is the JSON Schema of its arguments, if it has one.
    """

    needs: Collection[str] = ()
    takes: Collection[str] | None = None
    optional: Collection[str] = ()
    schema: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Flaw:
    kind: str
    task: str
    message: str


def flaws_of(plan: Plan, tools: Mapping[str, Signature] | None = None) -> list[Flaw]:
    """List a plan's flaws. Tools and their arguments are checked only if `tools` is given."""
    flaws = [*_of_names(plan), *_of_keys(plan), *_of_control(plan)]
    graph = precedence(plan)
    for component in nx.strongly_connected_components(graph):
        if (part := graph.subgraph(component)).number_of_edges():
            # Against the edges, so that each waits for the next.
            nodes = [later for _, later in reversed(nx.find_cycle(part, min(component, key=str)))]
            names = [
                name for name, _ in groupby(each if isinstance(each, str) else each[0] for each in nodes)
            ]
            loop = " → ".join(names if len(names) > 1 and names[0] == names[-1] else [*names, names[0]])
            flaws.append(Flaw("cycle", names[0], f"a cycle, in which each waits for the next: {loop}"))
    for task in plan.leaves:
        flaws += _of_references(plan, graph, task)
        flaws += () if tools is None else _of_tools(task, tools)
    return flaws


def refuse_any(flaws: list[Flaw], source: str) -> None:
    """Raise an InputError that lists the flaws, each after the name of their source, if there are any."""
    if flaws:
        more = [f"and {len(flaws) - _MOST_SHOWN} more"] * (len(flaws) > _MOST_SHOWN)
        raise InputError("\n".join([*(f"{source}: {flaw.message}" for flaw in flaws[:_MOST_SHOWN]), *more]))


def _of_names(plan: Plan) -> Iterator[Flaw]:
    for name, count in Counter(task.id for task in plan.tasks).items():
        if count > 1:
            yield Flaw("duplicate id", name, f"{count} tasks have the id '{name}'")
    for task in plan.tasks:
        for name in (each for each in task.depends_on if each not in plan.by_id):
            yield Flaw(
                "missing dependency",
                task.id,
                f"task '{task.id}' depends on '{name}', which is not in the plan",
            )
        if task.parent is not None and task.parent not in plan.by_id:
            yield Flaw(
                "missing parent",
                task.id,
                f"task '{task.id}' is in the group '{task.parent}', which is not in the plan",
            )
        if task.tool and task.id in plan.children:
            yield Flaw(
                "tool on a group",
                task.id,
                f"'{task.id}' is a group, so its tool '{task.tool}' would never run",
            )
        if sum(1 for _ in lineage(plan, task.id)) == MAX_DEPTH + 1:
            yield Flaw("too deep", task.id, f"task '{task.id}' is nested deeper than {MAX_DEPTH}")


def _of_keys(plan: Plan) -> Iterator[Flaw]:
    for each in key_objections(Plan, plan.model_extra or ()):
        yield Flaw(IGNORED_KEY, "", f"the plan {each}")
    for task in plan.tasks:
        own = task.model_extra or {}
        objections = key_objections(PlanTask, own) or [
            objection for key, value in own.items() if (objection := _of_value(plan, task, key, value))
        ]
        if task.id in plan.children:
            objections += [
                f"is a group, so its '{key}' would be ignored; give it to each of its tasks"
                for key in ("arguments", "timeout", "retries", "fallbacks")
                if getattr(task, key)
            ]
            objections += [
                f"is a group, so its '{key}' would be ignored; give it to each of its tasks"
                for key in ("when", "for_each")
                if getattr(task, key) is not None
            ]
        yield from (Flaw(IGNORED_KEY, task.id, f"task '{task.id}' {each}") for each in objections)


def _of_control(plan: Plan) -> Iterator[Flaw]:
    for task in plan.leaves:
        if task.when is not None and (objection := objection_to_condition(task.when)):
            yield Flaw(IGNORED_KEY, task.id, f"task '{task.id}' {objection}")
        if task.for_each is None:
            continue
        is_listed = isinstance(task.for_each, list) or str(task.for_each).startswith("${")
        if not is_listed or ITEM not in references(task.arguments, {*plan.by_id, ITEM}):
            advice = "needs a list or a reference to one, and ${item} in the arguments"
            yield Flaw(IGNORED_KEY, task.id, f"task '{task.id}' has a 'for_each', which {advice}")


def _of_value(plan: Plan, task: PlanTask, key: str, value: object) -> str | None:
    """Object to an unknown key that uses a result or names other tasks, as it was meant to have an effect."""
    if str(key).lower() in _DESCRIPTIVE:
        return None
    if any(name in plan.by_id for name in references(value, plan.by_id)):
        return f"uses a result under the key '{key}', which would be ignored; did you mean 'arguments'?"
    # A lone number is more likely a priority than an id.
    lone = [value] if isinstance(value, str) and not value.isdecimal() else []
    named = set(map(str, value if isinstance(value, list) else lone))
    if named <= plan.by_id.keys() and named - {task.id, task.parent, *task.depends_on}:
        return f"names other tasks under the key '{key}', which would be ignored; did you mean 'depends_on'?"
    return None


def results_used(plan: Plan, task: PlanTask) -> list[str]:
    """Return the ids that a task's arguments, its condition and its list refer to."""
    own = set() if task.for_each is None else {ITEM}
    named = [each for each in references([task.arguments, task.when], {*plan.by_id, *own}) if each not in own]
    return list(dict.fromkeys([*named, *references(task.for_each, plan.by_id)]))


def _of_references(plan: Plan, graph: nx.DiGraph, task: PlanTask) -> Iterator[Flaw]:
    if unclosed := unclosed_reference(task.arguments, plan.by_id):
        yield Flaw(
            "bad reference", task.id, f"task '{task.id}' has '{unclosed}', which lacks its closing brace"
        )
    for name in results_used(plan, task):
        if name not in plan.by_id:
            advice = "which is not in the plan; write $${ for a plain ${"
        elif name == task.id or not nx.has_path(
            graph, (name, "end") if name in plan.children else name, task.id
        ):
            advice = "and does not wait for it; add it to depends_on"
        else:
            continue
        yield Flaw("bad reference", task.id, f"task '{task.id}' uses the result of '{name}', {advice}")


def _of_tools(task: PlanTask, tools: Mapping[str, Signature]) -> Iterator[Flaw]:
    for name in filter(None, (task.tool, *task.fallbacks)):
        if (tool := tools.get(name)) is None:
            hint = did_you_mean(name, tools)
            hint = f"; {hint}" if len(hint) < 200 else ""
            yield Flaw("unknown tool", task.id, f"task '{task.id}' uses the unknown tool '{name}'{hint}")
            continue
        for key in task.model_extra or ():
            if key in (*tool.needs, *tool.optional) and key not in task.arguments:
                advice = f"which {name} takes; put it under 'arguments'"
                yield Flaw(IGNORED_KEY, task.id, f"task '{task.id}' has the key '{key}', {advice}")
        if tool.schema is not None:
            for fault in schema_faults(task.arguments, tool.schema, lambda value: any(references(value, ()))):
                yield Flaw("invalid argument", task.id, f"task '{task.id}' calls {name}, and {fault}")
        for missing in (each for each in tool.needs if each not in task.arguments):
            yield Flaw(
                "missing argument",
                task.id,
                f"task '{task.id}' lacks the argument '{missing}', which {name} needs",
            )
        for extra in (each for each in task.arguments if tool.takes is not None and each not in tool.takes):
            yield Flaw(
                "unknown argument",
                task.id,
                f"task '{task.id}' has the argument '{extra}', which {name} does not take",
            )
