"""A workload is a list of weighted queries, from which each trial runs the same sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MAX_QUERIES = 100_000


class Query(NamedTuple):
    """A query's `place` names its file and line, and its `verb` is its first word.

    `bindings` holds an AQL query's parameters as JSON. A query is `captured` if it comes from a log or from
    statistics, and `guessed` if the tuner chose the values of its parameters. All of a workload's queries
    have one `search_path`, which is empty for the role's own.
    """

    text: str
    weight: float
    place: str
    verb: str
    bindings: str = "{}"
    captured: bool = False
    guessed: bool = False
    writes: bool = False
    search_path: str = ""

    @property
    def excerpt(self) -> str:
        text = " ".join(self.text.split())
        return text if len(text) <= 70 else f"{text[:69]}…"

    def failure(self, cause: object) -> str:
        return f"{self.place}: {cause}, in: {self.excerpt}"


def sample_queries(queries: Sequence[Query], count: int) -> list[Query]:
    """Return `count` queries in proportion to their weights, by systematic sampling."""
    edges = np.cumsum([each.weight for each in queries])
    return [queries[at] for at in edges.searchsorted((np.arange(count) + 0.5) / count * edges[-1])]


def representatives(queries: Sequence[Query], most: int) -> list[Query]:
    """Return at most `most` of the queries, which share the weight of them all."""
    if len(queries) <= most:
        return list(queries)
    weight = sum(each.weight for each in queries) / most
    return [each._replace(weight=weight) for each in sample_queries(queries, most)]
