"""This module finds the results that could supply a parameter, from earlier steps and from look-ups."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Source, Step
from proctor.apps.planning.language.clauses import stems, words
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import ITEM, Field
from proctor.apps.planning.tools.roles import entity_of, handle_of, is_free_text, nouns_of, only_answers

_FIELDS_OF_A_STEP = 4
_EARLIER_STEPS = 5
_LOOK_UPS = 6
_SEARCHED = 200
_NUMERIC = ("integer", "number")
_POINTS_BACK = frozenset(
    {"it", "its", "them", "their", "him", "her", "that", "those", "there", "same", "each"}
)
_RESULT_WORDS = frozenset(stems("result output previous obtained retrieved above found calculated generated"))
_SYNONYMS = {"link": "url", "address": "email"}


def sources_for(reading: Reading, step: Step, parameter: Field, earlier: Sequence[Step]) -> list[Source]:
    """List the likeliest fields of the earlier steps' results and, for a handle, of possible look-ups."""
    if parameter.choices or parameter.type == "boolean":
        return []
    said = _said(reading, step)
    found = [
        source
        for each in earlier[-_EARLIER_STEPS:]
        for source in _ranked(each, each.tool, step.tool, parameter, said)[:_FIELDS_OF_A_STEP]
    ]
    may_look_up = handle_of(parameter) in ("id", "uri") or (parameter.required and handle_of(parameter))
    if may_look_up and not (step.consumer and step.consumer.consumer):
        busy = {step.tool.name, step.consumer and step.consumer.tool.name}
        places = np.argsort(-reading.fit[step.segment], kind="stable")[:_SEARCHED]
        tools = [reading.tool_index.tools[place] for place in places]
        offers = [_look_up(tool, step.tool, parameter) for tool in tools if tool.name not in busy]
        ranked = sorted(filter(None, offers), key=lambda offer: -offer[0])
        found += [source for _, source in ranked[:_LOOK_UPS]]
    return found


def source_features(reading: Reading, step: Step, parameter: Field, source: Source) -> list[float]:
    tool = source.tool
    said = _said(reading, step)
    lowered = {word for word, at in zip(reading.lowered, reading.segment_of, strict=True) if at in step.scope}
    named = set(words(tool.name))
    needed = [each for each in tool.parameters if each.required]
    place = reading.tool_index.places[tool.name]
    distance = step.segment - source.step.segment if source.step else 0
    path = source.result.path if source.result else ()
    return [
        *_match(source, step.tool, parameter),
        source.step is None,
        bool(source.step and source.step.consumer),
        source.result is None,
        source.result is None and not source.wanted,
        distance == 1,
        min(distance, 4) / 2,
        ITEM in path,
        len(path) / 3,
        1 / max(1, len(tool.results)),
        _share(_field_stems(source), said),
        _share(nouns_of(tool.name), said),
        bool(lowered & _POINTS_BACK),
        bool(said & _RESULT_WORDS),
        bool(lowered & {"my", "me", "i", "mine", "current", "currently", "now"}),
        bool(named & {"my", "me", "current", "self", "own", "whoami"}),
        bool(named & {"search", "find", "lookup", "look", "query"}),
        bool(named & {"list", "all"}),
        only_answers(tool),
        not needed,
        sum(bool(handle_of(each)) for each in needed) / 2,
        any(each.type in ("string", "") and not handle_of(each) and not each.choices for each in needed),
        3 * float(reading.fit[step.segment, place]),
        any(each.step is source.step and each.tool is tool for each in step.sources),
        any(each == source for each in step.sources),
    ]


def wiring_fit(producer: Tool, consumer: Tool) -> float:
    """Return how well the producer could supply a handle that the consumer requires, from 0 to 1."""
    needed = [each for each in consumer.parameters if each.required and handle_of(each)]
    return max(
        (min(1.0, offer[0] / 3) for each in needed if (offer := _best(producer, consumer, each))), default=0
    )


def _said(reading: Reading, step: Step) -> frozenset[str]:
    own = [each for each, at in zip(reading.stems, reading.segment_of, strict=True) if at in step.scope]
    return frozenset([*own, *(_SYNONYMS[each] for each in own if each in _SYNONYMS)])


def _share(wanted: frozenset[str], found: frozenset[str]) -> float:
    return len(wanted & found) / max(1, len(wanted))


def _field_stems(source: Source) -> frozenset[str]:
    return frozenset(stems(source.result.name if source.result else source.wanted))


def _match(source: Source, consumer: Tool, parameter: Field) -> list[float]:
    """Compare a source with a parameter: by the thing, the kind of handle, the name, the description, the
    type."""
    result = source.result
    asked = frozenset(stems(parameter.name))
    about = frozenset(stems(source.tool.description))
    thing = entity_of(consumer, parameter)
    if result is None:
        promised = re.search(r"\b(returns?|gives?|with)\b.*", source.tool.description, re.IGNORECASE)
        is_promised = bool(
            source.wanted
            and promised
            and stems(source.wanted)[-1:]
            and stems(source.wanted)[-1] in stems(promised[0])
        )
        same_thing = max(_share(thing, nouns_of(source.tool.name)), _share(thing, about) / 2)
        return [
            same_thing,
            bool(handle_of(parameter)) * (0.5 + 0.5 * is_promised),
            is_promised,
            _share(asked, about),
            0,
            0,
        ]
    given = frozenset(stems(result.name))
    theirs = entity_of(source.tool, result)
    described = frozenset(stems(result.description))
    return [
        max(_share(thing, theirs), _share(theirs, thing)),
        bool(handle_of(parameter)) and handle_of(parameter) == handle_of(result),
        len(asked & given) / max(1, len(asked | given)),
        max(_share(described, frozenset(stems(parameter.description))), _share(asked, described)),
        result.type == parameter.type or {result.type, parameter.type} <= set(_NUMERIC),
        bool(result.format) and result.format == parameter.format,
    ]


def _offers(
    step: Step | None, producer: Tool, consumer: Tool, parameter: Field, said: frozenset[str]
) -> Iterator[Source]:
    for result in producer.results:
        yield Source(step, producer, result)
    if producer.results:
        return
    if handle := handle_of(parameter):
        name = "_".join(words(parameter.name))
        yield Source(step, producer, None, name if handle == "id" and len(words(name)) > 1 else handle)
        return
    yield Source(step, producer, None)
    named = {"url", "id", "key"} & said if is_free_text(parameter) else set()
    yield from (
        Source(step, producer, None, each) for each in sorted(named) or ["_".join(words(parameter.name))]
    )


def _score(source: Source, consumer: Tool, parameter: Field) -> float:
    thing, handle, name, described, typed, kind = _match(source, consumer, parameter)
    depth = len(source.result.path) if source.result else 1
    return 2 * thing * handle + 0.5 * handle + name + 0.3 * described + 0.2 * typed + 2 * kind - 0.1 * depth


def _ranked(
    step: Step | None, producer: Tool, consumer: Tool, parameter: Field, said: frozenset[str]
) -> list[Source]:
    offers = _offers(step, producer, consumer, parameter, said)
    return sorted(
        offers, key=lambda each: -_score(each, consumer, parameter) - _share(_field_stems(each), said)
    )


@lru_cache(200_000)
def _best(producer: Tool, consumer: Tool, parameter: Field) -> tuple[float, Source] | None:
    source = _ranked(None, producer, consumer, parameter, frozenset())[0]
    thing, handle, name, *_ = _match(source, consumer, parameter)
    is_by_kind = handle_of(parameter) != "id" and (source.result is not None or name)
    return (_score(source, consumer, parameter), source) if handle and (thing or is_by_kind) else None


def _look_up(producer: Tool, consumer: Tool, parameter: Field) -> tuple[float, Source] | None:
    """Offer a tool as a look-up if it only reads, and does not itself need the handle that is sought."""
    if not only_answers(producer) or not (offer := _best(producer, consumer, parameter)):
        return None
    needed = [each for each in producer.parameters if each.required and handle_of(each)]
    thing = entity_of(consumer, parameter)
    if any(entity_of(producer, each) & thing and handle_of(each) == handle_of(parameter) for each in needed):
        return None
    return offer[0] - 0.5 * len(needed), offer[1]
