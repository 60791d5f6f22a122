"""The surrogate is a network that gives each variable's probability of directly causing each other."""

import numpy as np
import torch
from torch import Tensor, nn

from proctor.apps.causal.data.dataset import Array, Dataset
from proctor.apps.causal.discovery.pair_statistics import FEATURES, OPENING_FEATURES, PairStatistics

LONGEST_TABLE = 3000
_IMPOSSIBLE = -30.0
_WORTH_TRYING = -0.4
"""These are the logit of an impossible edge, and that above which the next round regresses on an edge."""
_MOST_PARENTS = 40


class Surrogate(nn.Module):
    """The network keeps a state for each ordered pair of columns, and revises it in rounds.

    Each round regresses every column on the parents that the last round guessed, and reads the result. So it
    searches as a score-based method does, in a few steps that were learned. No weight belongs to a column.
    """

    def __init__(self, width: int = 32, rounds: int = 6) -> None:
        super().__init__()
        self.opening = nn.Linear(2 * OPENING_FEATURES + 2, width)
        self.rounds = nn.ModuleList(_Round(width) for _ in range(rounds))

    def forward(self, values: Tensor, was_set: Tensor, target: Tensor, known: Tensor | None = None) -> Tensor:
        """Return each round's logits. [tables, rows, variables] -> [rounds, tables, effects, causes].

        `known` is 1 or 0 for an edge that the user is sure of, and otherwise NaN.
        """
        with torch.no_grad():
            statistics = PairStatistics(values, was_set)
            opening = statistics.opening()
        marked = nn.functional.one_hot(target, statistics.size)[:, :, None, None].expand_as(opening[..., :1])
        state = self.opening(_with_reverse(torch.cat([opening, marked], dim=3)))
        logits = torch.full_like(opening[..., 0], _IMPOSSIBLE)
        guesses = []
        for round_ in self.rounds:
            with torch.no_grad():
                floor = logits.topk(min(_MOST_PARENTS, statistics.size), dim=2).values[..., -1:]
                features = statistics.given((logits > _WORTH_TRYING) & (logits >= floor))
            state, logits = round_(state, features, logits.sigmoid())
            logits = logits.masked_fill(statistics.eye, _IMPOSSIBLE)
            if known is not None:
                logits = torch.where(known.isnan(), logits, _IMPOSSIBLE * (1 - 2 * known))
            guesses.append(logits)
        return torch.stack(guesses)

    def edges(self, dataset: Dataset, known: Array | None = None) -> Array:
        """Return the probability of each edge, [causes, effects]. `known` has the same shape.

        A table longer than any in training is read in parts, which share its experiments if those are few.
        """
        count = -(-len(dataset.values) // LONGEST_TABLE)
        rows = np.arange(len(dataset.values))
        shared = dataset.is_experiment & (dataset.is_experiment.sum() < LONGEST_TABLE // 4)
        parts = [self._edges(dataset.rows(shared | (rows % count == part)), known) for part in range(count)]
        return np.asarray(np.mean(parts, axis=0))

    @torch.inference_mode()
    def _edges(self, dataset: Dataset, known: Array | None) -> Array:
        device = self.opening.weight.device
        arrays = [dataset.values, dataset.was_set, np.array(dataset.target)]
        arrays += [] if known is None else [known.T.astype(np.float32)]
        logits = self(*(torch.tensor(array[None], device=device) for array in arrays))
        return np.array(logits[-1, 0].double().sigmoid().T.cpu().numpy())


class _Round(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = nn.Linear(FEATURES, 2 * width)
        self.norm = nn.LayerNorm(width)
        self.send = nn.Linear(width, width)
        self.pool = nn.Linear(4 * width, 4 * width)
        self.mix = nn.Linear(2 * width, 2 * width)
        self.write = nn.Linear(2 * width, width)
        self.guess = nn.Linear(width, 1)
        nn.init.constant_(self.guess.bias, -2.0)

    def forward(self, state: Tensor, features: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """Pools are maxima, or sums along likely edges, so that unrelated columns change little."""
        gate, reading = self.read(features).chunk(2, dim=3)
        state = state + nn.functional.silu(gate) * reading
        own = self.norm(state)
        by_effect, by_cause = self.send(own).chunk(2, dim=3)
        # A pair hears from the pairs in which one of its two is replaced by a parent or a child of it.
        heard = [_along(edges, by_effect), _along(edges, by_cause.transpose(1, 2)).transpose(1, 2)]
        weighted = edges.unsqueeze(3) * own
        pools = [own.amax(2), own.amax(1), weighted.sum(2) / 2, weighted.sum(1) / 2]
        as_effect, as_cause = self.pool(torch.cat(pools, dim=2)).chunk(2, dim=2)
        hidden = self.mix(torch.cat([own, *heard], dim=3))
        forward, reverse = (hidden + as_effect.unsqueeze(2) + as_cause.unsqueeze(1)).chunk(2, dim=3)
        crossed = torch.cat([forward + reverse.transpose(1, 2), reverse], dim=3)
        state = state + self.write(nn.functional.silu(crossed))
        return state, self.guess(state).squeeze(3)


def _with_reverse(pairs: Tensor) -> Tensor:
    return torch.cat([pairs, pairs.transpose(1, 2)], dim=3)


def _along(edges: Tensor, messages: Tensor) -> Tensor:
    """Half the channels are summed over the first variable's parents, and half over its children."""
    down, up = messages.chunk(2, dim=3)
    sums = [(links @ part.flatten(2)).view(part.shape) for links, part in ((edges, down), (edges.mT, up))]
    return torch.cat(sums, dim=3) / 2
