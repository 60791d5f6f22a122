"""This module estimates the probability that a draft's calls are right, by Platt scaling."""

import json
import math
from collections.abc import Sequence
from functools import cache

from proctor.apps.planning.calls.decoding import Decoded
from proctor.apps.planning.calls.network import SHIPPED
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Step, overlaps
from proctor.apps.planning.language.mentions import Mention

CALIBRATION = SHIPPED.with_name("calibration.json")
"""This holds a weight for each item of `evidence`, fitted on catalogues that the policy was not trained
on."""


def unused_values(reading: Reading, steps: Sequence[Step], segments: range) -> list[Mention]:
    """Return the numbers, names, dates and quotations in these segments that no step has taken."""
    taken = [each for step in steps for each in step.mentions]
    found: list[Mention] = []
    for each in sorted(reading.salient, key=lambda each: each.start - each.end):
        at = reading.segment_at(each.start)
        is_asked = at in segments and reading.segments[at].mood not in ("negation", "condition")
        # A moment that is not next to its date still takes it.
        is_dated = each.kind == "date" and any(pick.kind == "moment" for pick in taken)
        if is_asked and not is_dated and not overlaps(each, [*taken, *found]):
            found.append(each)
    return found


def evidence(reading: Reading, decoded: Decoded, step: Step | None = None) -> list[float]:
    """Return what the confidence in one step, or in the whole draft, is worked out from."""
    steps = decoded.draft.steps
    segments = step.scope if step else range(len(reading.segments))
    own = [step] if step else steps
    doubts = [sum(decoded.of_tools[at] for at in segments), sum(decoded.of_values[each] for each in own)]
    unused = [each.kind == "name" for each in unused_values(reading, steps, segments)]
    return [
        1.0,
        *(math.sqrt(max(0.0, -each)) for each in doubts),
        min(2, sum(unused)),
        min(2, unused.count(False)),
    ]


def confidence(reading: Reading, decoded: Decoded, step: Step | None = None) -> float:
    score = sum(
        weight * each for weight, each in zip(_weights(), evidence(reading, decoded, step), strict=True)
    )
    return round(1 / (1 + math.exp(-score)), 3)


@cache
def _weights() -> list[float]:
    return list(json.loads(CALIBRATION.read_bytes())["weights"])
