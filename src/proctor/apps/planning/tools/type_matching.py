"""This module scores how well one tool's outputs suit another's inputs, by name, description and type."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.tools.catalogue import Port, Tool

_NUMBERS = frozenset({"number", "integer", "int", "float", "double"})
_PLAIN = _NUMBERS | {"", "string", "str", "any", "boolean", "bool", "array", "list", "object", "dict", "date"}
_WRITABLE = frozenset({"text", "image", "audio", "video", "url", "file", "enum", "time"})
_VAGUE = frozenset(stems("id name type value data result number list identifier unique information"))
_HANDLES = frozenset(stems("id token key uuid cik handle"))
ToolPort = tuple[str, Port]
"""This is an input or an output, with the name of its tool."""


def kind(port: Port) -> str | None:
    """Return a port's type if it says what the value is, as `image` does and `string` does not."""
    name = port.type.lower()
    return name if name.isidentifier() and name not in _PLAIN else None


def is_opaque(port: Port) -> bool:
    """Tell whether a person could hardly type the value, because it is an id or another tool's work."""
    return (kind(port) or "text") not in _WRITABLE or bool(_HANDLES.intersection(stems(port.name)))


def fits(outputs: Sequence[ToolPort], inputs: Sequence[ToolPort]) -> NDArray[np.float32]:
    """Score each output against each input, from 0 to 1. [outputs, inputs]."""
    columns: dict[str, int] = {}
    sides = [[_terms(*each) for each in outputs], [_terms("", port) for _, port in inputs]]
    cells = [
        [
            (row, columns.setdefault(term, len(columns)), weight)
            for row, own in enumerate(side)
            for term, weight in own
        ]
        for side in sides
    ]
    given, taken = (np.zeros((len(side), len(columns)), np.float32) for side in sides)
    for matrix, own in zip((given, taken), cells, strict=True):
        for row, column, weight in own:
            matrix[row, column] = weight
    return given @ taken.T


def flow(producer: Tool, consumer: Tool) -> NDArray[np.float32]:
    """Score each output of the producer against each input of the consumer. [outputs, inputs]."""
    return fits(
        [(producer.name, port) for port in producer.outputs],
        [(consumer.name, port) for port in consumer.inputs or ()],
    )


def is_number(port: Port) -> bool:
    return port.type.lower() in _NUMBERS


@lru_cache(100_000)
def _terms(tool: str, port: Port) -> list[tuple[str, float]]:
    if named := kind(port):
        return [(f"type {named}", 1.0)]
    weights = Counter[str]()
    for text, weight in ((port.name, 10), (port.description, 2), (tool, 2)):
        weights.update({each: weight // 2 if each in _VAGUE else weight for each in stems(text)})
    length = sum(weight**2 for weight in weights.values()) ** 0.5
    return [(term, weight / length) for term, weight in weights.items()]
