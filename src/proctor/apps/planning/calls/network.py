"""This module defines the call policy's network: a span tagger over the encoder's words, and two scorers."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from proctor.apps.planning.calls.builder import ACTIONS, OBSERVATIONS, WIDTH
from proctor.apps.planning.language.embeddings import FOLDED
from proctor.extend import (
    Batch,
    NetworkPolicy,
    RunFolder,
    find_weights,
    head,
    load_network,
    mlp,
    read_weights,
)

SHIPPED = Path(__file__).parent.with_name("weights") / "calls.safetensors"
_HIDDEN = 96
_TAGGED = 32


def _kept(module: nn.Module, rate: float, like: Tensor) -> Tensor:
    """Draw a dropout mask. A decision's options share one, which keeps them comparable and is far quicker."""
    return functional.dropout(torch.ones_like(like), rate, module.training)


class SpanTagger(nn.Module):
    """The tagger describes each span by its words and their neighbours, as seen from a parameter's
    meaning."""

    def __init__(self) -> None:
        super().__init__()
        self.word = nn.Linear(FOLDED, _TAGGED)
        self.query = nn.Linear(FOLDED, 2 * _TAGGED)
        self.span = nn.Linear(5 * _TAGGED, _HIDDEN, bias=False)

    def forward(self, words: Tensor, query: Tensor, owners: Tensor, spans: Tensor) -> Tensor:
        """Describe the `spans`, [options, 2], each of which lies in the row of `words` that `owners`
        gives."""
        scale, shift = self.query(functional.dropout(query, 0.4, self.training)).unsqueeze(1).chunk(2, dim=-1)
        tagged = torch.tanh(self.word(words * _kept(self, 0.3, words[:, :1])) * (1 + scale) + shift)
        tagged = functional.pad(tagged, (0, 0, 1, 1))
        first, last = (spans + (owners * tagged.shape[1]).unsqueeze(1)).unbind(dim=1)
        before = (first - 1).clamp(min=0)
        sums = tagged.cumsum(dim=1).flatten(0, 1)
        means = (sums.index_select(0, last) - sums.index_select(0, before)) / (last - first + 1).unsqueeze(1)
        ends = [tagged.flatten(0, 1).index_select(0, places) for places in (before, first, last, last + 1)]
        # Some decisions are trained without the tagger, which would otherwise learn its catalogues by heart.
        kept = _kept(self, 0.4, query[:, :1])[owners]
        described: Tensor = self.span(torch.cat([*ends, means], dim=1) * (spans[:, :1] > 0) * kept)
        return described


class VerbMatcher(nn.Module):
    """The matcher describes how the start of a segment goes with a tool's name, as "tell" does with
    "post"."""

    def __init__(self) -> None:
        super().__init__()
        self.name = nn.Linear(FOLDED, _TAGGED)
        self.opening = nn.Linear(FOLDED, _TAGGED)
        self.match = nn.Linear(_TAGGED, _HIDDEN, bias=False)

    def forward(self, names: Tensor, opening: Tensor, owners: Tensor, spans: Tensor) -> Tensor:
        named = torch.tanh(self.name(names * _kept(self, 0.3, names[:, :1])))
        opened = torch.tanh(self.opening(functional.dropout(opening, 0.3, self.training)))
        opened = opened * _kept(self, 0.4, opening[:, :1])
        matched: Tensor = self.match(named[owners, spans[:, 0] - 1] * opened[owners] * (spans[:, :1] > 0))
        return matched


class Scorer(nn.Module):
    """A scorer rates each option from its own features and from the maximum over the decision's options."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Linear(WIDTH, _HIDDEN)
        self.deeper = mlp(_HIDDEN, _HIDDEN)
        self.others = nn.Linear(_HIDDEN, _HIDDEN // 2)
        self.mix = nn.Linear(_HIDDEN, _HIDDEN // 2)
        self.head = head(_HIDDEN // 2, 1)

    def forward(self, features: Tensor, owners: Tensor, tags: Tensor) -> Tensor:
        decisions = int(owners[-1]) + 1
        features = features * _kept(self, 0.05, features.new_empty(decisions, WIDTH))[owners]
        own = functional.silu(self.own(features) + tags)
        pooled = own.new_zeros(decisions, _HIDDEN)
        own = own + self.deeper(own * _kept(self, 0.1, pooled)[owners])
        pooled = pooled.scatter_reduce(0, owners.unsqueeze(1).expand_as(own), own, "amax", include_self=False)
        mixed = self.mix(own) + self.others(pooled).index_select(0, owners)
        scores: Tensor = self.head(functional.silu(mixed)).squeeze(-1)
        return scores


class CallNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tool_scorer = Scorer()
        self.value_scorer = Scorer()
        self.tagger = SpanTagger()
        self.matcher = VerbMatcher()

    def forward(self, batch: Batch) -> Tensor:
        real = batch["options_mask"]
        is_value = batch["is_value"] > 0
        scores = batch["options"].new_zeros(real.shape)
        if (chosen := real & ~is_value).any():
            owners = chosen.nonzero()[:, 0]
            tags = self.matcher(batch["words"], batch["query"], owners, batch["spans"][chosen])
            scores[chosen] = self.tool_scorer(batch["options"][chosen], owners, tags)
        if (chosen := real & is_value).any():
            owners = chosen.nonzero()[:, 0]
            tags = self.tagger(batch["words"], batch["query"], owners, batch["spans"][chosen])
            scores[chosen] = self.value_scorer(batch["options"][chosen], owners, tags)
        return scores.unsqueeze(-1)


def load_call_policy(source: str | Path | None) -> NetworkPolicy:
    """Load the call policy of a run or a checkpoint. None gives the one that ships."""
    return load_network(
        lambda: NetworkPolicy(OBSERVATIONS, ACTIONS, CallNetwork()), find_weights(source, SHIPPED)
    )


def is_call_policy(source: str | Path) -> bool:
    """Tell whether a run or a checkpoint is of the call policy, and not of the step policy."""
    if Path(source).is_dir() and RunFolder(Path(source)).recipe().get("model"):
        return False
    return "network.tagger.word.weight" in read_weights(find_weights(source, SHIPPED))
