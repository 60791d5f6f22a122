"""This module compares two skeletons, by the F1 of their tools and of their links."""

from collections import Counter
from collections.abc import Mapping, Set
from itertools import combinations
from typing import Any

from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools.catalogue import Tool


def f1(found: Set[Any], true: Set[Any], both_empty: float = 0.0) -> float:
    return 2 * len(found & true) / (len(found) + len(true)) if found or true else both_empty


def measures(skeleton: Skeleton, truth: Skeleton, tools: Mapping[str, Tool]) -> dict[str, float]:
    """Compare a skeleton with the true one.

    Parallelism is the true plan's work over this one's makespan. A skeleton that lacks a true tool or breaks
    a true dependency is given the parallelism of a chain, which is 1.
    """
    nodes = f1(set(skeleton.tools), set(truth.tools))
    links = f1(skeleton.links, truth.links)
    sound = skeleton.satisfies(truth)
    shared = Counter(truth.tools) & Counter(skeleton.tools)
    work = sum(tools[name].seconds or 1 for name in shared.elements())
    parallelism = work / skeleton.makespan(tools) if sound else 1.0
    scores = {"quality": (nodes + links) / 2, "node_f1": nodes, "link_f1": links}
    return scores | {"sound": float(sound), "parallelism": parallelism}


def group_pairs(skeleton: Skeleton) -> set[tuple[str, str]]:
    """Return the pairs of tools that share a group."""
    steps = sorted(zip(skeleton.tools, skeleton.groups, strict=True))
    return {(one, other) for (one, first), (other, second) in combinations(steps, 2) if first == second}
