"""This module has the tokens that SQL and AQL share, and splits AQL into statements."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from proctor import InputError

SQL_VERBS = frozenset("select with values table explain show call insert update delete merge".split())  # noqa: SIM905


class Token(NamedTuple):
    """A token is a span of the text. Only spaces and comments lie between two tokens."""

    start: int
    end: int


@dataclass(frozen=True)
class Dialect:
    """A query starts with one of `verbs`. `split` gives each statement's tokens, without its semicolon."""

    verbs: frozenset[str]
    split: Callable[[str], Iterator[Sequence[Token]]]


def opening(verbs: frozenset[str]) -> re.Pattern[str]:
    """Return the pattern of a query's start: perhaps a weight, and then a look-ahead for a verb."""
    return re.compile(rf"(?:(?P<weight>[\d.,]*\d)[ \t:,;|x*]+)?(?=(?:{'|'.join(verbs)})\b)", re.IGNORECASE)


def unclosed(text: str, place: int) -> InputError:
    line = text.count("\n", 0, place) + 1
    return InputError(f"line {line}: a quotation is not closed")


def _split_aql(text: str) -> Iterator[Sequence[Token]]:
    """Split AQL at semicolons, and at a line that opens a query after an outermost RETURN."""
    starts = opening(AQL.verbs)
    tokens: list[Token] = []
    depth = 0
    returns = False
    for found in _AQL_TOKEN.finditer(text):
        word = found[0].lower()
        if found["comment"]:
            continue
        if word in ("'", '"', "`"):
            raise unclosed(text, found.start())
        may_end = returns and not depth and "\n" in text[tokens[-1].end : found.start()]
        if word == ";" or (may_end and starts.match(text, found.start())):
            yield tokens
            tokens = []
            depth = 0
            returns = False
        if word != ";":
            tokens.append(Token(*found.span()))
            depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
            returns |= not depth and word == "return"
    yield tokens


_AQL_TOKEN = re.compile(
    r"""(?P<comment>(?://|--[ \t]|^[ \t]*(?:\#|--))[^\n]*|/\*.*?\*/)"""
    r"""|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*+`|\.?[\w$]+|\S""",
    re.DOTALL | re.MULTILINE,
)
AQL = Dialect(frozenset("for let return with insert update remove replace upsert".split()), _split_aql)  # noqa: SIM905
