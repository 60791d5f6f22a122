"""This module has five rewrites of a plan's graph. Each has an invariant, and gives None if inapplicable."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import networkx as nx

from proctor.apps.planning.plans.simulator import skill, success_probability
from proctor.apps.planning.tools import type_matching
from proctor.apps.planning.tools.catalogue import Tool
from proctor.extend.plans import (
    MAX_DEPTH,
    MAX_TASKS,
    RESULTS,
    Plan,
    PlanTask,
    among_leaves,
    flaws_of,
    lineage,
    references,
    seconds_of,
)

Tools = Mapping[str, Tool]
Pairs = set[tuple[str, str]]
_RELATED = 0.3
_RETRIES = 2
_TIMEOUT_FACTOR = 4


@dataclass(frozen=True)
class Rewrite:
    change: Callable[[Plan, Tools], Plan | None]
    invariant: Callable[[Plan, Plan, Tools], bool]

    def __call__(self, plan: Plan, tools: Tools) -> Plan | None:
        """Rewrite a plan, unless that would break the invariant or make the plan invalid."""
        changed = self.change(plan, tools)
        return changed if changed and not flaws_of(changed) and self.invariant(plan, changed, tools) else None


def ordered(plan: Plan) -> Pairs:
    """Return each pair of tasks of which the first ends before the second starts."""
    return set(nx.transitive_closure_dag(among_leaves(plan)).edges)


def data_flow(plan: Plan, tools: Tools) -> Pairs:
    """Return the ordered pairs of tasks that may pass data. Without a schema, a pair is assumed to."""

    @cache
    def feeds(first: str | None, then: str | None) -> bool:
        producer = tools.get(first or "")
        consumer = tools.get(then or "")
        if not (producer and consumer and producer.outputs) or consumer.inputs is None:
            return True
        return (
            RESULTS in (consumer.signature.takes or ())
            or type_matching.flow(producer, consumer).max(initial=0) >= _RELATED
        )

    cited = {task.id: set(references(task.arguments, plan.by_id)) for task in plan.leaves}
    return {
        (first, then)
        for first, then in ordered(plan)
        if feeds(plan.by_id[first].tool, plan.by_id[then].tool)
        or cited[then].intersection(lineage(plan, first))
    }


def depth(plan: Plan) -> int:
    return max((len(list(lineage(plan, task.id))) for task in plan.leaves), default=0)


def _parallelise(plan: Plan, tools: Tools) -> Plan | None:
    needed = data_flow(plan, tools)
    direct = among_leaves(plan)
    graph = nx.DiGraph(sorted(needed))
    graph.add_nodes_from(direct)
    kept = set(nx.transitive_reduction(graph).edges) | (needed & set(direct.edges))
    waits: dict[str, list[str]] = {task.id: [] for task in plan.tasks}
    for first, then in sorted(kept):
        waits[then].append(first)
    return _edited(plan, {name: {"depends_on": own} for name, own in waits.items()})


def _parallelise_invariant(before: Plan, after: Plan, tools: Tools) -> bool:
    return _work(before) == _work(after) and data_flow(before, tools) <= ordered(after) < ordered(before)


def _deepen(plan: Plan, tools: Tools) -> Plan | None:
    """Put the deepest task into a new group, with the siblings that it is linked to."""
    if not plan.leaves or depth(plan) == MAX_DEPTH or len(plan.tasks) == MAX_TASKS:
        return None
    deepest = max(plan.leaves, key=lambda task: len(list(lineage(plan, task.id))))
    siblings = [task for task in plan.children[deepest.parent] if task.id not in plan.children]
    component = nx.node_connected_component(
        among_leaves(plan).subgraph(task.id for task in siblings).to_undirected(), deepest.id
    )
    members = [task for task in siblings if task.id in component]
    members = members[: -(-len(members) // 2)] if len(members) == len(siblings) > 2 else members
    name = next(f"g{number}" for number in range(1, MAX_TASKS + 1) if f"g{number}" not in plan.by_id)
    title = ", ".join(task.tool or task.label for task in members)[:100]
    group = {"id": name, "title": title, "parent": deepest.parent}
    return _edited(plan, {task.id: {"parent": name} for task in members}, added=[group])


def _deepen_invariant(before: Plan, after: Plan, tools: Tools) -> bool:
    # A group's result is a dict of its tasks', which another level would change.
    cited = {name for task in before.leaves for name in references(task.arguments, before.by_id)}
    intact = all(before.children[name] == after.children[name] for name in cited if name in before.children)
    return intact and depth(after) == depth(before) + 1 and _alike(before, after)


def _reassign(plan: Plan, tools: Tools) -> Plan | None:
    changes = {}
    for task in plan.leaves:
        better = next(iter(_substitutes(task, tools)), None)
        if better and success_probability(better, task) > success_probability(
            tools.get(task.tool or ""), task
        ):
            changes[task.id] = {"tool": better.name, "seconds": better.seconds or task.seconds}
    return _edited(plan, changes) if changes else None


def _reassign_invariant(before: Plan, after: Plan, tools: Tools) -> bool:
    return ordered(before) == ordered(after) and all(
        old.arguments == new.arguments
        and success_probability(tools.get(new.tool or ""), new)
        >= success_probability(tools.get(old.tool or ""), old)
        for old, new in zip(before.leaves, after.leaves, strict=True)
    )


def _deduplicate(plan: Plan, tools: Tools) -> Plan | None:
    """Drop repeated tasks, and dependencies that the others imply and that carry no data."""
    cited = {name for task in plan.leaves for name in references(task.arguments, plan.by_id)}
    firsts: dict[object, str] = {}
    duplicates = {}
    for task in plan.leaves:
        first = firsts.setdefault((_call(task), task.parent, frozenset(task.depends_on)), task.id)
        if first != task.id and not cited.intersection(lineage(plan, task.id)):
            duplicates[task.id] = first
    graph = among_leaves(plan)
    needed = data_flow(plan, tools)
    idle = set(graph.edges) - set(nx.transitive_reduction(graph).edges) - needed
    changes = {
        task.id: {"depends_on": list(dict.fromkeys(duplicates.get(each, each) for each in kept))}
        for task in plan.tasks
        for kept in [[each for each in task.depends_on if (each, task.id) not in idle]]
    }
    changed = _edited(plan, changes, dropped=duplicates)
    return None if changed.tasks == plan.tasks else changed


def _deduplicate_invariant(before: Plan, after: Plan, tools: Tools) -> bool:
    def calls(plan: Plan) -> set[tuple[str, str]]:
        return {(_call(plan.by_id[first]), _call(plan.by_id[then])) for first, then in ordered(plan)}

    return set(_work(before)) == set(_work(after)) and calls(before) == calls(after)


def _guard(plan: Plan, tools: Tools) -> Plan | None:
    """Give retries, a timeout and any fallback to the riskier half of the tasks that have no retries."""
    bare = [task for task in plan.leaves if not task.retries]
    bare.sort(key=lambda task: success_probability(tools.get(task.tool or ""), task))
    changes = {
        task.id: {
            "retries": _RETRIES,
            "timeout": task.timeout
            or (_TIMEOUT_FACTOR * seconds_of(plan, task.id) if task.seconds else None),
            "fallbacks": task.fallbacks or [tool.name for tool in _substitutes(task, tools)[:1]],
        }
        for task in bare[: -(-len(bare) // 2)]
    }
    return _edited(plan, changes) if changes else None


def _guard_invariant(before: Plan, after: Plan, tools: Tools) -> bool:
    pairs = zip(before.leaves, after.leaves, strict=True)
    return _alike(before, after) and all((new.retries or 0) >= (old.retries or 0) for old, new in pairs)


def _substitutes(task: PlanTask, tools: Tools) -> list[Tool]:
    """Return other tools, best first, that claim the task, take its arguments and give its outputs."""
    own = tools.get(task.tool or "")
    needs = {*task.arguments, *(own.signature.needs if own else ())}
    able = [
        tool
        for tool in (tools.values() if task.title else ())
        if tool is not own
        and skill(tool, task) >= max(0.5, skill(own, task) if own else 0)
        and (tool.signature.takes is None or task.arguments.keys() <= set(tool.signature.takes))
        and (own is None or set(tool.signature.needs) <= needs)
        and (own is None or {port.name for port in own.outputs} <= {port.name for port in tool.outputs})
        # With no schema, nothing shows that two tools are alike except a better match with the task.
        and (own is None or own.outputs or skill(tool, task) > skill(own, task))
    ]
    return sorted(able, key=lambda tool: -success_probability(tool, task))


def _call(task: PlanTask) -> str:
    return json.dumps([task.tool, task.title, task.arguments], sort_keys=True)


def _work(plan: Plan) -> list[str]:
    return sorted(map(_call, plan.leaves))


def _alike(before: Plan, after: Plan) -> bool:
    return _work(before) == _work(after) and ordered(before) == ordered(after)


def _edited(
    plan: Plan,
    changes: Mapping[str, Mapping[str, Any]],
    added: Collection[Any] = (),
    dropped: Collection[str] = (),
) -> Plan:
    record = plan.record()
    tasks = [{**task, **changes.get(task["id"], {})} for task in record["tasks"] if task["id"] not in dropped]
    return Plan.of(record | {"tasks": [*added, *tasks]})


REWRITES: Mapping[str, Rewrite] = {
    "parallelise": Rewrite(_parallelise, _parallelise_invariant),
    "reassign": Rewrite(_reassign, _reassign_invariant),
    "deduplicate": Rewrite(_deduplicate, _deduplicate_invariant),
    "guard": Rewrite(_guard, _guard_invariant),
    "deepen": Rewrite(_deepen, _deepen_invariant),
}
