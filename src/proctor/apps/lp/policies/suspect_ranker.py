"""This module learns from planted faults how likely each line is to be wrong, and which step is right.

A policy's action probabilities say which action pays best, and not which line is wrong. So the probabilities
that users see come from this network, which is trained by log loss.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from proctor.apps.lp.candidates.features import HISTORY_FEATURES, KINDS, Move
from proctor.apps.lp.env.repair_state import CHECKED, OBSERVATIONS, Observation, RepairSession, State
from proctor.apps.lp.policies.baselines import ranked
from proctor.apps.lp.policies.network import MoveScorer
from proctor.extend import MASKED, collate

_NAME = HISTORY_FEATURES + KINDS.index("name")
_MEMBERS = 4
_LAST_PLACE = 20
Examples = Sequence[dict[str, Any]]


class SuspectRanker(nn.Module):
    """The ranker is an ensemble, whose networks err in different ways on unfamiliar models."""

    def __init__(self) -> None:
        super().__init__()
        self.scorers = nn.ModuleList(MoveScorer(2, dropout=0.1) for _ in range(_MEMBERS))
        self.fitted = nn.Buffer(torch.tensor(False))
        self.calibration = nn.Buffer(torch.tensor([1.0, 0.0]))
        """These are the slope and the intercept of Platt scaling."""
        self.eval()

    def forward(self, observations: Sequence[Observation]) -> tuple[Tensor, Tensor, Tensor]:
        """Return each step's log-probability, its line's log-odds, and a mask of the `name` moves.

        Each is [batch, moves]. The heuristic's ranking is added as a prior, which training does not see.
        """
        steps, odds, names = self._member_logits(observations)
        places = pad_sequence([torch.tensor(seen["places"]) for seen in observations], batch_first=True)
        rank_prior = places.to(odds).log1p()
        return (steps.mean(dim=0) - rank_prior / 2).log_softmax(dim=1), odds.mean(dim=0) - rank_prior, names

    def loss(self, examples: Examples) -> Tensor:
        """Return the mean loss of the ensemble's networks."""
        self.fitted.fill_(True)
        steps, odds, names = self._member_logits([example["observation"] for example in examples])
        faulty, merit = (_padded(examples, key, steps) for key in ("faulty", "merit"))

        def nll(wanted: Tensor) -> Tensor:
            """Return the negative log-likelihood of the wanted steps together, where there are any."""
            mean: Tensor = -(steps.masked_fill(~wanted, MASKED).logsumexp(dim=2) * wanted.any(dim=1)).mean()
            return mean

        truth = faulty[names].expand(_MEMBERS, -1)
        lines = functional.binary_cross_entropy_with_logits(odds[:, names], truth, reduction="sum")
        best = (merit == merit.amax(dim=1, keepdim=True)) & (merit > 0)
        right = nll(merit > 0) + 0.3 * nll(best)
        return right + 0.5 * (nll(faulty > 0) + lines / (_MEMBERS * len(examples)))

    def calibrate(self, examples: Examples) -> None:
        """Fit Platt's scaling to each example's three likeliest lines, which are those that people read."""
        with torch.no_grad():
            parts = [self._top_three(examples[start : start + 256]) for start in range(0, len(examples), 256)]
        odds, faulty = (torch.cat(each) for each in zip(*parts, strict=True))
        start = odds.new_tensor([1.0, 0.0])
        fit = start.clone().requires_grad_()
        optimiser = torch.optim.LBFGS([fit], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            total = functional.binary_cross_entropy_with_logits(
                fit[0] * odds + fit[1], faulty, reduction="sum"
            )
            # The penalty keeps a handful of examples from making the ranker sure of everything.
            total = total + 5 * (fit - start).square().sum()
            torch.autograd.backward(total)
            return total

        optimiser.step(loss)  # type: ignore[no-untyped-call]
        self.calibration.copy_(fit.detach())

    @torch.no_grad()
    def rank(self, session: RepairSession) -> list[tuple[int, float | None]]:
        """Return each line involved in the first IIS with its probability of a fault, highest first."""
        moves, observation = evidence_in(session, CHECKED)
        if not moves:
            return []
        chances = torch.sigmoid(
            self.calibration[0] * self([observation])[1][0] + self.calibration[1]
        ).tolist()
        lines = [
            (move.line, chance) for move, chance in zip(moves, chances, strict=True) if move.kind == "name"
        ]
        return [*sorted(lines, key=lambda pair: -pair[1])]

    @torch.no_grad()
    def steps(self, session: RepairSession, state: State) -> dict[Move, float]:
        """Return the log-probability that each available step is right."""
        moves, observation = evidence_in(session, state)
        scores = self([observation])[0][0].tolist() if moves else []
        return {move: score for move, score in zip(moves, scores, strict=True) if move.step}

    def _member_logits(self, observations: Sequence[Observation]) -> tuple[Tensor, Tensor, Tensor]:
        """Return what `forward` does, but with the first two as [networks, batch, moves] and no prior.

        A line's odds rise with its share of the steps' probability, so that lines compete.
        """
        batch = collate(OBSERVATIONS, observations, next(self.parameters()).device)
        choices, odds = torch.stack([scorer(batch) for scorer in self.scorers]).unbind(dim=3)
        steps = choices.masked_fill(~batch["moves_mask"], MASKED).log_softmax(dim=2)
        lines = batch["lines"].expand_as(steps)
        shares = torch.zeros_like(steps).scatter_add(2, lines, steps.exp()).gather(2, lines)
        return steps, odds + torch.log(shares + 1e-4) / 2, batch["moves"][..., _NAME] > 0

    def _top_three(self, examples: Examples) -> tuple[Tensor, Tensor]:
        _, odds, names = self([example["observation"] for example in examples])
        odds, places = odds.masked_fill(~names, -torch.inf).topk(min(3, odds.shape[1]))
        return odds[odds.isfinite()], _padded(examples, "faulty", odds).gather(1, places)[odds.isfinite()]


def evidence_in(session: RepairSession, state: State) -> tuple[list[Move], Observation]:
    """Return the moves on rows and columns, and their features with each line's rank by the heuristic."""
    moves = session.moves(state)
    observation = session.observe(state)
    kept = [index for index, move in enumerate(moves) if move.line >= 0]
    places = {line: place for place, line in enumerate(ranked(session, state)[:_LAST_PLACE])}
    return [moves[index] for index in kept], {
        "moves": observation["moves"][kept],
        "lines": np.unique(observation["lines"][kept], return_inverse=True)[1],
        "places": np.array([places.get(moves[index].line, _LAST_PLACE) for index in kept], np.int64),
    }


def _padded(examples: Examples, key: str, like: Tensor) -> Tensor:
    return pad_sequence([torch.tensor(example[key]) for example in examples], batch_first=True).to(like)
