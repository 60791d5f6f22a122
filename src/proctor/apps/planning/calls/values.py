"""This module lists the values in a request that a parameter could take, each in the form that it wants."""

import datetime
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

from proctor.apps.planning.calls.reading import Reading, choice_texts
from proctor.apps.planning.calls.steps import overlaps
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import spaced, stem, stems
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.language.units import spellings
from proctor.apps.planning.tools.json_schema import Field

_MOST_CHOICES = 30
_SECONDS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "hr": 3600, "day": 86400}
_SECONDS |= {"week": 604_800, "month": 2_628_000, "year": 31_536_000}
_UNIT = re.compile(rf"[ -]?({'|'.join(_SECONDS)})s?\b", re.IGNORECASE)
_PERCENT = re.compile(r" ?(%|per ?cent)", re.IGNORECASE)
_EXAMPLE = re.compile(r"""(?<!\w)['"`]([^'"`]{1,30})['"`](?!\w)""")
_LAYOUT = re.compile(r"\b(?:(?:yyyy|mm|dd)[-/.]){2}(?:yyyy|mm|dd)(?:[ T]hh:mm(?::ss)?Z?)?\b", re.IGNORECASE)
_CLOCK = re.compile(r"\bhh:mm(:ss)?\b(?!.*\b[ap]m\b)", re.IGNORECASE)
_SWITCHING = {
    True: re.compile(
        r"\b(?:(?:turn|switch|back) on|enable|activate|on(?=\W*$| for\b| and\b))\b", re.IGNORECASE
    ),
    False: re.compile(
        r"\b(?:(?:turn|switch|shut) off|disable|deactivate|off(?=\W*$| for\b| and\b| on\b))\b", re.IGNORECASE
    ),
}
_CURRENCIES = {"dollar": "USD", "euro": "EUR", "pound": "GBP", "yen": "JPY", "rupee": "INR", "yuan": "CNY"}
_CURRENCIES |= {"franc": "CHF", "bitcoin": "BTC", "canadian": "CAD", "australian": "AUD"}


def values_for(reading: Reading, parameter: Field) -> list[Mention]:
    """Return a parameter's candidate values, in the order in which the request states them."""
    if parameter.choices:
        found = list(_choices(reading, parameter, parameter.choices))
    elif parameter.type == "boolean":
        (place,) = _nearest_words(reading, [spaced(parameter.name).lower()])
        said = switch_positions(reading.request) if is_switch(parameter) else set()
        found = [
            _at_word(reading, place, each, "boolean") for each in (True, False) if each in said or not said
        ]
    elif parameter.type in ("integer", "number"):
        found = list(_numbers(reading, parameter))
    elif parameter.type == "array":
        found = [each for each in reading.mentions if each.kind == "numbers"]
    elif parameter.type == "object":
        found = []
    else:
        found = list(_texts(reading, parameter))
        found += _numbers(reading, parameter) if not parameter.type else ()
    distinct = {(each.start, each.end, repr(each.value)): each for each in reversed(found)}
    return sorted(distinct.values(), key=lambda each: (each.start, each.end))


def examples_in(parameter: Field) -> list[str]:
    """Return the values that a parameter's description quotes, and its default."""
    default = json.loads(parameter.default or "null")
    return list(
        dict.fromkeys([*_EXAMPLE.findall(parameter.description), *[default] * isinstance(default, str)])
    )


def is_temporal(parameter: Field) -> bool:
    return bool(
        re.search(
            r"date|time|\bday\b|8601|yyyy",
            f"{parameter.name} {parameter.format} {parameter.description}",
            re.I,
        )
    )


def is_switch(parameter: Field) -> bool:
    """Tell whether a parameter is true for on and false for off."""
    name = spaced(parameter.name).lower().removeprefix("is ")
    return parameter.type == "boolean" and name in ("active", "enable", "enabled", "on")


def switch_positions(text: str) -> set[bool]:
    """Return True if the text turns something on, False if it turns something off, or both."""
    return {position for position, pattern in _SWITCHING.items() if pattern.search(text)}


def _numbers(reading: Reading, parameter: Field) -> Iterator[Mention]:
    named = _UNIT.search(f" {spaced(parameter.name)}") or re.search(
        rf"\bin{_UNIT.pattern}", parameter.description
    )
    for mention in reading.mentions:
        if mention.kind == "numbers" and parameter.is_list:
            yield mention
        if mention.kind != "number":
            continue
        options = [mention]
        if _PERCENT.match(reading.request, mention.end):
            options.append(replace(mention, value=float(Decimal(str(mention.value)) / 100), derived=True))
        elif named and (said := _UNIT.match(reading.request, mention.end)):
            # The unit that the parameter names decides, so that "2 hours" is never 2 minutes.
            ratio = _SECONDS[said[1].lower()] / _SECONDS[named[1].lower()]
            options = [
                replace(mention, value=round(mention.value * (round(ratio) if ratio > 1 else ratio), 9))
            ]
        for each in options:
            if float(each.value).is_integer():
                yield replace(each, value=int(each.value))
            elif parameter.type != "integer":
                yield each


def _texts(reading: Reading, parameter: Field) -> Iterator[Mention]:
    layout = date_layout(parameter)
    times = [each for each in reading.mentions if layout and each.kind in ("date", "time")]
    for mention in reading.mentions:
        typed = reading.request[mention.start : mention.end]
        if mention.kind in ("date", "time", "moment"):
            yield from _temporal(mention, typed, parameter, layout)
        elif mention.kind not in ("number", "numbers") and not (
            (layout and parameter.format.startswith("date")) or overlaps(mention, times)
        ):
            yield mention
            if mention.kind == "handle":
                yield replace(mention, value=typed[1:], derived=True)
    if not layout and (examples := [each for each in examples_in(parameter) if each]):
        yield from _choices(reading, parameter, examples)
    if "currenc" in f"{parameter.name} {parameter.description}".lower():
        for place, word in enumerate(reading.lowered):
            if code := _CURRENCIES.get(word.removesuffix("s")):
                yield replace(_at_word(reading, place, code, "choice"), derived=True)


def date_layout(parameter: Field) -> str:
    """Return the `strftime` layout that a parameter's format or description asks for, if it asks for one."""
    if described := _LAYOUT.search(parameter.description):
        layout = re.sub("hh:mm", "%H:%M", described[0], flags=re.IGNORECASE)
        for letters, code in (("yyyy", "%Y"), ("mm", "%m"), ("dd", "%d"), ("ss", "%S")):
            layout = re.sub(letters, code, layout, flags=re.IGNORECASE)
        return layout
    clock = _CLOCK.search(parameter.description)
    if clock and not re.search(
        "date|yy", f"{parameter.name} {parameter.format} {parameter.description}", re.I
    ):
        return "%H:%M:%S" if clock[1] else "%H:%M"
    return {"date": "%Y-%m-%d", "date-time": "%Y-%m-%dT%H:%M:%S", "time": "%H:%M:%S"}.get(
        parameter.format, ""
    )


def _temporal(mention: Mention, typed: str, parameter: Field, layout: str) -> Iterator[Mention]:
    if not layout:
        yield replace(mention, value=typed)
    if mention.value is None or not (layout or is_temporal(parameter)):
        return
    if not layout:
        timespec = (
            ["minutes"] if isinstance(mention.value, datetime.time) and not mention.value.second else []
        )
        yield replace(mention, value=mention.value.isoformat(*timespec), derived=True)
    elif mention.kind == ("date" if "%H" not in layout else "moment" if "%d" in layout else "time"):
        yield replace(mention, value=mention.value.strftime(layout))


def _choices(reading: Reading, parameter: Field, choices: Any) -> Iterator[Mention]:
    """Place each choice wherever the request names it or, as a derived value, at the word most like it."""
    unnamed = []
    for choice in choices:
        wanted = [stem(word) for word in spaced(str(choice)).lower().split()]
        starts = [
            at
            for at in range(len(reading.stems))
            if wanted and reading.stems[at : at + len(wanted)] == wanted
        ]
        spans = [(at, at + len(wanted) - 1) for at in starts]
        spans += [
            (at, at)
            for at, own in enumerate(reading.words)
            if len(wanted) > 1 and stems(own) == tuple(wanted)
        ]
        if not spans and (unit := spellings(str(choice))):
            spans = [(at, at) for at, own in enumerate(reading.lowered) if own.removesuffix("s") in unit]
        unnamed += [choice] * (not spans)
        for first, last in spans:
            yield Mention(int(reading.starts[first]), _end_of(reading, last), choice, "choice")
    unnamed = unnamed[:_MOST_CHOICES]
    for choice, place in zip(unnamed, _nearest_words(reading, choice_texts(unnamed)), strict=True):
        yield replace(_at_word(reading, place, choice, "choice"), derived=True)


def _nearest_words(reading: Reading, texts: list[str]) -> list[int]:
    if reading.tool_index.vectors is None:
        return [next((at for at, own in enumerate(reading.stems) if own in stems(text)), 0) for text in texts]
    return list((embeddings.encode_cached(texts) @ reading.alone.T).argmax(axis=1))


def _at_word(reading: Reading, place: int, value: Any, kind: Any) -> Mention:
    return Mention(int(reading.starts[place]), _end_of(reading, place), value, kind)


def _end_of(reading: Reading, place: int) -> int:
    return int(reading.starts[place]) + len(reading.words[place])
