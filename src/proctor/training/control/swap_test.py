"""The swap test, which gives a language model's replies to other prompts.

A reward for being right then changes. One that pays for length or form alone does not.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from proctor.core.episode import Group
from proctor.core.errors import InputError
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import ProblemRef, digest
from proctor.core.task import BatchedTask
from proctor.runs.profile import span
from proctor.training.context import RunContext

_CHANGED = "changed_by_swap"
_GROUPS = "swapped_groups"
_ENOUGH_GROUPS = 12


def ignores_prompts(steps: Iterable[Mapping[str, float]]) -> bool | None:
    """Say what the tests in these steps' figures have shown, or return None if it is still in doubt."""
    tests = [figures for figures in steps if _CHANGED in figures]
    if any(figures[_CHANGED] for figures in tests):
        return False
    return sum(figures[_GROUPS] for figures in tests) >= _ENOUGH_GROUPS or None


@span("playing")
def swap_test(
    context: RunContext, problems: Sequence[ProblemRef], groups: Sequence[Group]
) -> dict[str, float]:
    """Return the share of replies whose reward changes, if the step can tell and that is still in doubt."""
    task = context.task_and_policy.task
    episodes = [episode for group in groups for episode in group.episodes]
    is_settled = ignores_prompts(row.values for row in context.log.rows) is not None
    # A reply that calls tools is not played again, since tools may have effects.
    is_fit = isinstance(task, BatchedTask) and task.max_turns == 1
    telling = sum(not group.is_flat for group in groups)
    if is_settled or not is_fit or not telling:
        return {}
    others = [
        replace(ref, shuffle_seed=digest("swap", ref.seed), seed=digest("swap", ref.seed)) for ref in problems
    ]
    others = others if task._is_shuffled else [replace(ref, place=ref.seed) for ref in others]
    replies = (episode.turns[0].action for episode in episodes)
    try:
        swapped = collect_rollouts(task, lambda prompt: next(replies), others, size=len(groups[0].episodes))
    except InputError:
        # A reward that fails on a stranger's reply does look at the prompt.
        return {_CHANGED: 1.0, _GROUPS: telling}
    again = (episode for group in swapped for episode in group.episodes)
    changed = [not math.isclose(old.reward, new.reward) for old, new in zip(episodes, again, strict=True)]
    return {_CHANGED: sum(changed) / len(changed), _GROUPS: telling}
