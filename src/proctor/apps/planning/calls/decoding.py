"""This module searches for a policy's likeliest drafts, and notes how likely each is."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import torch

from proctor.apps.planning.calls.builder import OBSERVATIONS, Builder, Episode, Observation
from proctor.apps.planning.calls.expansion import calls_of
from proctor.apps.planning.calls.heuristic import heuristic
from proctor.apps.planning.calls.steps import Draft, Source, Step
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.tools.roles import handle_of
from proctor.apps.planning.tools.tool_index import Floats
from proctor.extend import NetworkPolicy, collate

_TOOL_PATHS = 8
_TOOL_CHOICES = 3
_VALUE_PATHS = 12
_REACH = math.log(30)
"""A path is not followed once it is this much less likely than the best, in log-probability."""
_MOST_DECISIONS = 400
"""Once a search has weighed this many decisions, it begins no further path."""
Choices = tuple[tuple[int, float], ...]
"""A path holds the place and the log-probability of each option that it takes."""


@dataclass(frozen=True)
class Decoded:
    """This is a draft with the log-probabilities of its `tools` and, given those, of its `values`.

    Both are summed over all the paths that were found to lead to the same calls. `of_tools` and `of_values`
    hold the parts of the likeliest such path, by segment and by step.
    """

    draft: Draft
    tools: float = 0.0
    values: float = 0.0
    of_tools: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    of_values: dict[Step, float] = field(default_factory=lambda: defaultdict(float))


@dataclass(frozen=True)
class _Path:
    choices: Choices
    decoded: Decoded
    log_probability: float


def decode(builder: Builder, policy: NetworkPolicy | None) -> list[Decoded]:
    """Return the policy's likeliest drafts that differ in their calls or, given None, the heuristic's one."""
    if policy is None:
        episode = Episode(builder)
        while decision := episode.decision:
            episode.choose(heuristic(builder.reading, decision))
        return [Decoded(episode.draft)]

    def named_tools(draft: Draft) -> Hashable:
        return tuple(step.tool.name for step in draft.steps), bool(draft.steps and draft.unsupported)

    def calls(draft: Draft) -> Hashable:
        return tuple(
            (step.tool.name, key, _plain(key, value))
            for step in draft.steps
            for call in calls_of(builder.reading, step)
            for key, value in {"": None, **call}.items()
        )

    found = []
    of_tools = _merged(islice(_paths(builder, policy, (), tools_only=True), _TOOL_PATHS), named_tools)
    for rank, tools in enumerate(of_tools[:_TOOL_CHOICES]):
        if tools.log_probability > of_tools[0].log_probability - _REACH / 2:
            paths = islice(_paths(builder, policy, tools.choices), _VALUE_PATHS // (1 + 2 * rank))
            found += [
                replace(each.decoded, tools=tools.log_probability, values=each.log_probability)
                for each in _merged(paths, calls)
            ]
    return found


def _paths(
    builder: Builder, policy: NetworkPolicy, start: Choices, *, tools_only: bool = False
) -> Iterator[_Path]:
    """Yield the greedy path on from `start`, and then those that leave an earlier one where it costs
    least."""
    frontier = [(0.0, start)]
    least_cost = math.inf
    weighed = 0
    while frontier and frontier[0][0] < least_cost + _REACH and weighed < _MOST_DECISIONS:
        cost, given = heapq.heappop(frontier)
        episode = Episode(builder)
        decoded = Decoded(episode.draft)
        choices: Choices = ()
        while (decision := episode.decision) and not (tools_only and decision.step):
            if len(choices) < len(given):
                place, own = given[len(choices)]
            else:
                scores = _log_probabilities(policy, decision.observe())
                (place, own), *others = [(int(at), float(scores[at])) for at in np.argsort(-scores)[:4]]
                for other in others:
                    heapq.heappush(frontier, (cost - other[1], (*choices, other)))
                cost -= own
                weighed += 1
            if decision.step is None:
                decoded.of_tools[decision.segment] += own
            else:
                decoded.of_values[decision.step] += own
            choices = (*choices, (place, own))
            episode.choose(place)
        least_cost = min(least_cost, cost)
        yield _Path(choices, decoded, -cost)


def _merged(paths: Iterable[_Path], outcome: Callable[[Draft], Hashable]) -> list[_Path]:
    """Keep the likeliest path to each outcome, with the probability of all of them. The likeliest is
    first."""
    groups = defaultdict(list)
    for path in paths:
        groups[outcome(path.decoded.draft)].append(path)
    merged = [
        replace(
            max(own, key=lambda each: each.log_probability),
            log_probability=float(np.logaddexp.reduce([each.log_probability for each in own])),
        )
        for own in groups.values()
    ]
    return sorted(merged, key=lambda each: -each.log_probability)


def _log_probabilities(policy: NetworkPolicy, observation: Observation) -> Floats:
    with torch.inference_mode():
        scores = policy.network(collate(OBSERVATIONS, [observation], policy.device))
    return np.asarray(scores[0, : len(observation["options"]), 0].log_softmax(dim=0).cpu())


def _plain(key: str, value: object) -> Hashable:
    """Return a form of an argument to compare. The id of a thing that was fetched by its id is that id."""
    if not isinstance(value, Source):
        return repr(value)
    given = value.step.picks.get(key, []) if value.step and value.result and handle_of(value.result) else []
    if len(given) == 1 and isinstance(given[0], Mention):
        return repr(given[0].value)
    return value.tool.name, value.result, value.wanted
