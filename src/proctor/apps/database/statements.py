"""This module has the tokens that SQL and AQL share, and splits AQL into statements."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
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
    """Split AQL at semicolons, and at a line that opens a query after an outermost RETURN or write."""
    whole: list[Token] = []
    declared = set[str]()
    for piece, follows_write in _aql_pieces(text):
        words = [text[token.start : token.end] for token in piece]
        if not (follows_write and _goes_on(text[whole[-1].end : piece[0].start], words, declared)):
            yield whole
            whole = []
            declared = set()
        whole += piece
        declared |= _declared(words)
    yield whole


def _aql_pieces(text: str) -> Iterator[tuple[list[Token], bool]]:
    """Yield the runs of tokens that could be whole queries, each with whether a write is just before it."""
    starts = opening(AQL.verbs)
    tokens: list[Token] = []
    depth = 0
    stage = ""
    follows_write = False
    for found in _AQL_TOKEN.finditer(text):
        word = found[0].lower()
        if found["comment"]:
            continue
        if word in ("'", '"', "`"):
            raise unclosed(text, found.start())
        may_end = (
            stage in ("return", "written") and not depth and "\n" in text[tokens[-1].end : found.start()]
        )
        if word == ";" or (may_end and starts.match(text, found.start())):
            if tokens:
                yield tokens, follows_write
            follows_write = word != ";" and stage == "written"
            tokens = []
            depth = 0
            stage = ""
        if word != ";":
            tokens.append(Token(*found.span()))
            depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
            stage = stage if depth else _next_stage(stage, word, text[found.end() : found.end() + 1])
    if tokens:
        yield tokens, follows_write


def _next_stage(stage: str, word: str, following: str) -> str:
    """A write is whole once it has named its collection, after IN or INTO."""
    if "return" in (stage, word):
        return "return"
    if word in _AQL_WRITES and following != "(":
        return "writing"
    if word in ("for", "let", "filter", "collect"):
        return ""
    if stage == "writing" and word in ("in", "into"):
        return "naming"
    return "written" if stage == "naming" else stage


def _goes_on(gap: str, words: Sequence[str], declared: set[str]) -> bool:
    """After a write, a query goes on with a RETURN on the next line, or with whatever uses its variables."""
    if words[0][0].isdigit():
        return False
    has_own_write = any(word.lower() in _AQL_WRITES for word in words)
    inherited = declared - _declared(words) | (set() if has_own_write else {"NEW", "OLD"})
    used = {word for word, following in pairwise([*words, ""]) if following != ":"}
    return bool(used & inherited) or (words[0].lower() == "return" and gap.count("\n") == 1)


def _declared(words: Sequence[str]) -> set[str]:
    triples = zip(words, words[1:], [*words[2:], ""], strict=False)
    return {
        name
        for before, name, after in triples
        if before.lower() == "for" or (after == "=" and before.lower() in _AQL_DECLARING)
    }


_AQL_WRITES = ("insert", "update", "remove", "replace", "upsert")
_AQL_DECLARING = ("let", "collect", "aggregate", ",")
_AQL_TOKEN = re.compile(
    r"""(?P<comment>(?://|--[ \t]|^[ \t]*(?:\#|--))[^\n]*|/\*.*?\*/)"""
    r"""|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*+`|\.?[\w$]+|\S""",
    re.DOTALL | re.MULTILINE,
)
AQL = Dialect(frozenset("for let return with insert update remove replace upsert".split()), _split_aql)  # noqa: SIM905
