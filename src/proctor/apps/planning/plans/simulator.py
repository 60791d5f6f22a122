"""This module scores a plan by simulating many runs with random durations and failures."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import networkx as nx
import numpy as np

from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.tools.catalogue import Tool
from proctor.extend.plans import Plan, PlanTask, precedence, seconds_of

TRIALS = 400
_RELIABILITY = 0.95
_UNSKILLED = 0.6
_SPREAD = 0.3
_PRICE_OF_WORK = 0.25


@dataclass(frozen=True)
class Simulation:
    """These are means over the trials. The score is from 0 to 10, and is 5 at the reference's cost."""

    success: float
    makespan: float
    work: float
    score: float


def skill(tool: Tool | None, task: PlanTask) -> float:
    """Return the share of a task's title that a tool claims to do. Three matching stems count as all."""
    asked = set(stems(task.title))
    return min(1.0, len(asked & _abilities(tool)) / min(3, len(asked))) if tool and asked else 1.0


def success_probability(tool: Tool | None, task: PlanTask) -> float:
    """Return the probability that one attempt at the task succeeds."""
    reliability = _RELIABILITY if tool is None or tool.reliability is None else tool.reliability
    return reliability * (_UNSKILLED + (1 - _UNSKILLED) * skill(tool, task))


def simulate(plan: Plan, reference: Plan, tools: Mapping[str, Tool], rng: np.random.Generator) -> Simulation:
    """Score a plan as 10 · success · y / (y + cost), where y is the reference's cost with no failures.

    Cost is the makespan plus a quarter of the work. Every attempt takes its time, failed or not.
    """
    spent = {}
    succeeded = np.ones(TRIALS, bool)
    for task in plan.leaves:
        spent[task.id] = np.zeros(TRIALS)
        pending = np.ones(TRIALS, bool)
        for name in (task.tool or "", *task.fallbacks):
            for _ in range(1 + (task.retries or 0)):
                seconds = seconds_of(plan, task.id) * rng.lognormal(-(_SPREAD**2) / 2, _SPREAD, TRIALS)
                limit = task.timeout or np.inf
                spent[task.id] += pending * seconds.clip(max=limit)
                pending &= (rng.random(TRIALS) > success_probability(tools.get(name), task)) | (
                    seconds > limit
                )
        succeeded &= ~pending
    makespan, work = _costs(plan, spent)
    usual = _costs(
        reference, {task.id: np.array([seconds_of(reference, task.id)]) for task in reference.leaves}
    )
    cost, standard = (each[0] + _PRICE_OF_WORK * each[1] for each in ((makespan, work), usual))
    speed = standard / (standard + cost) if standard + cost else 0.5
    return Simulation(float(succeeded.mean()), makespan, work, float(10 * succeeded.mean() * speed))


def _costs(plan: Plan, spent: Mapping[str, np.ndarray]) -> tuple[float, float]:
    graph = precedence(plan)
    ends = dict[object, np.ndarray]()
    latest = np.zeros(1)
    for node in nx.topological_sort(graph):
        start = np.zeros(1)
        for earlier in graph.pred[node]:
            start = np.maximum(start, ends[earlier])
        ends[node] = start + spent.get(node, 0.0)
        latest = np.maximum(latest, ends[node])
    return float(latest.mean()), float(sum(each.mean() for each in spent.values()))


@lru_cache(50_000)
def _abilities(tool: Tool) -> frozenset[str]:
    return frozenset(stems(" ".join([tool.name, tool.description, *tool.skills])))
