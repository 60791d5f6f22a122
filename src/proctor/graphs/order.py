"""This module turns a plan's dependencies and groups into a precedence graph."""

from collections.abc import Iterator
from itertools import product

import networkx as nx

from proctor.graphs.plan import Plan

Boundary = tuple[str, str]
"""This node is a group's start or end. It takes no time, and saves an edge for each pair across it."""


def precedence(plan: Plan) -> nx.DiGraph:
    """Return the graph of the leaves' ids and the groups' boundaries. Unknown ids are left out."""

    def boundary(name: str, side: str) -> str | Boundary:
        return (name, side) if name in plan.children else name

    graph = nx.DiGraph()
    for task in plan.tasks:
        start = boundary(task.id, "start")
        end = boundary(task.id, "end")
        graph.add_nodes_from([start, end])
        graph.add_edges_from((boundary(each, "end"), start) for each in task.depends_on if each in plan.by_id)
        if task.parent in plan.by_id:
            graph.add_edges_from([((task.parent, "start"), start), (end, (task.parent, "end"))])
    return graph


def among_leaves(plan: Plan) -> nx.DiGraph:
    """Return the precedence graph without group boundaries, as edges between the tasks that do work."""
    graph = precedence(plan)
    for boundary in [node for node in graph if not isinstance(node, str)]:
        graph.add_edges_from(product(list(graph.pred[boundary]), list(graph.succ[boundary])))
        graph.remove_node(boundary)
    return graph


def waits_for(plan: Plan, name: str) -> list[str]:
    """Return the tasks and groups that a task depends on, directly or through the groups that it is in."""
    return list(
        dict.fromkeys(each for holder in lineage(plan, name) for each in plan.by_id[holder].depends_on)
    )


def lineage(plan: Plan, name: str) -> Iterator[str]:
    """Yield a task and then each group around it. This ends even if groups contain one another."""
    seen = set()
    holder = plan.by_id.get(name)
    while holder and holder.id not in seen:
        yield holder.id
        seen.add(holder.id)
        holder = plan.by_id.get(holder.parent or "")


def longest_paths(plan: Plan, graph: nx.DiGraph) -> dict[str | Boundary, float]:
    """Return the length in seconds of the longest path from the start of each node to the end of the plan."""
    found: dict[str | Boundary, float] = {}
    for node in reversed(list(nx.topological_sort(graph))):
        found[node] = seconds_of(plan, node) + max((found[each] for each in graph.succ[node]), default=0)
    return found


def seconds_of(plan: Plan, node: str | Boundary) -> float:
    """Return a node's duration. A task that gives none counts as one second."""
    if not isinstance(node, str):
        return 0.0
    return 1.0 if (seconds := plan.by_id[node].seconds) is None else seconds
