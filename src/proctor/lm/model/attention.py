"""Attention over a prefix tree, and over a preallocated cache, inside transformers' own forward pass.

A layout is passed to the model as a keyword, and takes the place of the mask and of the model's own cache.
Without one, the model attends as it usually does.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from proctor.lm.model.prefix_tree import PrefixTree

NAME = "proctor_sdpa"


class Layout(Protocol):
    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        """Map [batch, heads, tokens, width] to the same. Keys and values may have fewer heads."""


class TreeLayout:
    """Each node of a tree attends to its ancestors. With a `cache`, the keys and values are left there."""

    def __init__(self, tree: PrefixTree, device: torch.device, cache: "KeyValueCache | None" = None) -> None:
        self.cache = cache
        self.size = 96 if device.type == "cpu" else 1024
        self.blocks = [
            (torch.from_numpy(keys).to(device), torch.from_numpy(sees).to(device))
            for keys, sees in tree.blocks(self.size)
        ]
        self._masks: dict[tuple[int, torch.dtype], list[Tensor]] = {}

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        if self.cache:
            self.cache.fill(layer, key, value)
        kind = query.shape[1] // key.shape[1], value.dtype
        if kind not in self._masks:
            self._masks[kind] = [_additive(sees, value.dtype).repeat(kind[0], 1) for _, sees in self.blocks]
        parts = zip(query.split(self.size, dim=2), self.blocks, self._masks[kind], strict=True)  # type: ignore[no-untyped-call]
        return torch.cat(
            [
                _grouped(own, key.index_select(2, keys), value.index_select(2, keys), mask, options)
                for own, (keys, _), mask in parts
            ],
            dim=2,
        )


class KeyValueCache:
    """Holds a row of keys and values for each reply. Prompts are padded on the left, so all end together."""

    def __init__(self, paths: Sequence[Sequence[int]], room: int, device: torch.device) -> None:
        self.length = max(map(len, paths))
        self.rows = len(paths)
        self.capacity = self.length + room
        self.nodes = torch.tensor(
            [[-1] * (self.length - len(path)) + list(path) for path in paths], device=device
        )
        self.sees = nn.functional.pad(self.nodes >= 0, (0, room), value=True)[:, None, None]
        self.is_padded = not self.sees.all()
        self.layers: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        self._mask: Tensor | None = None

    @property
    def bytes_per_token(self) -> int:
        return sum(each[0, :, 0].nbytes for pair in self.layers.values() for each in pair)

    def fill(self, layer: nn.Module, key: Tensor, value: Tensor) -> None:
        """Copy each reply's prompt from the tree."""
        keys, values = (
            value.new_empty(self.rows, each.shape[1], self.capacity, each.shape[3]) for each in (key, value)
        )
        keys[:, :, : self.length] = key[0][:, self.nodes].transpose(0, 1)
        values[:, :, : self.length] = value[0][:, self.nodes].transpose(0, 1)
        self.layers[layer] = keys, values

    def advance(self, going: Sequence[bool]) -> list[int]:
        """Make room for one more token of the replies that go on. Return the former row of each.

        The last rows move into the places of those that have ended, so only those are copied.
        """
        self.rows = sum(going)
        order = list(range(self.rows))
        holes = [row for row in order if not going[row]]
        movers = [row for row in range(self.rows, len(going)) if going[row]]
        for hole, mover in zip(holes, movers, strict=True):
            order[hole] = mover
        if holes:
            self.sees[holes] = self.sees[movers]
            for each in (each for pair in self.layers.values() for each in pair):
                each[holes, :, : self.length] = each[movers, :, : self.length]
        self.length += 1
        self._mask = None
        return order

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        keys, values = (each[: self.rows, :, : self.length] for each in self.layers[layer])
        keys[:, :, -1:] = key
        values[:, :, -1:] = value
        if self.is_padded and self._mask is None:
            self._mask = _additive(self.sees[: self.rows, :, :, : self.length], values.dtype)
        return _grouped(query, keys, values, self._mask, options)


def _grouped(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, options: dict[str, Any]
) -> Tensor:
    """Treat the heads that share a key as more queries, so that no key is copied for each."""
    batch, heads, tokens, width = query.shape
    folded = query.reshape(batch, key.shape[1], -1, width)
    return scaled_dot_product_attention(folded, key, value, mask, **options).reshape(batch, heads, tokens, -1)


def _additive(sees: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, -torch.inf)


def _attention(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, *more: Any, **keywords: Any
) -> tuple[Tensor, None]:
    layout: Layout | None = keywords.pop("layout", None)
    if layout is None:
        return sdpa_attention_forward(layer, query, key, value, *more, **keywords)
    options = {"scale": keywords.get("scaling"), "dropout_p": keywords.get("dropout", 0.0)}
    return layout.attend(layer, query, key, value, **options).transpose(1, 2).contiguous(), None


AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, sdpa_mask)
