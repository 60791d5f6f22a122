"""This module defines the network that scores moves, whatever their number or order."""

import torch
from torch import Tensor, nn

from proctor.apps.lp.candidates.features import FEATURES
from proctor.extend import Batch, head, mlp

WIDTH = 64


class MoveScorer(nn.Module):
    """The network scores a move from its features, the other moves on its line, and all the moves.

    [batch, moves, features] -> [batch, moves, outputs]. Padding is dropped first and costs nothing.
    """

    def __init__(self, outputs: int = 1, dropout: float = 0.0, features: int = FEATURES) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.embed = mlp(features, WIDTH, WIDTH)
        self.of_move = nn.Linear(WIDTH, WIDTH)
        self.of_line = mlp(WIDTH, WIDTH)
        self.line_to_move = nn.Linear(WIDTH, WIDTH, bias=False)
        self.all_to_move = nn.Linear(WIDTH, WIDTH, bias=False)
        self.score = nn.Sequential(nn.SiLU(), head(WIDTH, outputs))

    def forward(self, batch: Batch) -> Tensor:
        real = batch["moves_mask"]
        states = real.nonzero()[:, 0]
        line_keys, lines = torch.unique(states * real.shape[1] + batch["lines"][real], return_inverse=True)
        moves = self.embed(self.dropout(batch["moves"][real]))
        by_line = self.of_line(_largest(moves, lines, len(line_keys)))
        by_state = _largest(by_line, line_keys // real.shape[1], len(real))
        mixed = self.of_move(moves) + self.line_to_move(by_line)[lines] + self.all_to_move(by_state)[states]
        scores = self.score(mixed)
        padded: Tensor = scores.new_zeros((*real.shape, scores.shape[1])).index_put((real,), scores)
        return padded


def _largest(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """Return each feature's maximum within each group. Unlike a mean, it does not fade in a large model."""
    index = groups.unsqueeze(1).expand_as(rows)
    return rows.new_zeros(count, rows.shape[1]).scatter_reduce(0, index, rows, "amax", include_self=False)
