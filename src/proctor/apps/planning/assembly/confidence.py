"""This module picks the likeliest of a policy's drafts, and estimates the probability that it is right.

The policy takes one decision at a time, so only here are a draft's calls judged as a whole. Both models are
linear, and are fitted on catalogues that the policy was not trained on.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from proctor.apps.planning.calls.decoding import Decoded
from proctor.apps.planning.calls.network import SHIPPED
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Draft, Step, overlaps
from proctor.apps.planning.language.mentions import Mention

CALIBRATION = SHIPPED.with_name("calibration.json")
"""This holds a weight for each item of `merits`, under `ranking`, and of `evidence`, under `confidence`."""
_SURE_OF_NO_CALL = 0.7
_NUMERIC = ("integer", "number")


@dataclass(frozen=True)
class Chosen:
    """This is the best of a request's drafts, with the log of the `share` that the ranking gives it."""

    reading: Reading
    decoded: Decoded
    share: float

    @property
    def draft(self) -> Draft:
        return self.decoded.draft

    def evidence(self, step: Step | None = None) -> list[float]:
        """Return what the confidence in one step, or in the whole draft, is worked out from."""
        decoded = self.decoded
        doubts = [decoded.tools, decoded.values, self.share]
        if step:
            own = [sum(decoded.of_tools[at] for at in step.scope), decoded.of_values[step]]
            doubts = list(map(max, doubts, [*own, sum(own)]))
        return [
            1.0,
            *(math.sqrt(max(0.0, -each)) for each in doubts),
            *_flaws(self.reading, self.draft, step),
        ]

    def confidence(self, step: Step | None = None) -> float:
        return round(1 / (1 + math.exp(-np.dot(weights()["confidence"], self.evidence(step)))), 3)


def choose(reading: Reading, drafts: Sequence[Decoded]) -> Chosen:
    """Choose no call if the policy is fairly sure of that. Otherwise a doubtful draft is put as a
    question."""
    calling = [each for each in drafts if each.draft.steps]
    empty = next((each for each in drafts if not each.draft.steps), None)
    if empty and (not calling or math.exp(empty.tools) > _SURE_OF_NO_CALL):
        return Chosen(reading, empty, 0.0)
    scores = np.array([merits(reading, each) for each in calling]) @ weights()["ranking"]
    return Chosen(reading, calling[scores.argmax()], float(scores.max() - np.logaddexp.reduce(scores)))


def merits(reading: Reading, decoded: Decoded) -> list[float]:
    """Return what a draft is ranked by. A missing value does not count against it, or one would be made
    up."""
    return [decoded.tools, decoded.values, *_flaws(reading, decoded.draft)]


@cache
def weights() -> dict[str, list[float]]:
    return dict(json.loads(CALIBRATION.read_bytes()))


def unused_values(reading: Reading, steps: Sequence[Step], segments: range) -> list[Mention]:
    """Return the numbers, names, dates and quotations in these segments that no step has taken."""
    taken = [each for step in steps for each in step.mentions]
    found: list[Mention] = []
    for each in sorted(reading.salient, key=lambda each: each.start - each.end):
        at = reading.segment_at(each.start)
        is_asked = at in segments and reading.segments[at].mood not in ("negation", "condition")
        # A moment that is not next to its date still takes it.
        is_dated = each.kind == "date" and any(pick.kind == "moment" for pick in taken)
        is_asked &= str(each.value) not in reading.tool_index.catalogue
        if is_asked and not is_dated and not overlaps(each, [*taken, *found]):
            found.append(each)
    return found


def _flaws(reading: Reading, draft: Draft, step: Step | None = None) -> list[float]:
    """Count the unused names, the other unused values, and the steps with each flaw of `_flaws_of_step`."""
    segments = step.scope if step else range(len(reading.segments))
    unused = [each.kind == "name" for each in unused_values(reading, draft.steps, segments)]
    of_steps = np.array([_flaws_of_step(each) for each in ([step] if step else draft.steps)]).reshape(-1, 4)
    return [math.log1p(sum(unused)), math.log1p(unused.count(False)), *of_steps.sum(axis=0).clip(max=2)]


def _flaws_of_step(step: Step) -> list[bool]:
    """Tell whether a parameter has several values while a required one of its type has none, whether lists
    differ in length, whether there is any list, and whether two parameters take the same words."""
    single = [each for each in step.tool.parameters if not each.is_list and each.key in step.picks]
    listed = [each for each in single if len(step.picks[each.key]) > 1]
    empty = {each.type in _NUMERIC for each in single if each.required and not step.picks[each.key]}
    places = [(each.start, each.value) for each in step.mentions if each.kind != "boolean"]
    return [
        any((each.type in _NUMERIC) in empty for each in listed),
        len({len(step.picks[each.key]) for each in listed}) > 1,
        bool(listed),
        any(each in places[:at] for at, each in enumerate(places)),
    ]
