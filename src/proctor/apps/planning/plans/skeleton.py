"""This module reduces a plan to its tools, dependencies and groups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import networkx as nx

from proctor.apps.planning.tools.catalogue import Tool
from proctor.extend.plans import Plan, among_leaves, lineage


@dataclass(frozen=True)
class Skeleton:
    """In a skeleton each step waits only for earlier ones, and groups are numbered as they first appear."""

    tools: tuple[str, ...]
    after: tuple[tuple[int, ...], ...]
    groups: tuple[int, ...]
    titles: tuple[str, ...] = ()

    @classmethod
    def of(cls, tools: Sequence[str], after: Sequence[Sequence[int]]) -> Self:
        """Make a skeleton in which a step joins a group if all that it waits for is in that group."""
        groups: list[int] = []
        for earlier in after:
            theirs = {groups[each] for each in earlier}
            groups.append(theirs.pop() if len(theirs) == 1 else len(set(groups)))
        return cls(tuple(tools), tuple(tuple(sorted(set(each))) for each in after), tuple(groups))

    @classmethod
    def chain(cls, tools: Sequence[str]) -> Self:
        return cls.of(tools, [[at - 1] if at else [] for at in range(len(tools))])

    @classmethod
    def of_plan(cls, plan: Plan) -> Self:
        """Make the skeleton of a valid plan whose leaves have tools. Only its outermost groups count."""
        graph = among_leaves(plan)
        places = {task.id: at for at, task in enumerate(plan.leaves)}
        order = list(nx.lexicographical_topological_sort(graph, places.get))
        after = [[order.index(each) for each in graph.pred[name]] for name in order]
        skeleton = cls.of([plan.by_id[name].tool or "" for name in order], after)
        if len(order) == len(plan.tasks):
            return skeleton
        outermost = [list(lineage(plan, name))[-1] for name in order]
        return replace(skeleton, groups=tuple(map(list(dict.fromkeys(outermost)).index, outermost)))

    def titled(self, titles: Sequence[str]) -> Self:
        return replace(self, titles=tuple(titles))

    @cached_property
    def links(self) -> frozenset[tuple[str, str]]:
        return frozenset(
            (self.tools[each], tool)
            for tool, earlier in zip(self.tools, self.after, strict=True)
            for each in earlier
        )

    @cached_property
    def ancestors(self) -> list[set[int]]:
        found: list[set[int]] = []
        for earlier in self.after:
            found.append(set(earlier).union(*(found[each] for each in earlier)))
        return found

    def satisfies(self, truth: "Skeleton") -> bool:
        """Tell whether this has all of the true plan's tools, and each true dependency holds in it."""
        ordered = {
            (self.tools[each], tool)
            for tool, earlier in zip(self.tools, self.ancestors, strict=True)
            for each in earlier
        }
        return set(truth.tools) <= set(self.tools) and truth.links <= ordered

    def makespan(self, tools: Mapping[str, Tool]) -> float:
        ends: list[float] = []
        for name, earlier in zip(self.tools, self.after, strict=True):
            ends.append((tools[name].seconds or 1) + max((ends[each] for each in earlier), default=0))
        return max(ends, default=0)

    def plan(
        self, request: str, tools: Mapping[str, Tool], confidences: Sequence[float] | None = None, **more: Any
    ) -> Plan:
        """Expand the skeleton into a plan. A group of one step, or of all the steps, is left out."""
        tasks: list[dict[str, Any]] = []
        sizes = Counter(self.groups)
        parents = dict[int, str]()
        for at, (name, group) in enumerate(zip(self.tools, self.groups, strict=True)):
            title = (self.titles and self.titles[at]) or tools[name].description[:100] or name
            if 1 < sizes[group] < len(self.tools) and group not in parents:
                parents[group] = f"g{len(parents) + 1}"
                members = [each for each, own in zip(self.tools, self.groups, strict=True) if own == group]
                tasks.append({"id": parents[group], "title": ", ".join(members)})
            own = {"id": at + 1, "title": title, "tool": name, "parent": parents.get(group)}
            own |= {"depends_on": [each + 1 for each in self.after[at]], "seconds": tools[name].seconds or 1}
            tasks.append(own | {"confidence": confidences and round(confidences[at], 3)})
        return Plan.of({"request": request, "tasks": tasks, **more})
