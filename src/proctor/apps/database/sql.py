"""SQL is split into statements with sqlglot, whether or not they end with semicolons."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar

from sqlglot import tokenizer_core
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import TokenType

from proctor.apps.database.statements import SQL_VERBS, Token, opening, unclosed

Tokens = Sequence[tokenizer_core.Token]
_OPENING = opening(SQL_VERBS)
# A line may be a remark that starts with #, unless that is one of the JSON operators.
_REMARK = re.compile(r"""^([ \t]*)#([^-\n>'"$\\]|$)""", re.MULTILINE)
_VERBS = {
    TokenType.COMMAND,
    TokenType.DELETE,
    TokenType.MERGE,
    TokenType.SHOW,
    TokenType.TABLE,
    TokenType.UPDATE,
}
_DEPTHS = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1, TokenType.L_BRACKET: 1, TokenType.R_BRACKET: -1}


class _Workload(Postgres):
    class Tokenizer(Postgres.Tokenizer):
        COMMENTS: ClassVar[list[Any]] = [*Postgres.Tokenizer.COMMENTS, "//"]
        # Otherwise all that follows EXPLAIN, SHOW or CALL would be one token.
        COMMANDS: ClassVar[set[TokenType]] = set()

    class Parser(PostgresParser):
        # Otherwise the verb of the next query would be read as an alias at the end of this one.
        ALIAS_TOKENS = PostgresParser.ALIAS_TOKENS - _VERBS
        TABLE_ALIAS_TOKENS = PostgresParser.TABLE_ALIAS_TOKENS - _VERBS


def split(text: str) -> Iterator[Sequence[Token]]:
    """A statement ends at a semicolon, or at a line that opens a query and cannot be read as a part of it."""
    tokenizer = _Workload().tokenizer()
    try:
        tokens = tokenizer.tokenize(_REMARK.sub(lambda found: found[1] + ("--" if found[2] else " "), text))
    except TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        raise unclosed(text, len(text) - len(text[read:].lstrip())) from None
    for is_semicolon, group in groupby(tokens, lambda token: token.token_type is TokenType.SEMICOLON):
        for statement in () if is_semicolon else _statements(text, list(group)):
            yield [Token(token.start, token.end + 1) for token in statement]


def _statements(text: str, tokens: Tokens) -> Iterator[Tokens]:
    """Split tokens that hold no semicolon. The parser's window doubles, so the time is linear."""
    edges = [0, *_openings(text, tokens), len(tokens)]
    first = 0
    span = 2
    while first < len(edges) - 2:
        window = edges[first : first + span + 1]
        if (found := _end_among(text, tokens, window)) is not None:
            yield tokens[edges[first] : window[found]]
            first += found
            span = 2
        elif window[-1] == len(tokens):
            break
        else:
            span *= 2
    yield tokens[edges[first] :]


def _openings(text: str, tokens: Tokens) -> Iterator[int]:
    """Yield the tokens, outside all brackets, with which a line seems to open a query."""
    depth = 0
    for place, token in enumerate(tokens):
        starts_line = place > 0 and "\n" in text[tokens[place - 1].end : token.start]
        if starts_line and not depth and _OPENING.match(text, token.start):
            yield place
        depth += _DEPTHS.get(token.token_type, 0)


def _end_among(text: str, tokens: Tokens, edges: Sequence[int]) -> int | None:
    """Return which of the edges ends the statement that starts at the first, or None if it goes on."""
    stop = _stop(text, tokens[edges[0] : edges[-1]])
    if stop is None:
        return None
    for number in reversed(range(1, len(edges) - 1)):
        edge = edges[number]
        # The parser may read one token too many, such as a weight.
        if edge <= edges[0] + stop <= edge + 1 and _stop(text, tokens[edges[0] : edge]) is None:
            return number
    return None


def _stop(text: str, tokens: Tokens) -> int | None:
    """Return the place of the token at which the parser stops, or None if they are one statement."""
    try:
        _Workload().parser().parse(_query(text, tokens), text)
    except ParseError as error:
        where = error.errors[0]["line"], error.errors[0]["col"]
        return next((place for place, token in enumerate(tokens) if (token.line, token.col) == where), 0)
    except RecursionError:
        return 0
    return None


def _query(text: str, tokens: Tokens) -> list[tokenizer_core.Token]:
    """Rewrite a statement for sqlglot: without its weight or EXPLAIN, and with SELECT for SHOW."""
    weight = _OPENING.match(text, tokens[0].start)
    query = [token for token in tokens if not weight or token.start >= weight.end()]
    verb = query[0].text.lower() if query else ""
    if verb == "explain":
        inner = (place for place, token in enumerate(query) if place and token.text.lower() in SQL_VERBS)
        return query[next(inner, 0) :]
    if verb in ("show", "call"):
        return [tokenizer_core.Token(TokenType.SELECT, "SELECT"), *query[1:]]
    return query
