"""The network that learns from the planted faults how likely each line is wrong, and which step is right.

The chance that a policy takes an action says which action pays best, not which line is wrong. So the
probabilities come from here, by log loss.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from proctor.apps.lp.features import HISTORY_FEATURES, KINDS, Move
from proctor.apps.lp.network import MoveScorer
from proctor.apps.lp.workbench import CHECKED, OBSERVATIONS, Observation, State, Workbench
from proctor.core.distributions import MASKED
from proctor.core.observations import collate

_NAME = HISTORY_FEATURES + KINDS.index("name")
Examples = Sequence[dict[str, Any]]


class SuspectHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scorer = MoveScorer(2)
        self.fitted = nn.Buffer(torch.tensor(False))
        self.calibration = nn.Buffer(torch.tensor([1.0, 0.0]))
        """The slope and the intercept of Platt's scaling."""

    def forward(self, observations: Sequence[Observation]) -> tuple[Tensor, Tensor, Tensor]:
        """Each [batch, moves]: the steps' log-probabilities, their lines' log-odds, and the name moves.

        A line is likelier the more of the steps' probability lies on it, so that lines compete.
        """
        batch = collate(OBSERVATIONS, observations, next(self.parameters()).device)
        choices, odds = self.scorer(batch).unbind(dim=2)
        names = batch["moves"][..., _NAME] > 0
        steps = choices.masked_fill(~batch["moves_mask"], MASKED).log_softmax(dim=1)
        shares = torch.zeros_like(steps).scatter_add(1, batch["lines"], steps.exp()).gather(1, batch["lines"])
        return steps, odds + torch.log(shares + 1e-4) / 2, names

    def loss(self, examples: Examples) -> Tensor:
        self.fitted.fill_(True)
        steps, odds, names = self([example["observation"] for example in examples])
        faulty, merit = (_padded(examples, key, steps) for key in ("faulty", "merit"))
        best = merit.amax(dim=1, keepdim=True)

        def surprise(wanted: Tensor) -> Tensor:
            """At the wanted steps taken together, in the examples that have any."""
            mean: Tensor = -(steps.masked_fill(~wanted, MASKED).logsumexp(dim=1) * wanted.any(dim=1)).mean()
            return mean

        lines = functional.binary_cross_entropy_with_logits(odds[names], faulty[names], reduction="sum")
        right = surprise(merit > 0) + 0.3 * surprise((merit == best) & (merit > 0))
        return right + 0.5 * (surprise(faulty > 0) + lines / len(examples))

    def calibrate(self, examples: Examples) -> None:
        """Fit Platt's scaling to each example's three likeliest lines, which are those that people read."""
        with torch.no_grad():
            parts = [self._likeliest(examples[start : start + 256]) for start in range(0, len(examples), 256)]
        odds, faulty = (torch.cat(each) for each in zip(*parts, strict=True))
        start = odds.new_tensor([1.0, 0.0])
        fit = start.clone().requires_grad_()
        optimiser = torch.optim.LBFGS([fit], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            total = functional.binary_cross_entropy_with_logits(
                fit[0] * odds + fit[1], faulty, reduction="sum"
            )
            # The penalty keeps a handful of examples from making the head sure of everything.
            total = total + 5 * (fit - start).square().sum()
            torch.autograd.backward(total)
            return total

        optimiser.step(loss)  # type: ignore[no-untyped-call]
        self.calibration.copy_(fit.detach())

    @torch.no_grad()
    def rank(self, bench: Workbench) -> list[tuple[int, float | None]]:
        """Each line behind the first conflict with its probability, the likeliest first."""
        moves, observation = evidence_in(bench, CHECKED)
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
    def steps(self, bench: Workbench, state: State) -> dict[Move, float]:
        """The log-probability that each step on offer is right."""
        moves, observation = evidence_in(bench, state)
        scores = self([observation])[0][0].tolist() if moves else []
        return {move: score for move, score in zip(moves, scores, strict=True) if move.step}

    def _likeliest(self, examples: Examples) -> tuple[Tensor, Tensor]:
        _, odds, names = self([example["observation"] for example in examples])
        odds, places = odds.masked_fill(~names, -torch.inf).topk(min(3, odds.shape[1]))
        return odds[odds.isfinite()], _padded(examples, "faulty", odds).gather(1, places)[odds.isfinite()]


def evidence_in(bench: Workbench, state: State) -> tuple[list[Move], Observation]:
    """The moves on rows and columns, and what is seen of them."""
    moves, observation = bench.moves(state), bench.observe(state)
    kept = [index for index, move in enumerate(moves) if move.line >= 0]
    places = np.unique(observation["lines"][kept], return_inverse=True)[1]
    return [moves[index] for index in kept], {"moves": observation["moves"][kept], "lines": places}


def _padded(examples: Examples, key: str, like: Tensor) -> Tensor:
    return pad_sequence([torch.tensor(example[key]) for example in examples], batch_first=True).to(like)
