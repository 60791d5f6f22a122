"""This module splits names into a stem and index labels, however the modelling tool has spelt them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_BRACKETED = re.compile(r"(.+?)_?[(\[](.*)[)\]]_?")
_RUNNING_NUMBER = re.compile(r"#\d+$")
_TIME = r"\d{4}[-_]\d\d[-_]\d\d(?:[ _T]?\d\d[:_]\d\d(?:[:_]\d\d)?)?(?!\d)"
_TOKEN = re.compile(rf"{_TIME}|[^_]+")
_NUMBERED = re.compile(r"(\D*?)[_ ]?(\d+(?:\.\d+)?)")
_CALENDARS = (
    "monday tuesday wednesday thursday friday saturday sunday",
    "january february march april may june july august september october november december",
)
_CALENDAR_ORDER = {
    word[:length]: float(place)
    for calendar in _CALENDARS
    for place, word in enumerate(calendar.split())
    for length in (3, len(word))
}


class Spelling(NamedTuple):
    """Without brackets, `stem` is only the first word, and more of it may stand among the labels."""

    stem: str
    labels: tuple[str, ...]
    has_brackets: bool


def spellings(names: Sequence[str]) -> list[Spelling]:
    names = [_RUNNING_NUMBER.sub("", name) for name in names]
    matches = list(map(_BRACKETED.fullmatch, names))
    # Pyomo's files join labels by underscores. Every other tool that uses brackets keeps the commas.
    has_commas = any("," in name or "[" in name for name in names)
    found = []
    for name, match in zip(names, matches, strict=True):
        if match and has_commas:
            labels = (label.strip("'\"_ ()") for label in match[2].replace("][", ",").split(","))
            found.append(Spelling(match[1], tuple(filter(None, labels)), True))
        elif match:
            found.append(Spelling(match[1], tuple(_TOKEN.findall(match[2])), True))
        else:
            stem, *words = _TOKEN.findall(name) or [name]
            if not words and (numbered := _NUMBERED.fullmatch(stem)):
                stem, *words = numbered.groups()
            found.append(Spelling(stem, tuple(words), False))
    return found if has_commas and all(matches) else _with_words_joined(found)


def order_of(label: str) -> float:
    """Return a number that sorts a label among those of its set, or NaN if the label implies no order."""
    if numbered := _NUMBERED.fullmatch(label):
        return float(numbered[2])
    if re.fullmatch(_TIME, label):
        return float(re.sub(r"\D", "", label).ljust(14, "0"))
    return _CALENDAR_ORDER.get(label.lower(), float("nan"))


def _with_words_joined(found: list[Spelling]) -> list[Spelling]:
    """Rejoin labels such as `new_york`, whose second word only ever follows the first."""
    lengths: dict[str, Counter[int]] = defaultdict(Counter)
    before: dict[str, set[str]] = defaultdict(set)
    for stem, labels, _ in set(found):
        lengths[stem][len(labels)] += 1
        for place, label in enumerate(labels):
            before[label].add(labels[place - 1] if place else "")
    seconds = {word for word, own in before.items() if len(own) == 1 and "" not in own and word.isalpha()}
    uneven = {stem for stem, counts in lengths.items() if len(counts) > 1}
    # A word is only taken for a second word if some family has a longer name because of it.
    seconds &= {
        label
        for stem, labels, _ in found
        if stem in uneven and len(labels) > min(lengths[stem])
        for label in labels
    }
    if not seconds:
        return found

    def joined(labels: tuple[str, ...]) -> tuple[str, ...]:
        words = list(labels[:1])
        for label in labels[1:]:
            words += [f"{words.pop()}_{label}" if label in seconds else label]
        return tuple(words)

    return [each._replace(labels=joined(each.labels)) for each in found]
