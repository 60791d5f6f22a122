"""These functions work on SQL as text: its tokens, its quotation and its parameters."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice

TAG = "/* proctor */"
"""This marks the tuner's own queries, so that they are never taken for a part of a workload."""
NAME = r'(?:"(?:[^"]|"")*+"|[^\W\d][\w$]*+)'
STRING = r"(?:[eE]'(?:[^'\\]|\\.|'')*+'|'(?:[^']|'')*+')"
_TOKEN = re.compile(
    rf"(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<string>{STRING}|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$)"
    rf"|(?P<parameter>\$\d+)|(?P<number>\d+(?:\.\d*)?)|(?P<name>{NAME})|::"
    r"|(?P<placeholder>%(?:\(\w+\))?s\b|:[^\W\d]\w*|\?(?![|&]))|\S",
    re.DOTALL,
)
_BEFORE_A_VALUE = frozenset("= < > ( , + - * / | like ilike limit offset between and or then else".split())  # noqa: SIM905


def tokens(text: str) -> Iterator[re.Match[str]]:
    return (found for found in _TOKEN.finditer(text) if not found["comment"])


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def literal(value: str) -> str:
    """Quote a value so that it means the same under either setting of `standard_conforming_strings`."""
    quoted = "'" + value.replace("'", "''") + "'"
    return " E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted


def shape(text: str) -> str:
    """Return the text that queries share if they differ only in their values."""
    words = (
        "?" if each["string"] or each["number"] or each["parameter"] else each[0] for each in tokens(text)
    )
    return re.sub(r"\?(?: , \?)+", "?", " ".join(words))


def statements(text: str) -> Iterator[str]:
    """Split text at its semicolons, and leave out the comments in front of each part."""
    start = None
    for found in tokens(text):
        if found[0] != ";":
            start = found.start() if start is None else start
        elif start is not None:
            yield text[start : found.start()]
            start = None
    if start is not None:
        yield text[start:]


def parameters(text: str) -> dict[int, int]:
    """Return the number of each parameter, with the place at which it first stands."""
    places: dict[int, int] = {}
    for found in tokens(text) if "$" in text else ():
        if found["parameter"]:
            places.setdefault(int(found[0][1:]), found.start())
    return places


def filled(text: str, values: Mapping[int, str]) -> str:
    """Put SQL in the place of those parameters that have some."""
    return _TOKEN.sub(
        lambda found: values.get(int(found[0][1:]), found[0]) if found["parameter"] else found[0], text
    )


def numbered(text: str) -> str:
    """Turn the placeholders of drivers, which are ?, %s, %(name)s and :name, into $1, $2 and so on."""
    numbers: dict[object, int] = {}
    pieces = []
    end = 0
    previous = ""
    for found in tokens(text) if re.search(r"[?%:]", text) else ():
        # Anywhere else these are operators.
        if found["placeholder"] and previous in _BEFORE_A_VALUE:
            key = found.start() if found[0] in ("?", "%s") else found[0]
            pieces += [text[end : found.start()], f"${numbers.setdefault(key, len(numbers) + 1)}"]
            end = found.end()
        previous = found[0].lower()
    return "".join([*pieces, text[end:]])


def given_values(text: str) -> dict[int, str]:
    """Read the values of parameters as PostgreSQL logs them, `$1 = 'a', $2 = NULL`, or as a plain list."""
    values: dict[int, str] = {}
    entry = re.compile(rf"\s*(?:\$(\d+)\s*=\s*)?({STRING}|[-+]?[\w.]+)\s*(?:,|;?\s*$)", re.DOTALL)
    end = 0
    while found := entry.match(text, end):
        values[int(found[1] or len(values) + 1)] = f"({found[2]})" if found[2][0] in "+-" else found[2]
        end = found.end()
    return {} if text[end:].strip() else values


def search_path(statement: str) -> str | None:
    """Return the quoted schemas of a statement that sets the search path, and None for any other."""
    words = [found[0] for found in islice(tokens(statement), 200)]
    opening = re.match(r"(?i)set (?:session |local )?search_path (?:to|=) ", " ".join(words))
    listed = words[opening[0].count(" ") :] if opening else []
    if not (len(listed) % 2 and set(listed[1::2]) <= {","}):
        return None
    names = (
        word[1:-1].replace(word[0] * 2, word[0]) if word[0] in "'\"" else word.lower() for word in listed[::2]
    )
    return "" if listed[0].lower() == "default" else ", ".join(map(identifier, names))
