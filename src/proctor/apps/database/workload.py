"""A file of queries, and the hand of them that each trial runs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from proctor.core.errors import InputError

MAX_BYTES, MAX_QUERIES = 50 * 2**20, 100_000
_WEIGHT = re.compile(r"(?i)\W*weight\s*[:= ]\s*(\S*?)\s*(?:\*/)?\s*")
_NUMBER = re.compile(r"\d+(?:\.\d*)?|\.\d+|\d+,\d{1,2}")


class Query(NamedTuple):
    """`place` names its file and line, and `verb` is its first word."""

    text: str
    weight: float
    place: str
    verb: str


@dataclass(frozen=True)
class Dialect:
    """A query starts with one of `openers`, and is whole after one of `closers` unless a joiner follows."""

    quoted: str
    openers: frozenset[str]
    closers: frozenset[str]
    joiners: frozenset[str]


_CHANGES = {"insert", "update", "delete", "merge", "remove", "replace", "upsert"}
SQL = Dialect(
    r"""[eE]'(?:[^'\\]|\\.|'')*+'|'[^']*+'|"[^"]*+"|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$""",
    frozenset({"select", "with", "values", "table", "explain", "show", "call", *_CHANGES}),
    frozenset({"select", "values", "table", "show", "call", "update", "delete"}),
    frozenset({"union", "intersect", "except", "all", "distinct", "do", "for", "then"}),
)
AQL = Dialect(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*+`""",
    frozenset({"for", "let", "return", "with", *_CHANGES}),
    frozenset({"return"}),
    frozenset(),
)


@dataclass
class _Draft:
    weight: str | None = None
    tokens: list[re.Match[str]] = field(default_factory=list)
    line: int = 0
    whole: bool = False


def read_workload(path: Path, dialect: Dialect) -> list[Query]:
    """Queries end at a semicolon, or where a line starts the next one."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES >> 20} MB")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as that") from None
    if "\0" in text:
        raise InputError(
            f"{path}: holds NUL characters, at which a query would be cut; save it as UTF-8 text"
        )
    queries = []
    for draft in list(_drafts(text, dialect, path)):
        place, weight = f"{path}, line {draft.line}", draft.weight or "1"
        if not _NUMBER.fullmatch(weight):
            raise InputError(f"{place}: the weight {weight!r:.40} is not a plain number, such as 5 or 0.25")
        verb = next((each[0].lower() for each in draft.tokens if each[0] != "("), "")
        if verb not in dialect.openers:
            raise InputError(f"{place}: {verb!r:.40} does not start a query; begin a comment with -- or //")
        said = text[draft.tokens[0].start() : draft.tokens[-1].end()]
        queries.append(Query(said, float(weight.replace(",", ".")), place, verb))
    if not 0 < len(queries := [each for each in queries if each.weight]) <= MAX_QUERIES:
        raise InputError(f"{path}: has {len(queries):,} queries, and a workload holds 1 to {MAX_QUERIES:,}")
    return queries


def dealt(queries: Sequence[Query], count: int) -> list[Query]:
    """`count` queries in proportion to their weights, with no luck in it."""
    edges = np.cumsum([each.weight for each in queries])
    return [queries[at] for at in edges.searchsorted((np.arange(count) + 0.5) / count * edges[-1])]


def _drafts(text: str, dialect: Dialect, path: Path) -> Iterator[_Draft]:
    verbs = "|".join(dialect.openers)
    tokens = re.compile(
        rf"(?P<comment>(?:--|//|^[ \t]*#)[^\n]*|/\*.*?\*/)|{dialect.quoted}"
        rf"|^[ \t]*(?P<weight>[\d.,]*\d)[ \t:,;|x*]+(?=(?i:{verbs})\b)|[\w$]+|\S",
        re.DOTALL | re.MULTILINE,
    )
    draft, earlier, depth, line, end, last_line = _Draft(), _Draft(), 0, 1, 0, 0
    pending: str | None = None
    for token in tokens.finditer(text):
        line, end = line + text.count("\n", end, token.start()), token.start()
        word = token[0].lower()
        if word in ("'", '"'):
            raise InputError(f"{path}, line {line}: a quotation is not closed")
        if token["comment"] or token["weight"]:
            found = _WEIGHT.fullmatch(token[0])
            if found and line == last_line:
                (draft if draft.tokens else earlier).weight = found[1] or "?"
            else:
                pending = (found[1] or "?") if found else token["weight"] or pending
            continue
        follows = draft.whole and not depth and line > last_line and word in dialect.openers
        if draft.tokens and (word == ";" or (follows and draft.tokens[-1][0].lower() not in dialect.joiners)):
            yield (earlier := draft)
            draft, depth = _Draft(), 0
        last_line = line + token[0].count("\n")
        if word != ";":
            if not draft.tokens:
                draft.line, draft.weight, pending = line, pending, None
            draft.tokens.append(token)
            depth += (word in "([{") - (word in ")]}")
            draft.whole |= not depth and word in dialect.closers
    if draft.tokens:
        yield draft
