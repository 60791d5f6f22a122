"""These functions take apart the conditions in a plan.

The server puts brackets around every operation there, so its own spelling of each side can be kept.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from proctor.apps.database.indexes.model import Comparison
from proctor.apps.database.sql_text import NAME, STRING, identifier, unquoted

_PIECE = re.compile(rf"{STRING}|{NAME}|[-+*/<>=~!@#%^&|`?]+|\S")
# A type or a function may be qualified too, and is no column.
_REFERENCE = re.compile(rf"{STRING}|(?:::|COLLATE ){NAME}(?:\.{NAME})?|({NAME})\.({NAME})(?!\()|{NAME}")
_COMPARISONS: dict[str, Comparison] = {
    "=": "equal",
    **dict.fromkeys(["<", "<=", ">", ">="], "range"),
    **dict.fromkeys(["~~", "~~*", "~", "~*", "^@"], "substring"),
    **dict.fromkeys(["@>", "<@", "&&", "@@", "?", "?|", "?&", "@?"], "contains"),
}
_MIRRORED = {
    "<": ">",
    "<=": ">=",
    ">": "<",
    ">=": "<=",
    "@>": "<@",
    "<@": "@>",
    "=": "=",
    "&&": "&&",
    "@@": "@@",
}


class Condition(NamedTuple):
    """In `text`, the `subject` is compared with the `operand`, which does not depend on its table."""

    text: str
    subject: str
    operator: str
    operand: str
    comparison: Comparison


def references(text: str) -> Iterator[tuple[str, str]]:
    """Yield the alias and the column, as spelled, of each reference to a column."""
    return ((unquoted(found[1]), found[2]) for found in _REFERENCE.finditer(text) if found[1])


def unqualified(text: str) -> str:
    return _REFERENCE.sub(lambda found: found[2] or found[0], text)


def qualified(text: str, alias: str, columns: Collection[str]) -> str:
    """Put the alias before each of these columns that has none."""

    def spelled(found: re.Match[str]) -> str:
        is_column = found[0] in columns and not text.startswith("(", found.end())
        return f"{identifier(alias)}.{found[0]}" if is_column else found[0]

    return _REFERENCE.sub(spelled, text)


def bare(text: str) -> str:
    """Return the text without the brackets that enclose all of it."""
    text = text.strip()
    while text.startswith("(") and len(list(_outermost(text))) == 1:
        text = text[1:-1].strip()
    return text


def split(text: str, word: str) -> list[str]:
    """Return the parts that are joined by AND, by OR or by commas, however they are nested."""
    text = bare(text)
    cuts = [found for found in _outermost(text) if found[0] == word]
    if not cuts:
        return [text]
    starts = [0, *(found.end() for found in cuts)]
    ends = [*(found.start() for found in cuts), len(text)]
    return [part for start, end in zip(starts, ends, strict=True) for part in split(text[start:end], word)]


def conditions(text: str, aliases: Collection[str]) -> list[Condition]:
    """Return what an index on the table of these aliases could serve of a text that has no AND or OR."""
    text = bare(text)
    operators = [found for found in _outermost(text) if found[0] in _COMPARISONS]
    if len(operators) != 1:
        return _truth_test(text, aliases)
    operator = operators[0][0]
    left = text[: operators[0].start()].strip()
    right = text[operators[0].end() :].strip()
    if left.startswith("ROW("):
        left = split(left[3:], ",")[0]
    for subject, own, operand in ((left, operator, right), (right, _MIRRORED.get(operator), left)):
        independent = not any(alias in aliases for alias, _ in references(operand))
        if own and independent and _is_of(subject, aliases) and not subject.startswith(("ANY ", "ALL ")):
            is_prefix = own == "^@" or (own == "~~" and re.match(r"'[^%_']", operand))
            is_prefix = is_prefix or (own == "~" and re.match(r"'\^\w", operand))
            return [Condition(text, subject, own, operand, "prefix" if is_prefix else _COMPARISONS[own])]
    return []


def sort_key(text: str) -> tuple[str, bool, bool]:
    """Return a sort key's expression, whether it descends, and whether its nulls are not in their usual
    place."""
    found = re.fullmatch(r"(.*?)( DESC)?( NULLS (?:FIRST|LAST))?", text, re.DOTALL)
    assert found
    return found[1], bool(found[2]), bool(found[3])


def _truth_test(text: str, aliases: Collection[str]) -> list[Condition]:
    column = rf"{NAME}\.{NAME}"
    found = re.fullmatch(rf"(?:NOT )?({column})|(.+) IS (NULL|NOT NULL|TRUE|FALSE)", text, re.DOTALL)
    if not found or not _is_of(subject := found[1] or found[2], aliases):
        return []
    return [Condition(text, subject, "IS", "", "range" if found[3] == "NOT NULL" else "equal")]


def _is_of(text: str, aliases: Collection[str]) -> bool:
    used = {alias for alias, _ in references(text)}
    return bool(used) and used <= set(aliases)


def _outermost(text: str) -> Iterator[re.Match[str]]:
    """Yield the pieces that lie outside all brackets. An opening bracket stands for all that it encloses."""
    depth = 0
    for found in _PIECE.finditer(text):
        if not depth:
            yield found
        depth += (found[0] in ("(", "[")) - (found[0] in (")", "]"))
