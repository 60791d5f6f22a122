"""This module finds every stretch of a request that could be the value of an argument."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, get_args

from proctor.apps.planning.language.dates import dates, times
from proctor.apps.planning.language.segments import Segment, message_spans
from proctor.apps.planning.language.words import (
    DETERMINERS,
    FUNCTION_WORDS,
    PREPOSITIONS,
    QUOTATION,
    word_spans,
)

Kind = Literal[
    "number", "numbers", "date", "time", "moment", "quoted", "message", "email", "handle", "identifier",
    "name", "phrase", "rest", "choice", "boolean",
]  # fmt: skip
"""A `moment` is a date with a time, and a `rest` is the rest of a clause. The last two come from a schema."""
KINDS: tuple[Kind, ...] = get_args(Kind)
SALIENT: frozenset[Kind] = frozenset(KINDS[: KINDS.index("phrase")])
_LONGEST_PHRASE = 5
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
)
_SPELLED = {word: at for at, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELLED |= {word: 10 * at for at, word in enumerate(_TENS.split(), start=2)}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_OTHERS = {word: at for at, word in enumerate(_ORDINALS.split(), start=1)}
_OTHERS |= {"single": 1, "twice": 2, "couple": 2, "dozen": 12, "decade": 10, "century": 100, "rest": 0}
_OTHERS |= {"annually": 1, "quarterly": 4, "monthly": 12}
_SCALES = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "billion": 9, "trillion": 12}
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,30})(?:\.\d{1,30})?|\.\d{1,30}"
_NUMBER = re.compile(
    rf"""(?<![\w.])(?<![a-z]-)(?<!\^)(?<!\^-)(?:(?P<digits>(?:(?<![\w)])-)?(?:{_DIGITS}))(?!\d|\.\d)
    (?:(?:e|\ ?[x*×]\ ?10\^)(?P<power>[-+]?\d{{1,2}})|/(?P<divisor>[1-9]\d{{0,2}})(?![\d/]))?
    |(?P<spelled>{"|".join(_SPELLED)})(?:[-\ ](?P<units>{"|".join(_UNITS.split()[1:10])}))?\b
    |(?P<other>{"|".join(_OTHERS)})\b|(?P<half>half(?:\ an?)?)\b
    |(?:an?|last|past|next)(?=\ (?:second|minute|hour|day|night|week|month|year|hundred|thousand|million)\b)
    )(?:\ ?(?!(?-i:K))(?P<scale>{"|".join(_SCALES)})\b)?""",
    re.IGNORECASE | re.VERBOSE,
)
_NEGATING = re.compile(r"(?:(?<![\d)] )\b(?:minus|negative)|(?:\d|\b)x(?:(?:\^|\*\*)\d|[²³])? -) $")
_ITEM = r"-?\d{1,30}(?:\.\d{1,30})?"
_NUMBERS = re.compile(rf"(?<![\w.]){_ITEM}(?:%?(?:, ?(?:and )?| and | to )[$#]?{_ITEM})+")
_POLYNOMIAL = re.compile(r"\b\d*[a-z](?:\^|\*\*)\d+(?: ?[-+] ?\d*[a-z]?(?:(?:\^|\*\*)\d+)?(?![a-z]))*(?<=\w)")
_BRIDGES = frozenset(
    {"of", "the", "and", "&", "de", "in", "for", ",", "'", "\u2019", "s", ".", "to", "a", "on"}
)
_INTRODUCERS = frozenset(
    {"to", "that", "about", ":", "-", "called", "named", "titled", "as", "for", "subject", "with"}
)


@dataclass(frozen=True)
class Mention:
    """A mention is a value, with the characters from `start` up to `end` that state it.

    It is `derived` if the value differs from what was typed, as 0.05 does from 5%.
    """

    start: int
    end: int
    value: Any
    kind: Kind
    derived: bool = False


def mentions(request: str, parts: Sequence[Segment], today: datetime.date) -> list[Mention]:
    """List a request's mentions. Where one stretch is text of several kinds, the most telling is kept."""
    quotations = [match.span() for match in QUOTATION.finditer(request)]
    texts = [Mention(start + 1, end - 1, request[start + 1 : end - 1], "quoted") for start, end in quotations]
    texts += [Mention(start, end, request[start:end], "message") for start, end in message_spans(request)]
    texts += [Mention(*match.span(), match[0], "identifier") for match in _POLYNOMIAL.finditer(request)]
    spans = [
        span for span in word_spans(request) if not any(start <= span[0] < end for start, end in quotations)
    ]
    for part in parts:
        texts += _stretches(request, [span for span in spans if part.start <= span[0] < part.end])
    distinct = {(each.start, each.end): each for each in reversed(texts)}
    found = [*_numbers(request), *_dates_and_times(request, today), *distinct.values()]
    return sorted(found, key=lambda each: (each.start, each.end))


def _plain(number: Decimal) -> int | float:
    return int(number) if number == number.to_integral_value() else float(number)


def _numbers(text: str) -> Iterator[Mention]:
    for match in _NUMBER.finditer(text):
        said = {key: value.lower() for key, value in match.groupdict().items() if value}
        if "digits" in said:
            number = Decimal(said["digits"].replace(",", "")) / int(said.get("divisor", 1))
        elif "spelled" in said:
            number = Decimal(_SPELLED[said["spelled"]] + _SPELLED.get(said.get("units", ""), 0))
        else:
            number = Decimal("0.5") if "half" in said else Decimal(_OTHERS.get(said.get("other", ""), 1))
        if text[match.start() - 1 : match.start()] == "$":
            number = number.scaleb(
                {"K": 3, "M": 6, "B": 9}.get(text[match.end() : match.end() + 2].rstrip(" .,?"), 0)
            )
        number = number.scaleb(int(said.get("power", 0)) + _SCALES.get(said.get("scale", ""), 0))
        number *= -1 if _NEGATING.search(text[max(0, match.start() - 12) : match.start()]) else 1
        is_implied = not said.keys() & {"digits", "spelled"}
        yield Mention(match.start(), match.end(), _plain(number), "number", is_implied)
    for match in _NUMBERS.finditer(text):
        items = tuple(_plain(Decimal(each)) for each in re.findall(_ITEM, match[0]))
        yield Mention(match.start(), match.end(), items, "numbers")


def _dates_and_times(text: str, today: datetime.date) -> Iterator[Mention]:
    days = dates(text, today)
    yield from (Mention(start, end, day, "date") for start, end, day in days)
    for start, end, time in times(text):
        yield Mention(start, end, time, "time")
        if not days:
            yield Mention(start, end, datetime.datetime.combine(today, time), "moment", derived=True)
            continue
        first, last, day = min(days, key=lambda each: max(each[0] - end + 3, start - each[1]))
        is_adjacent = max(first - end, start - last) <= len(", from ")
        span = (min(first, start), max(last, end)) if is_adjacent else (start, end)
        if day:
            yield Mention(*span, datetime.datetime.combine(day, time), "moment")


def _stretches(text: str, spans: Sequence[tuple[int, int]]) -> Iterator[Mention]:
    """Yield the words, names and phrases of one segment, and what remains of it after an introducing word."""
    words = [text[start:end] for start, end in spans]
    lowered = [word.lower() for word in words]
    is_capital = [word[0].isupper() and at > 0 and word != "I" for at, word in enumerate(words)]
    is_content = [
        any(map(str.isalnum, word)) and (word not in FUNCTION_WORDS or capital)
        for word, capital in zip(lowered, is_capital, strict=True)
    ]

    def mention(first: int, last: int, kind: Kind) -> Mention:
        return Mention(spans[first][0], spans[last][1], text[spans[first][0] : spans[last][1]], kind)

    for first in (at for at in range(len(words)) if is_content[at]):
        for last in range(first, min(len(words), first + _LONGEST_PHRASE + 2)):
            if last > first and text[spans[last - 1][1] : spans[last][0]].strip():
                break
            inside = range(first, last + 1)
            if not is_content[last]:
                if lowered[last] in _BRIDGES and (is_capital[first] or lowered[last] in ("of", "'", "s")):
                    continue
                break
            is_bridged = not all(is_content[at] for at in inside)
            is_name = is_capital[first] and all(is_capital[at] or not is_content[at] for at in inside)
            is_whole = not any(is_capital[at] for at in (first - 1, last + 1) if 0 <= at < len(words))
            if first == last and (kind := _kind_of_word(words[first])):
                yield mention(first, last, kind)
            elif is_name and is_whole and all(is_content[at] or lowered[at] in ("of", "&") for at in inside):
                yield mention(first, last, "name")
            elif is_name or (
                last - first < _LONGEST_PHRASE and (not is_bridged or "," not in words[first:last])
            ):
                yield mention(first, last, "phrase")
    closing = max((at for at, word in enumerate(words) if is_content[at] or word in ")%"), default=0)
    ends = [
        at - 1 for at, word in enumerate(lowered) if word in PREPOSITIONS | {",", "and"} and at <= closing
    ]
    for first in (at + 1 for at in range(closing) if lowered[at] in _INTRODUCERS):
        if is_content[first] or lowered[first] in DETERMINERS:
            for last in [*[at for at in ends if at > first and is_content[at]][:3], closing]:
                if not QUOTATION.search(text[spans[first][0] : spans[last][1]]):
                    yield mention(first, last, "rest")


def _kind_of_word(word: str) -> Kind | None:
    if "@" in word[1:] and "://" not in word:
        return "email"
    if word[0] in "#@":
        return "handle"
    return "identifier" if re.search(r"[\d_/\\]|\w\.\w\w", word) else None
