"""This module expands a step into its calls, since a request may name several values for a parameter."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise, product
from typing import Any

from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Source, Step
from proctor.apps.planning.calls.value_features import is_joined
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.tools.json_schema import Field
from proctor.apps.planning.tools.roles import only_answers

Arguments = dict[str, Any]
"""This maps the key of a parameter to its value, which may be a `Source`."""
MAX_CALLS = 100


def calls_of(reading: Reading, step: Step) -> list[Arguments]:
    """Return the arguments of each call that a step stands for. Lists of values pair up in the stated
    order."""
    parameters = {each.key: each for each in step.tool.parameters}
    picks = {key: own for key, own in step.picks.items() if own and key in parameters}
    shared: Arguments = {key: own[0] for key, own in picks.items() if isinstance(own[0], Source)}
    stated = {
        key: [each for each in own if isinstance(each, Mention)]
        for key, own in picks.items()
        if key not in shared
    }
    varying = {
        key: own for key, own in stated.items() if len(own) > 1 and not _are_items(parameters[key], own)
    }
    anchors = max(varying.values(), key=len, default=[])
    if is_crossed(reading, step):
        rows = [
            dict(zip(varying, each, strict=True)) for each in islice(product(*varying.values()), MAX_CALLS)
        ]
    else:
        columns = {key: _paired(own, anchors) for key, own in varying.items()}
        rows = [{key: own[at] for key, own in columns.items()} for at in range(len(anchors))] or [{}]
    calls: list[Arguments] = []
    for at, row in enumerate(rows):
        call = shared | {key: _value(parameters[key], [each]) for key, each in row.items()}
        for key in stated.keys() - varying.keys():
            if own := _belonging(reading, step, parameters[key], stated[key], anchors, at):
                call[key] = _value(parameters[key], own)
        calls += [call] * (call not in calls)
    return [{key: call[key] for key in parameters if key in call} for call in calls]


def is_crossed(reading: Reading, step: Step) -> bool:
    """Tell whether a step has two lists whose values go in every combination: "A and B, for X and Y"."""
    parameters = {each.key: each for each in step.tool.parameters}
    stated = {key: [each for each in own if isinstance(each, Mention)] for key, own in step.picks.items()}
    lists = [
        own
        for key, own in stated.items()
        if key in parameters and len(own) > 1 and not _are_items(parameters[key], own)
    ]
    if len(lists) != 2 or not all(
        is_joined(reading.request, *pair) for own in lists for pair in pairwise(own)
    ):
        return False
    first, second = sorted(lists, key=lambda own: own[0].start)
    are_paired = len(first) == len(second) and re.search(
        r"respectiv|correspond|in that order", reading.request
    )
    return first[-1].start < second[0].start and not are_paired


def _are_items(parameter: Field, picked: Sequence[Mention]) -> bool:
    return parameter.is_list and (parameter.type == "array" or picked[0].kind != "numbers")


def _value(parameter: Field, picked: Sequence[Mention]) -> Any:
    values = [list(each.value) if each.kind == "numbers" else each.value for each in picked]
    return (
        [each for at, each in enumerate(values) if each not in values[:at] or not isinstance(each, str)]
        if _are_items(parameter, picked)
        else values[0]
    )


def _paired(values: Sequence[Mention], anchors: Sequence[Mention]) -> list[Mention]:
    """Give each anchor a value. One that is stated for an anchor holds for the later ones, until another
    is."""
    if len(values) == len(anchors):
        return list(values)
    limits = [each.start for each in anchors]
    if values[0].start > anchors[0].start:
        limits = [*limits[1:], values[-1].start + 1]
    return [
        max((each for each in values if each.start < limit), key=lambda each: each.start, default=values[0])
        for limit in limits
    ]


def _belonging(
    reading: Reading, step: Step, parameter: Field, values: list[Mention], anchors: Sequence[Mention], at: int
) -> list[Mention]:
    """Return those of a parameter's values that belong to one of several calls."""
    if not anchors or at >= len(anchors):
        return values
    segments = [reading.segment_at(each.start) for each in anchors]
    own = [each for each in values if reading.segment_at(each.start) == segments[at]]
    if len(set(segments)) > 1:
        is_elsewhere = reading.segment_at(values[0].start) in segments
        # An option that is stated in one command does not carry over to the next.
        is_later = values[0].kind == "number" and reading.segment_at(values[0].start) > segments[at]
        stays = is_elsewhere and not parameter.required and (is_later or not only_answers(step.tool))
        return own or ([] if stays else values)
    runs = [[values[0]]]
    for before, each in pairwise(values):
        runs += [[]] * any(before.start < anchor.start < each.start for anchor in anchors)
        runs[-1] = [*runs[-1], each]
    return runs[at] if len(runs) == len(anchors) else values
