"""Two ways to get a model's next-token logits: over a tree of shared prefixes, or in a padded batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from proctor.lm.model import attention
from proctor.lm.model.attention import KeyValueCache, Layout, TreeLayout
from proctor.lm.model.prefix_tree import PrefixTree, Tokens

Choose = Callable[[Sequence[int], Tensor], list[int | None]]
"""Given which prompts are live and their logits, the next token of each, or None where the reply is over."""
_CPU_CACHE_BYTES = 3 * 2**30
_SHARE_OF_FREE = 0.5


class LogitsBackend(Protocol):
    def logits(
        self, sequences: Sequence[Tokens], counts: Sequence[int]
    ) -> Iterator[tuple[Tensor, dict[int, list[int]]]]:
        """Yield blocks of logits, [rows, vocabulary], each with the rows that follow its sequences' last
        tokens.
        """

    def decode(self, prompts: Sequence[Tokens], most: int, choose: Choose) -> None:
        """Continue each prompt until `choose` ends it, which it does within `most` tokens."""


class PrefixTreeBackend:
    def __init__(self, model: Any) -> None:
        self.model = model
        self._bytes_per_token = 1

    def logits(
        self, sequences: Sequence[Tokens], counts: Sequence[int]
    ) -> Iterator[tuple[Tensor, dict[int, list[int]]]]:
        tree = PrefixTree(sequences)
        rows = dict[int, int]()
        places = {
            index: [rows.setdefault(node, len(rows)) for node in path[-counts[index] :]]
            for index, path in enumerate(tree.paths)
        }
        yield self._read_tree(tree, list(rows)), places

    def decode(self, prompts: Sequence[Tokens], most: int, choose: Choose) -> None:
        """Decode as many replies at once as the device has room to cache."""
        order = sorted(range(len(prompts)), key=prompts.__getitem__)
        size = max(1, self._free_bytes() // (self._bytes_per_token * (max(map(len, prompts)) + most)))
        for start in range(0, len(order), size):
            self._decode(prompts, order[start : start + size], most, choose)

    def _decode(self, prompts: Sequence[Tokens], live: list[int], most: int, choose: Choose) -> None:
        tree = PrefixTree([prompts[index] for index in live])
        cache = KeyValueCache(tree.paths, most, self.model.device)
        rows = dict[int, int]()
        tips = [rows.setdefault(path[-1], len(rows)) for path in tree.paths]
        logits = self._read_tree(tree, list(rows), cache)[tips]
        self._bytes_per_token = max(1, cache.bytes_per_token)
        for step in range(most):
            chosen = choose(live, logits)
            if not (order := cache.advance([token is not None for token in chosen])):
                return
            live = [live[row] for row in order]
            positions = [[len(prompts[index]) + step] for index in live]
            logits = self._read([[chosen[row]] for row in order], positions, cache)[:, 0]

    def _read_tree(self, tree: PrefixTree, wanted: list[int], cache: KeyValueCache | None = None) -> Tensor:
        layout = TreeLayout(tree, self.model.device, cache)
        kept = torch.tensor(wanted, device=self.model.device)
        return self._read([tree.tokens], [tree.depths], layout, logits_to_keep=kept).squeeze(0)

    def _read(self, tokens: list[Any], positions: list[Any], layout: Layout, **options: Any) -> Tensor:
        device = self.model.device
        logits: Tensor = self.model(
            input_ids=torch.tensor(tokens, device=device),
            position_ids=torch.tensor(positions, device=device),
            # Given a mask of four dimensions, the model builds none of its own.
            attention_mask=torch.zeros(1, 1, 1, 1, device=device),
            use_cache=False,
            layout=layout,
            **options,
        ).logits
        return logits

    def _free_bytes(self) -> int:
        device = self.model.device
        if device.type != "cuda":
            return _CPU_CACHE_BYTES
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(_SHARE_OF_FREE * (torch.cuda.mem_get_info(device)[0] + unused))


class PaddedBackend:
    """Computes logits in padded batches, for a model that cannot read a prefix tree, such as a recurrent
    one."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def logits(
        self, sequences: Sequence[Tokens], counts: Sequence[int]
    ) -> Iterator[tuple[Tensor, dict[int, list[int]]]]:
        # Padding on the right needs no mask: nothing real comes after it.
        width = max(map(len, sequences))
        padded = torch.tensor(
            [[*each, *[0] * (width - len(each))] for each in sequences], device=self.model.device
        )
        logits = self.model(input_ids=padded, use_cache=False).logits
        for index, (sequence, count) in enumerate(zip(sequences, counts, strict=True)):
            yield logits[index, len(sequence) - count : len(sequence)], {index: list(range(count))}

    def decode(self, prompts: Sequence[Tokens], most: int, choose: Choose) -> None:
        for length in set(map(len, prompts)):
            self._generate(
                {index: each for index, each in enumerate(prompts) if len(each) == length}, most, choose
            )

    def _generate(self, prompts: dict[int, Tokens], most: int, choose: Choose) -> None:
        """Decode by transformers' `generate`, which keeps the model's own cache and is told which token to
        take.
        """
        live = dict(enumerate(prompts))

        def dictate(ids: Tensor, logits: Tensor) -> Tensor:
            forced = torch.zeros_like(logits)
            chosen = choose(list(live.values()), logits[list(live)]) if live else []
            for row, token in zip(list(live), chosen, strict=True):
                if token is None:
                    del live[row]
                else:
                    forced[row, token] = 1.0
            return forced

        def over(ids: Tensor, logits: Any, **more: Any) -> Tensor:
            return torch.full((len(ids),), not live, device=ids.device)

        ids = torch.tensor(list(prompts.values()), device=self.model.device)
        # The model's own sampling settings would change the logits, and its end token stop a row early.
        own = self.model.generation_config
        self.model.generation_config = GenerationConfig(max_new_tokens=most)  # type: ignore[no-untyped-call]
        try:
            self.model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                logits_processor=LogitsProcessorList([dictate]),
                stopping_criteria=[over],
            )
        finally:
            self.model.generation_config = own


def prefix_tree_backend(model: Any) -> PrefixTreeBackend | None:
    """Give the model our attention and return its backend, or leave it as it is if that changes its
    logits."""
    own = model.config._attn_implementation
    model.config._attn_implementation = attention.NAME if own == "sdpa" else own
    backend = PrefixTreeBackend(model)
    if model.config._attn_implementation == attention.NAME and _matches_plain_passes(backend):
        return backend
    model.config._attn_implementation = own
    return None


@torch.no_grad()
def _matches_plain_passes(backend: PrefixTreeBackend) -> bool:
    """Say whether two branches of a tree get the logits that they get alone, in training and from a cache."""
    sequences = [(5, 6, 7, 8), (5, 6, 9, 8), (4, 5)]
    decoded = dict[int, Tensor]()

    def choose(live: Sequence[int], logits: Tensor) -> list[int | None]:
        first = not decoded
        decoded.update(zip(live, logits, strict=True))
        return [sequences[index][-1] if first else None for index in live]

    model = backend.model
    try:
        plain = torch.cat([logits for logits, _ in PaddedBackend(model).logits(sequences, [1, 1, 1])]).float()
        ((logits, places),) = backend.logits(sequences, [1, 1, 1])
        backend.decode([each[:-1] for each in sequences], 2, choose)
    except (
        AttributeError,
        IndexError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
        AssertionError,
    ) as error:
        # Each architecture that cannot take these inputs fails in a way of its own.
        if isinstance(error, torch.OutOfMemoryError):
            raise
        return False
    found = [
        logits[[places[index][0] for index in range(3)]],
        torch.stack([decoded[index] for index in range(3)]),
    ]
    tolerance = 0.1 if model.dtype == torch.bfloat16 else 1e-3
    return all((each - plain).norm() <= tolerance * (plain - plain.mean(dim=0)).norm() for each in found)
