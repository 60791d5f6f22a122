"""A workload is a file of weighted queries, from which each trial runs the same sample."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from proctor import InputError
from proctor.apps.database.statements import SQL_VERBS, Dialect, Token, opening
from proctor.extend import read_text, require

MAX_BYTES = 50 * 10**6
MAX_QUERIES = 100_000
_WEIGHT = re.compile(r"(?im)(?:--|//|#|/\*)[^\w\n]*weight[ \t]*[:= ][ \t]*(\S*?)[ \t]*(?:\*/|\r?$)")
_NUMBER = re.compile(r"\d+(?:\.\d*)?|\.\d+|\d+,\d{1,2}")


class Query(NamedTuple):
    """A query's `place` names its file and line, and its `verb` is its first word."""

    text: str
    weight: float
    place: str
    verb: str


@dataclass
class _Statement:
    tokens: Sequence[Token]
    weight: str


def _split_sql(text: str) -> Iterator[Sequence[Token]]:
    require("postgres", "reading SQL", "sqlglot")
    from proctor.apps.database.sql import split

    return split(text)


SQL = Dialect(SQL_VERBS, _split_sql)


def read_workload(path: Path, dialect: Dialect) -> list[Query]:
    """Read the queries of a file. Each ends at a semicolon, or where a line starts the next one."""
    text = read_text(path, MAX_BYTES)
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if "\0" in text:
        raise InputError(
            f"{path}: holds NUL characters, at which a query would be cut; save it as UTF-8 text"
        )
    try:
        statements = _weighted(text, dialect)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    line_ends = [found.start() for found in re.finditer("\n", text)]
    queries = []
    for statement in statements:
        tokens = statement.tokens
        place = f"{path}, line {bisect(line_ends, tokens[0].start) + 1}"
        if not _NUMBER.fullmatch(statement.weight):
            raise InputError(
                f"{place}: the weight {statement.weight!r:.40} is not a plain number, such as 5 or 0.25"
            )
        words = (text[token.start : token.end].lower() for token in tokens)
        verb = next((word for word in words if word != "("), "")
        if verb not in dialect.verbs:
            raise InputError(f"{place}: {verb!r:.40} does not start a query; begin a comment with -- or //")
        if weight := float(statement.weight.replace(",", ".")):
            queries.append(Query(text[tokens[0].start : tokens[-1].end], weight, place, verb))
    if not 0 < len(queries) <= MAX_QUERIES:
        raise InputError(f"{path}: has {len(queries):,} queries, and a workload holds 1 to {MAX_QUERIES:,}")
    return queries


def sample_queries(queries: Sequence[Query], count: int) -> list[Query]:
    """Return `count` queries in proportion to their weights, by systematic sampling."""
    edges = np.cumsum([each.weight for each in queries])
    return [queries[at] for at in edges.searchsorted((np.arange(count) + 0.5) / count * edges[-1])]


def _weighted(text: str, dialect: Dialect) -> list[_Statement]:
    """A weight in a comment belongs to the query on its line or around it, or else to the next one."""
    starts = opening(dialect.verbs)
    statements: list[_Statement] = []
    pending = "1"
    end = 0
    # An empty token at the end of the text brings in a comment after the last query.
    for tokens in [*filter(None, dialect.split(text)), [Token(len(text), len(text))]]:
        for place, weight in _weights(text, end, tokens[0].start):
            if statements and "\n" not in text[end:place]:
                statements[-1].weight = weight
            else:
                pending = weight
        end = tokens[-1].end
        body = tokens
        if (leading := starts.match(text, tokens[0].start)) and leading["weight"]:
            pending = leading["weight"]
            body = [token for token in tokens if token.start >= leading.end()]
        if body and body[0].start < len(text):
            for before, after in pairwise(body):
                for _, weight in _weights(text, before.end, after.start):
                    pending = weight
            statements.append(_Statement(body, pending))
            pending = "1"
    return statements


def _weights(text: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    for found in _WEIGHT.finditer(text, start, end):
        yield found.start(), found[1] or "?"
