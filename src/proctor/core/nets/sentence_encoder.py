"""This module runs the sentence encoder, a small BERT, on torch alone.

Importing `transformers` takes several times as long as all the rest of making a plan.
"""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from proctor.core.errors import InputError
from proctor.core.lazy import require

_LONGEST = 256
_TOKENS_AT_ONCE = 1024


class SentenceEncoder:
    """This encoder turns texts into unit vectors. `extra` is the one to name if a package is missing.

    `source` is a model's name on the Hugging Face Hub, or a folder that holds its files. By default it is the
    variable PROCTOR_ENCODER, or else MiniLM.
    """

    default_model = "sentence-transformers/all-MiniLM-L6-v2"

    def __init__(self, source: str | None = None, *, extra: str = "planning") -> None:
        require(extra, "the text encoder", "tokenizers", "huggingface_hub")
        source = source or os.environ.get("PROCTOR_ENCODER", self.default_model)
        from tokenizers import Tokenizer

        try:
            self._config = json.loads(_file(source, "config.json").read_bytes())
            self._weights = load_file(_file(source, "model.safetensors"))
            self._tokenizer = Tokenizer.from_str(_file(source, "tokenizer.json").read_text("utf-8"))
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(f"cannot load the text encoder {source}: {str(error).splitlines()[0]}") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_LONGEST)

    def sentences(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return the mean of each text's last hidden states, as a unit vector."""
        means = {at: states[-1].mean(dim=0) for at, states in self._states(self._encodings(texts))}
        return functional.normalize(torch.stack([means[at] for at in range(len(texts))])).numpy()

    def words(
        self, texts: Sequence[str], spans: Sequence[Sequence[tuple[int, int]]]
    ) -> list[NDArray[np.float32]]:
        """Return a unit vector for each span of each text, from the middle layer and the last."""
        pieces = [
            (at, piece)
            for at, whole in enumerate(self._encodings(texts))
            for piece in (whole, *whole.overflowing)
        ]
        sums = [torch.zeros(len(own), self._config["hidden_size"]) for own in spans]
        for place, states in self._states([piece for _, piece in pieces]):
            at, piece = pieces[place]
            starts = np.array([start for start, _ in piece.offsets[1:-1]])
            owners = np.searchsorted([start for start, _ in spans[at]], starts, side="right").clip(1) - 1
            both = functional.normalize(states[:, 1:-1], dim=-1).sum(dim=0)
            sums[at].index_add_(0, torch.from_numpy(owners), both)
        return [functional.normalize(each).numpy() for each in sums]

    def _encodings(self, texts: Sequence[str]) -> list[Any]:
        return [self._tokenizer.encode(text.encode(errors="replace").decode()) for text in texts]

    def _states(self, encodings: Sequence[Any]) -> Iterator[tuple[int, Tensor]]:
        """Yield each text's place, and its states at the middle and the last layer. [2, tokens, width]."""
        order = sorted(range(len(encodings)), key=lambda at: -len(encodings[at]))
        while order:
            longest = len(encodings[order[0]])
            batch = [at for at in order[: _TOKENS_AT_ONCE // longest] if 3 * len(encodings[at]) > 2 * longest]
            del order[: len(batch)]
            ids = torch.tensor([encodings[at].ids + [0] * (longest - len(encodings[at])) for at in batch])
            lengths = torch.tensor([len(encodings[at]) for at in batch])
            states = self._forward(ids, torch.arange(longest) < lengths[:, None])
            yield from ((at, states[:, row, : len(encodings[at])]) for row, at in enumerate(batch))

    @torch.no_grad()
    def _forward(self, ids: Tensor, real: Tensor) -> Tensor:
        weights = self._weights

        def linear(name: str, given: Tensor) -> Tensor:
            return functional.linear(given, weights[f"{name}.weight"], weights[f"{name}.bias"])

        def normalised(name: str, given: Tensor) -> Tensor:
            scale = weights[f"{name}.LayerNorm.weight"]
            shift = weights[f"{name}.LayerNorm.bias"]
            return functional.layer_norm(given, scale.shape, scale, shift, self._config["layer_norm_eps"])

        state = weights["embeddings.word_embeddings.weight"][ids]
        state += weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        state = normalised("embeddings", state + weights["embeddings.token_type_embeddings.weight"][0])
        heads = (self._config["num_attention_heads"], -1)
        states = []
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            query, key, value = (
                linear(f"{layer}.attention.self.{part}", state).view(*ids.shape, *heads).transpose(1, 2)
                for part in ("query", "key", "value")
            )
            attended = functional.scaled_dot_product_attention(query, key, value, real[:, None, None])
            attended = linear(f"{layer}.attention.output.dense", attended.transpose(1, 2).flatten(2))
            state = normalised(f"{layer}.attention.output", state + attended)
            widened = functional.gelu(linear(f"{layer}.intermediate.dense", state))
            state = normalised(f"{layer}.output", state + linear(f"{layer}.output.dense", widened))
            states.append(state)
        return torch.stack([states[len(states) // 2 - 1], state])


def _file(source: str, name: str) -> Path:
    """Return one of a model's files. The Hub is asked only for a file that is not in its cache yet."""
    if Path(source).exists():
        return Path(source, name)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(source, name)
    return Path(cached if isinstance(cached, str) else hf_hub_download(source, name))
