"""This module finds the reasons not to run a draft yet, and puts them as questions."""

import re
from collections.abc import Iterator, Sequence

from proctor.apps.planning.assembly.confidence import unused_values
from proctor.apps.planning.assembly.mismatches import mismatches
from proctor.apps.planning.calls.expansion import is_crossed
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Draft
from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.language.segments import Segment
from proctor.apps.planning.language.words import ACTING_VERBS
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.roles import only_answers

_ACTIONS = frozenset(stems(" ".join(ACTING_VERBS)))
_PRONOUN = re.compile(r"\b(?:first|top|best|each|every) one$", re.IGNORECASE)
_WEIGHS_IT = re.compile(
    r"\b(would|should|shall|could|might|happens?|safe|wise|okay|ok|idea|allowed|sure"
    r"|(?:is|does|will) (?:that|this))\b",
    re.IGNORECASE,
)
"""A question with one of these is about whether to act, even if some look-up could be made for it."""


def quoted(segment: Segment) -> str:
    return f'"{" ".join(segment.text.split()).strip(" ,.;:"):.100}"'


def doubts_of(reading: Reading, draft: Draft) -> Iterator[str]:
    for at in draft.unsupported if draft.steps else ():
        yield f"No tool fits {quoted(reading.segments[at])}. Should the rest be done without it?"
    for segment in reading.segments if draft.steps else ():
        verbs = re.findall(r"(\w+) (?:it|them|the|an?)\b", segment.text.lower())
        if segment.mood == "condition" and ACTING_VERBS.intersection(verbs):
            yield f"Nothing does {quoted(segment)}, as it is unclear where its condition ends. Go on?"
    for step in draft.steps:
        for mismatch in mismatches(reading, draft.steps, step):
            yield f"{mismatch} Should {step.tool.name} still be called?"
    stated = [step for step in draft.steps if not step.consumer]
    for step in (each for each in stated if not only_answers(each.tool)):
        segment = reading.segments[step.segment]
        name = step.tool.name
        if segment.mood != "command" or segment.hedge:
            yield f"It is not clear that {quoted(segment)} asks for {name}. Should it be called?"
        if other := objecting_segment(reading, step.tool, step.segment, [each.segment for each in stated]):
            yield f"The request also says {quoted(other)}. Should {name} still be called?"
        if is_crossed(reading, step):
            yield f"Should {name} be called for every combination of the values in {quoted(segment)}?"
        unused = (
            unused_values(reading, draft.steps, range(step.segment, step.segment + 1)) if step.picks else []
        )
        left = [
            reading.request[each.start : each.end]
            for each in unused
            if each.kind != "name" and not _PRONOUN.search(reading.request, 0, each.end)
        ]
        if left:
            yield f"No argument of {name} takes '{left[0]:.100}'. Should it be called without that?"


def objecting_segment(reading: Reading, tool: Tool, at: int, served: Sequence[int]) -> Segment | None:
    """Return a segment that forbids, takes back or queries the command in segment `at`, if one seems to."""
    place = reading.tool_index.places[tool.name]
    command = reading.segments[at]
    for other, segment in enumerate(reading.segments):
        is_later = segment.start > command.start
        if segment.mood == "negation":
            actions = set(stems(segment.text)[:4]) & _ACTIONS
            is_about_it = reading.fit[other].argmax() == place or bool(actions & set(stems(command.verb)))
            is_plain = actions and re.match(r"\W*(\w+ )?(don't|do not|never)", segment.text, re.IGNORECASE)
            if is_about_it or not actions or (is_later and not is_plain):
                return segment
        elif (segment.mood == "question" and (other not in served or _WEIGHS_IT.search(segment.text))) or (
            segment.mood == "statement"
            and re.search(r"\b(later|joke|joking|example|hypothetical\w*|said|says)\b|:$", segment.text)
        ):
            return segment
    return None


def conditions_on(reading: Reading, at: int) -> tuple[list[int], list[int]]:
    """Return the segments whose conditions certainly govern the command in segment `at`, and those that
    may."""
    segments = reading.segments
    command = segments[at]
    sure = []
    unsure = []
    for other, segment in enumerate(segments):
        if segment.mood != "condition" or other == at:
            continue
        together = [each for each in segments if each.sentence == segment.sentence]
        has_command = any(each.mood in ("command", "look-up") for each in together)
        leads = other < at and segment.sentence == command.sentence
        is_led = segment is together[0] or re.match(r"\W*(and|but|then)\b", segment.text, re.IGNORECASE)
        is_opening = bool(is_led) and together[-1] is not segment
        if (leads and is_opening) or (
            other == at + 1 and segment.sentence == command.sentence and not is_opening
        ):
            sure.append(other)
        elif other < at or not has_command or (segment.sentence == command.sentence and not is_opening):
            unsure.append(other)
    return sure, unsure
