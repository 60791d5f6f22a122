"""What waits for what, once groups are opened up."""

from collections.abc import Iterator
from itertools import product

import networkx as nx

from proctor.graphs.plan import Plan

Gate = tuple[str, str]
"""A group's start or end. It takes no time, and saves an edge for each pair of tasks on its two sides."""


def precedence(plan: Plan) -> nx.DiGraph:
    """A graph of the leaves' ids and the groups' gates. Names that lead nowhere are left out."""

    def gate(name: str, side: str) -> str | Gate:
        return (name, side) if name in plan.children else name

    graph = nx.DiGraph()
    for task in plan.tasks:
        start = gate(task.id, "start")
        end = gate(task.id, "end")
        graph.add_nodes_from([start, end])
        graph.add_edges_from((gate(each, "end"), start) for each in task.depends_on if each in plan.by_id)
        if task.parent in plan.by_id:
            graph.add_edges_from([((task.parent, "start"), start), (end, (task.parent, "end"))])
    return graph


def among_leaves(plan: Plan) -> nx.DiGraph:
    """The same order with the gates taken out, as edges between the tasks that do the work."""
    graph = precedence(plan)
    for gate in [node for node in graph if not isinstance(node, str)]:
        graph.add_edges_from(product(list(graph.pred[gate]), list(graph.succ[gate])))
        graph.remove_node(gate)
    return graph


def waits_for(plan: Plan, name: str) -> list[str]:
    """The tasks and groups that a task depends on, itself or through the groups that it is in."""
    return list(
        dict.fromkeys(each for holder in lineage(plan, name) for each in plan.by_id[holder].depends_on)
    )


def lineage(plan: Plan, name: str) -> Iterator[str]:
    """The task, and then each group around it. It ends even if groups hold one another."""
    seen = set()
    holder = plan.by_id.get(name)
    while holder and holder.id not in seen:
        yield holder.id
        seen.add(holder.id)
        holder = plan.by_id.get(holder.parent or "")


def tails(plan: Plan, graph: nx.DiGraph) -> dict[str | Gate, float]:
    """The longest path from the start of each node to the end of the plan, in seconds."""
    found: dict[str | Gate, float] = {}
    for node in reversed(list(nx.topological_sort(graph))):
        found[node] = seconds_of(plan, node) + max((found[each] for each in graph.succ[node]), default=0)
    return found


def seconds_of(plan: Plan, node: str | Gate) -> float:
    """A task with no duration counts as one second."""
    if not isinstance(node, str):
        return 0.0
    return 1.0 if (seconds := plan.by_id[node].seconds) is None else seconds
