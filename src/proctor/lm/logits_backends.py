"""Two ways to get a model's next-token logits: over a tree of shared prefixes, or in a padded batch."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import DynamicCache, GenerationConfig, LogitsProcessorList

from proctor.lm.prefix_tree import Tokens, Tree, packs

Choose = Callable[[Sequence[int], Tensor], list[int | None]]
"""Given which prompts are live and their logits, the next token of each, or None where the reply is over."""
_PACK = 2048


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
        # Transformers renamed it during version 5.
        self._cache_name = (
            "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        )

    def logits(
        self, sequences: Sequence[Tokens], counts: Sequence[int]
    ) -> Iterator[tuple[Tensor, dict[int, list[int]]]]:
        for pack in packs(sequences, _PACK):
            tree = Tree()
            rows = dict[int, int]()
            places = {
                index: [
                    rows.setdefault(node, len(rows)) for node in tree.add(sequences[index])[-counts[index] :]
                ]
                for index in pack
            }
            yield self._read(tree, list(rows), use_cache=False), places

    def decode(self, prompts: Sequence[Tokens], most: int, choose: Choose) -> None:
        # A reply's token attends once, and a prompt's all at the same time, so replies count for less.
        for pack in packs(prompts, _PACK, most // 4 + 1):
            tree = Tree()
            cache = DynamicCache()
            tips = {index: tree.add(prompts[index])[-1] for index in pack}
            while tips:
                rows = {node: row for row, node in enumerate(dict.fromkeys(tips.values()))}
                logits = self._read(tree, list(rows), use_cache=True, **{self._cache_name: cache})
                chosen = choose(list(tips), logits[[rows[node] for node in tips.values()]])
                going = [
                    (index, token) for index, token in zip(tips, chosen, strict=True) if token is not None
                ]
                tips = {index: tree.add([token], tips[index])[0] for index, token in going}

    def _read(self, tree: Tree, wanted: list[int], **options: Any) -> Tensor:
        inputs = tree.unread(wanted, self.model.dtype, self.model.device)
        logits: Tensor = self.model(**inputs, **options).logits[0]
        return logits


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


@torch.no_grad()
def supports_prefix_tree(model: Any) -> bool:
    """Say whether two branches of a tree get the logits that they get alone, in training and from a cache."""
    sequences = [(5, 6, 7, 8), (5, 6, 9, 8), (4, 5)]
    decoded = dict[int, Tensor]()

    def choose(live: Sequence[int], logits: Tensor) -> list[int | None]:
        first = not decoded
        decoded.update(zip(live, logits, strict=True))
        return [sequences[index][-1] if first else None for index in live]

    plain = torch.cat([logits for logits, _ in PaddedBackend(model).logits(sequences, [1, 1, 1])]).float()
    try:
        ((logits, places),) = PrefixTreeBackend(model).logits(sequences, [1, 1, 1])
        PrefixTreeBackend(model).decode([each[:-1] for each in sequences], 2, choose)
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
