"""This module computes the features of each dependency and each group that the newest step could take."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy.clause_matching import ClauseMatches
from proctor.apps.planning.policy.tool_features import WIDTH
from proctor.apps.planning.tools import type_matching
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.tool_index import Floats


def link_rows(
    matches: ClauseMatches, skeleton: Skeleton, anchors: Sequence[int], unlinked: Sequence[int]
) -> Floats:
    """Return a row of features for each step in `unlinked`, for each group so far, and for a new group."""
    index = matches.tool_index
    newest = len(skeleton.tools) - 1
    places = [index.places[name] for name in skeleton.tools]
    linked = skeleton.after[-1]
    tool = index.tools[places[-1]]
    clause = matches.clauses[anchors[-1]]
    inputs = tool.inputs or ()
    feeds = np.array([index.flow(place, places[-1]).max(axis=0, initial=0) for place in places[:-1]])
    met = feeds[list(linked)].max(axis=0, initial=0)
    required = np.array([port.required for port in inputs], np.float32)
    opaque = np.array([type_matching.is_opaque(port) for port in inputs], np.float32)
    said = set(stems(clause.gist))
    unsaid = np.array([not said.intersection(stems(port.name)) for port in inputs], np.float32)
    state = [*clause.cues, bool(clause.ordinals), min(4, clause.values) / 2, min(4, required.sum()) / 2]
    state += [np.clip(required.sum() - clause.values - len(linked), -2, 2) / 2, tool.inputs is None]
    state += [len(linked) == 0, len(linked) == 1, min(6, newest) / 3, index.kinds[places[-1], 0]]
    state += [(required * opaque * (1 - met)).max(initial=0), matches.fit[anchors[-1], places[-1]]]
    state += [matches.best[anchors[-1]] - matches.fit[anchors[-1], places[-1]]]
    gains = (feeds - met).clip(0)
    strongest = [
        (gains * weights).max(axis=1, initial=0).tolist() for weights in (1, required, opaque, unsaid)
    ]
    clear = (gains > 0.5).sum(axis=1).tolist()
    best = float((feeds[list(unlinked)] - met).max(initial=0))
    awaited = {step for each in skeleton.after[:-1] for step in each}
    counts = any(map(type_matching.is_number, inputs))

    def of_step(step: int) -> list[float]:
        earlier = index.tools[places[step]]
        theirs = set(stems(matches.gists[anchors[step]]))
        assert index.vectors is not None
        return [
            1,
            *(each[step] for each in strongest),
            min(3, clear[step]) / 2,
            strongest[0][step] - best,
            step == newest - 1,
            step == 0,
            min(4, newest - step) / 2,
            step in clause.ordinals,
            step in skeleton.ancestors[-1],
            step in awaited,
            bool(skeleton.after[step]),
            places[step] == places[-1],
            anchors[step] == anchors[-1],
            anchors[step] > anchors[-1],
            index.vectors[0, places[step]] @ index.vectors[0, places[-1]],
            *2 * matches.similarities[anchors[-1], places[step], :4],
            max((len(said & each) / len(each) for each in _results(earlier)), default=0),
            min(3, len(said & theirs)) / 2,
            not earlier.outputs,
            index.kinds[places[step], 0],
            counts and any(map(type_matching.is_number, earlier.outputs)),
        ]

    groups = len(set(skeleton.groups[:-1]))
    joined = {skeleton.groups[step] for step in linked}
    rows = np.zeros((len(unlinked) + groups + 1, WIDTH), np.float32)
    rows[:, : len(state)] = state
    for row, step in zip(rows, unlinked, strict=False):
        described = of_step(step)
        row[-len(described) :] = described
    for row, group in zip(rows[len(unlinked) :], range(groups + 1), strict=True):
        marks = [group == groups, group in joined, joined == {group}, group == skeleton.groups[-2]]
        row[len(state) : len(state) + 5] = [*marks, group == groups and len(joined) == 1]
    return rows


@lru_cache(10_000)
def _results(tool: Tool) -> list[set[str]]:
    return [
        named
        for port in tool.outputs
        if (named := set(stems(f"{port.name} {type_matching.kind(port) or ''}")))
    ]
