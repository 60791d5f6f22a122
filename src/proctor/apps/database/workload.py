"""A workload is read from a file of weighted queries, or from what a server recorded."""

import json
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from proctor import InputError
from proctor.apps.database import sql_text
from proctor.apps.database.captured import read_captured
from proctor.apps.database.query import MAX_QUERIES, Query
from proctor.apps.database.statements import SQL_VERBS, Dialect, Token, opening
from proctor.extend import read_text, require

MAX_BYTES = 50 * 10**6
_WEIGHT = re.compile(r"(?im)(?:--|//|#|/\*)[^\w\n]*weight[ \t]*[:= ][ \t]*(\S*?)[ \t]*(?:\*/|\r?$)")
_PARAMETERS = re.compile(
    r"(?im)(?:--|//|#|/\*)[^\w\n]*param(?:eter)?s[ \t]*[:=][ \t]*(.*?)[ \t]*(?:\*/|\r?$)"
)
_NUMBER = re.compile(r"\d+(?:\.\d*)?|\.\d+|\d+,\d{1,2}")


@dataclass
class _Statement:
    tokens: Sequence[Token]
    weight: str = "1"
    parameters: str = ""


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
    if dialect is SQL and (captured := read_captured(path, text)):
        return captured
    try:
        statements = _annotated(text, dialect)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    line_ends = [found.start() for found in re.finditer("\n", text)]
    queries = []
    paths = set[str]()
    for statement in statements:
        tokens = statement.tokens
        place = f"{path}, line {bisect(line_ends, tokens[0].start) + 1}"
        if not _NUMBER.fullmatch(statement.weight):
            raise InputError(
                f"{place}: the weight {statement.weight!r:.40} is not a plain number, such as 5 or 0.25"
            )
        words = (text[token.start : token.end].lower() for token in tokens)
        verb = next((word for word in words if word != "("), "")
        source = text[tokens[0].start : tokens[-1].end]
        if dialect is SQL and verb == "set" and (schemas := sql_text.search_path(source)) is not None:
            paths.add(schemas)
            if len(paths) > 1:
                raise InputError(
                    f"{place}: a workload has one search path; name these tables' schema instead"
                )
            continue
        if verb not in dialect.verbs:
            raise InputError(f"{place}: {verb!r:.40} does not start a query; begin a comment with -- or //")
        if weight := float(statement.weight.replace(",", ".")):
            query = Query(source, weight, place, verb)
            queries.append((_with_values if dialect is SQL else _with_bindings)(query, statement.parameters))
    if not 0 < len(queries) <= MAX_QUERIES:
        raise InputError(f"{path}: has {len(queries):,} queries, and a workload holds 1 to {MAX_QUERIES:,}")
    return [query._replace(search_path=min(paths, default="")) for query in queries]


def _with_values(query: Query, listed: str) -> Query:
    text = sql_text.numbered(query.text)
    values = sql_text.given_values(listed)
    if listed and (not values or values.keys() != sql_text.parameters(text).keys()):
        raise InputError(query.failure("give one value for each parameter, as in -- parameters: 42, 'text'"))
    return query._replace(text=sql_text.filled(text, values) if values else text)


def _with_bindings(query: Query, listed: str) -> Query:
    try:
        return query._replace(bindings=json.dumps({**json.loads(listed or "{}")}))
    except (ValueError, TypeError, RecursionError):
        raise InputError(
            query.failure('give its parameters as JSON, as in // parameters: {"id": 42}')
        ) from None


def _annotated(text: str, dialect: Dialect) -> list[_Statement]:
    """A weight or parameters in a comment belong to the query on its line or around it, or else the next."""
    starts = opening(dialect.verbs)
    statements: list[_Statement] = []
    pending: dict[str, str] = {}
    end = 0
    # An empty token at the end of the text brings in a comment after the last query.
    for tokens in [*filter(None, dialect.split(text)), [Token(len(text), len(text))]]:
        for place, name, value in _annotations(text, end, tokens[0].start):
            if statements and "\n" not in text[end:place]:
                setattr(statements[-1], name, value)
            else:
                pending[name] = value
        end = tokens[-1].end
        body = tokens
        if (leading := starts.match(text, tokens[0].start)) and leading["weight"]:
            pending["weight"] = leading["weight"]
            body = [token for token in tokens if token.start >= leading.end()]
        if body and body[0].start < len(text):
            for before, after in pairwise(body):
                pending |= {name: value for _, name, value in _annotations(text, before.end, after.start)}
            statements.append(_Statement(body, **pending))
            pending = {}
    return statements


def _annotations(text: str, start: int, end: int) -> Iterator[tuple[int, str, str]]:
    for name, pattern in (("weight", _WEIGHT), ("parameters", _PARAMETERS)) if end - start > 1 else ():
        for found in pattern.finditer(text, start, end):
            yield found.start(), name, found[1] or "?"
