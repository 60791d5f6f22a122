"""This module augments training data with variants of a plan, each scored by simulation."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from proctor.apps.planning.plans.rewrites import REWRITES, Tools, depth
from proctor.apps.planning.plans.simulator import simulate
from proctor.extend import generator
from proctor.extend.plans import Plan

FEWEST = 3
MOST = 5


def variants(plan: Plan, tools: Tools, seed: int = 0) -> list[Plan]:
    """Return a variant for each rewrite that applies. If that gives under three, rewrite the variants too."""
    made = [(plan, list[str]())]
    seen = [sorted(plan.tasks, key=lambda task: task.id)]
    for source, history in made:
        if len(made) > FEWEST:
            break
        for name, rewrite in REWRITES.items():
            changed = rewrite(source, tools)
            if changed and (tasks := sorted(changed.tasks, key=lambda task: task.id)) not in seen:
                made.append((changed, [*history, name]))
                seen.append(tasks)
    return [scored(each, plan, tools, seed, rewrites=history) for each, history in made[1 : 1 + MOST]]


def scored(plan: Plan, original: Plan, tools: Tools, seed: int, **more: Any) -> Plan:
    """Return the plan with its simulated score. The simulator is not told how the plan was made."""
    score = simulate(plan, original, tools, generator("simulation", seed, original.request)).score
    return Plan.of(plan.record() | {"score": round(score, 3), **more})


def summary(originals: int, plans: Sequence[Plan]) -> dict[str, Any]:
    used = Counter(name for plan in plans for name in (plan.model_extra or {}).get("rewrites", ()))
    return {
        "plans": originals,
        "variants": len(plans),
        "depths": dict(sorted(Counter(map(depth, plans)).items())),
        "rewrites": {name: used[name] for name in REWRITES},
    }
