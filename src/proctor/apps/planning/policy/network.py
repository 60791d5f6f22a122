"""This module defines the policy's network: a part that reads descriptions, and a memory of known tools."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from proctor.apps.planning.language import embeddings
from proctor.apps.planning.policy.plan_builder import (
    ACTIONS,
    BUCKETS,
    NEW_GROUP,
    OBSERVATIONS,
    OLD_GROUP,
    STOP,
)
from proctor.apps.planning.policy.tool_features import WIDTH
from proctor.extend import Batch, NetworkPolicy, find_weights, head, load_network, mlp, read_weights

SHIPPED = Path(__file__).parent.with_name("weights") / "general.safetensors"
_HIDDEN = 64
_MEMORY = 128
_NEVER = -30.0
_SPECIAL = (0, STOP, NEW_GROUP, OLD_GROUP)


class Scorer(nn.Module):
    """A scorer rates each move from its own features and from the maximum over the other moves."""

    def __init__(self) -> None:
        super().__init__()
        self.own = mlp(WIDTH, _HIDDEN)
        self.others = nn.Linear(_HIDDEN, _HIDDEN)
        self.mix = nn.Linear(_HIDDEN, _HIDDEN)
        self.head = head(_HIDDEN, 1)

    def forward(self, features: Tensor, real: Tensor) -> Tensor:
        # No one sign of a match holds on every catalogue.
        own = self.own(functional.dropout(features, 0.1, self.training))
        others = self.others(own.masked_fill(~real.unsqueeze(-1), -1.0).max(dim=1, keepdim=True).values)
        scores: Tensor = self.head(functional.silu(self.mix(own) + others)).squeeze(-1)
        return scores


class Memory(nn.Module):
    """The memory learns which tools a team's requests tend to need. At first it adds nothing to the scores.

    `known` holds the sorted ids of its tools. Any other tool gets row 0, which stays at zero.
    """

    known: Tensor

    def __init__(self, ids: Iterable[int]) -> None:
        super().__init__()
        self.register_buffer("known", torch.tensor(sorted({*_SPECIAL, *ids})))
        self.words = nn.EmbeddingBag(BUCKETS, _MEMORY, mode="sum")
        self.chosen, self.last = (nn.Embedding(len(self.known), _MEMORY, padding_idx=0) for _ in range(2))
        self.meaning = nn.Linear(2 * embeddings.WIDTH + 2, _MEMORY)
        self.trunk = nn.Sequential(nn.SiLU(), nn.Dropout(0.3), mlp(_MEMORY, _MEMORY), nn.Dropout(0.1))
        self.out = nn.Linear(_MEMORY, len(self.known))
        for table in (self.words, self.chosen, self.last, self.out):
            nn.init.zeros_(table.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, batch: Batch) -> Tensor:
        moves = self._rows(batch["moves"])
        chosen = self._rows(batch["chosen"])
        count = batch["chosen_mask"].sum(1)
        said = functional.dropout(batch["words_mask"].float(), 0.3, self.training)
        said = said / batch["words_mask"].sum(dim=1, keepdim=True).clamp(min=1).sqrt()
        meaning = functional.dropout(3 * batch["meaning"], 0.2, self.training)
        context = self.words(batch["words"], per_sample_weights=said)
        context = context + self.meaning(
            torch.cat([meaning, batch["linking"], count.unsqueeze(1) / 2], dim=1)
        )
        last = chosen.gather(1, (count - 1).clamp(min=0).unsqueeze(1)).squeeze(1)
        context = context + 3 * (self.chosen(chosen).sum(dim=1) + self.last(last))
        familiar = (moves >= len(_SPECIAL)).any(dim=1) | (last > 0)
        scores: Tensor = self.out(self.trunk(context)).gather(1, moves)
        return scores * ((moves > 0) & familiar.unsqueeze(1))

    def _rows(self, ids: Tensor) -> Tensor:
        rows = torch.searchsorted(self.known, ids).clamp(max=len(self.known) - 1)
        return rows * (self.known[rows] == ids)


class PlanningNetwork(nn.Module):
    def __init__(self, tool_ids: Iterable[int] | None = None) -> None:
        super().__init__()
        self.tools = Scorer()
        self.links = Scorer()
        self.memory = None if tool_ids is None else Memory(tool_ids)

    def forward(self, batch: Batch) -> Tensor:
        features = batch["features"]
        real = batch["features_mask"]
        linking = batch["linking"][:, 0] > 0
        scores = features.new_zeros(batch["moves"].shape)
        for scorer, rows in ((self.tools, ~linking), (self.links, linking)):
            if rows.any():
                width = int(real[rows].sum(dim=1).max())
                own = features[rows, :width]
                mask = real[rows, :width]
                found = scorer(own, mask)
                # A tool beyond the shortlist starts level with the least likely on it.
                floor = found.masked_fill(~mask, torch.inf).amin(dim=1, keepdim=True)
                scores[rows] = torch.cat(
                    [found.where(mask, floor), floor.expand(-1, scores.shape[1] - width)], 1
                )
        scores = scores if self.memory is None else scores + self.memory(batch)
        empty = (batch["moves"] == STOP) & ~batch["chosen_mask"][:, :1]
        return scores.masked_fill(empty, _NEVER).unsqueeze(-1)


def load_policy(source: str | Path | None) -> NetworkPolicy:
    """Load the policy of a run or a checkpoint. None gives the general policy that ships."""
    path = find_weights(source, SHIPPED)
    known = read_weights(path).get("network.memory.known")
    ids = None if known is None else known.tolist()
    return load_network(lambda: NetworkPolicy(OBSERVATIONS, ACTIONS, PlanningNetwork(ids)), path)
