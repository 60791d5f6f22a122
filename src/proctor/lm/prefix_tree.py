"""Token sequences as a tree of their prefixes, laid out as one sequence for a transformer to read.

Each node attends only to its ancestors, at the position of its depth. So a group's prompt, a system message
and the earlier turns of a conversation are computed once, and nothing is padded.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

Tokens = tuple[int, ...]
ROOT = -1


class Tree:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        self._read = 0
        self._sees: dict[int, Any] = {ROOT: np.zeros(0, bool)}

    def add(self, tokens: Sequence[int], parent: int = ROOT) -> list[int]:
        """Add the tokens below `parent` where they are not there yet, and return the node of each."""
        nodes = []
        for token in tokens:
            node = self._children.setdefault((parent, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.parents.append(parent)
                self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
            nodes.append(parent := node)
        return nodes

    def unread(self, wanted: Sequence[int], dtype: torch.dtype, device: torch.device) -> dict[str, Any]:
        """Return a model's inputs for the nodes added since the last call, asking for the logits of
        `wanted`."""
        start = self._read
        self._read = len(self.tokens)
        sees = np.zeros((self._read - start, self._read), bool)
        for node, row in enumerate(sees, start):
            inherited = self._sees[self.parents[node]]
            row[: len(inherited)], row[node], self._sees[node] = inherited, True, row
        # Only a node that was asked about is continued.
        self._sees = {node: self._sees[node] for node in (ROOT, *wanted)}
        hidden = torch.from_numpy(~sees).to(device)
        mask = torch.zeros(sees.shape, dtype=dtype, device=device).masked_fill_(
            hidden, torch.finfo(dtype).min
        )
        return {
            "input_ids": torch.tensor([self.tokens[start:]], device=device),
            "position_ids": torch.tensor([self.depths[start:]], device=device),
            "attention_mask": mask[None, None],
            "logits_to_keep": torch.tensor(wanted, device=device) - start,
        }


def packs(sequences: Sequence[Tokens], room: int, each: int = 0) -> Iterator[list[int]]:
    """Group the sequences' indices into packs of about `room` nodes, with alike ones together.

    Attention costs the square of a pack's size, so there is a limit to what sharing gains. A sequence also
    counts for `each` nodes to come. A long prompt's group is kept whole.
    """
    pack: list[int] = []
    previous: Tokens = ()
    size = 0
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        pairs = enumerate(zip(previous, sequence, strict=False))
        shared = next((place for place, (a, b) in pairs if a != b), min(len(previous), len(sequence)))
        if pack and size + len(sequence) - shared + each > max(room, 2 * (len(sequence) + each)):
            yield pack
            pack = []
            size = 0
            shared = 0
        pack.append(index)
        size = size + len(sequence) - shared + each
        previous = sequence
    if pack:
        yield pack
