"""This module indexes a catalogue of tools by their words and embeddings, for matching against text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from proctor.apps.planning.language.clauses import spaced, stems, verb_kinds, words
from proctor.apps.planning.tools import type_matching
from proctor.apps.planning.tools.catalogue import Tool
from proctor.extend import digest

Floats = NDArray[np.float32]
Encode = Callable[[Sequence[str]], Floats]
BLEND = np.array([0.3, 0.4, 0.15, 0.1, 0.05], np.float32)
"""These weights make one score of the five that `ToolIndex.similarities` gives."""
_LONGEST = 400


class TfIdfIndex:
    """This index holds texts as sets of stems, each weighted by its inverse document frequency."""

    def __init__(self, texts: Iterable[Iterable[str]]) -> None:
        self.columns: dict[str, int] = {}
        rows = [
            [self.columns.setdefault(each, len(self.columns)) for each in dict.fromkeys(text)]
            for text in texts
        ]
        flat = np.array([column for row in rows for column in row], np.int64)
        self.idf = np.log1p(len(rows) / np.bincount(flat, minlength=len(self.columns))).astype(np.float32)
        self.weights = sparse.csr_array(
            (self.idf[flat], flat, np.cumsum([0, *map(len, rows)])), (len(rows), len(self.columns))
        )
        self._sums = self.weights.sum(axis=1).clip(1e-6)
        self._lengths = np.sqrt(self.weights.power(2).sum(axis=1)).clip(1e-6)

    def indicators(self, texts: Sequence[Iterable[str]]) -> Floats:
        """Return which of the index's stems each text has. [texts, stems]."""
        found = np.zeros((len(texts), len(self.columns)), np.float32)
        for row, text in zip(found, texts, strict=True):
            row[[self.columns[each] for each in text if each in self.columns]] = 1
        return found

    def shares(self, indicators: Floats) -> Floats:
        """Return the share of each indexed text's weight that each query covers. [queries, indexed texts]."""
        return np.asarray((self.weights @ indicators.T).T / self._sums, np.float32)

    def cosines(self, indicators: Floats) -> Floats:
        weighted = indicators * self.idf
        lengths = np.linalg.norm(weighted, axis=1, keepdims=True).clip(1e-6)
        return np.asarray((self.weights @ weighted.T).T / self._lengths / lengths, np.float32)


def text_of(tool: Tool) -> str:
    return f"{spaced(tool.name).lower()}: {tool.description[:_LONGEST]} {', '.join(tool.skills)}".strip()


class ToolIndex:
    """This index matches text to tools. Without `encode`, it uses their words alone."""

    def __init__(self, catalogue: Mapping[str, Tool], encode: Encode | None) -> None:
        self.catalogue = catalogue
        self.tools = list(catalogue.values())
        self.places = {name: place for place, name in enumerate(catalogue)}
        self.ids = np.array([digest(name) for name in catalogue], np.int64)
        names = [spaced(name).lower() for name in catalogue]
        about = list(map(text_of, self.tools))
        self.names = TfIdfIndex(map(stems, names))
        self.descriptions = TfIdfIndex(map(stems, about))
        self.name_columns = np.split(self.names.weights.indices, self.names.weights.indptr[1:-1])
        self.has_schemas = any(tool.outputs for tool in self.tools)
        self.arguments = TfIdfIndex(
            stems(" ".join(port.name for port in tool.inputs or ())) for tool in self.tools
        )
        self.skills = TfIdfIndex(stems(skill) for tool in self.tools for skill in tool.skills)
        self.skilled = np.repeat(np.arange(len(names)), [len(tool.skills) for tool in self.tools])
        self.kinds = np.array(list(map(verb_kinds, names)), np.float32)
        self.verbs = frozenset(
            word for tool in self.tools for each in tool.skills for word in words(each)[:1]
        )
        openings = [words(tool.description)[:1] for tool in self.tools]
        described = {each[0].removesuffix("s") for each in openings if each}
        self.leading_verbs = self.verbs | (described & {word for name in names for word in name.split()})
        """These are the verbs of skills, and the words of a tool's name that also begin a description."""
        self.vectors = None if encode is None else np.stack([encode(about), encode(names)])
        """These are the embeddings of the descriptions and of the names. [2, tools, width]."""
        self.flow = lru_cache(100_000)(
            lambda first, then: type_matching.flow(self.tools[first], self.tools[then])
        )

    def similarities(self, texts: Sequence[str], vectors: Floats | None) -> Floats:
        """Score each text against each tool, [texts, tools, 5]: by the embeddings of its description and its
        name, and then by the words of its name, its description and its arguments.
        """
        said = list(map(stems, texts))
        named = self.names.shares(self.names.indicators(said))
        np.maximum.at(named.T, self.skilled, self.skills.shares(self.skills.indicators(said)).T)
        worded = self.descriptions.cosines(self.descriptions.indicators(said))
        supplied = self.arguments.shares(self.arguments.indicators(said))
        meant: Any = (worded, named)
        if vectors is not None and self.vectors is not None:
            meant = vectors @ self.vectors.transpose(0, 2, 1)
        return np.stack([*meant, named, worded, supplied], axis=-1)
