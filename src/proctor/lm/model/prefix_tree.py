"""Token sequences as a tree of their prefixes, laid out as one sequence for a transformer to read.

Each node attends only to its ancestors, at the position of its depth. So a group's prompt, a system message
and the earlier turns of a conversation are computed once, and nothing is padded.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]
_ROOT = -1


class PrefixTree:
    """The nodes are in depth-first order, so a node's descendants are those that come right after it."""

    def __init__(self, sequences: Sequence[Tokens]) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.paths: list[list[int]] = [[] for _ in sequences]
        """The nodes of each sequence."""
        children: dict[tuple[int, int], int] = {}
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            node = _ROOT
            for depth, token in enumerate(sequences[index]):
                node = children.setdefault((node, token), len(self.tokens))
                if node == len(self.tokens):
                    self.tokens.append(token)
                    self.depths.append(depth)
                self.paths[index].append(node)

    def __len__(self) -> int:
        return len(self.tokens)

    def blocks(self, size: int) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
        """Yield, for each run of `size` nodes, the nodes that any of them sees, and who sees which.

        Attention by blocks costs the nodes times the depth, where one mask would cost the nodes squared.
        """
        last_descendants = np.arange(len(self))
        for path in self.paths:
            last_descendants[path] = np.maximum(last_descendants[path], path[-1])
        for start in range(0, len(self), size):
            queries = np.arange(start, min(start + size, len(self)))[:, None]
            keys = np.flatnonzero(last_descendants[: start + size] >= start)
            yield keys, (keys <= queries) & (queries <= last_descendants[keys])
