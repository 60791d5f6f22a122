"""The head that says how likely each row and column is to be the fault.

It learns from planted faults, by log loss, apart from the policy: the chance that a policy takes an
action says which action pays best, not which line is wrong.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from proctor.apps.lp.env import Problem
from proctor.apps.lp.network import MoveScorer
from proctor.apps.lp.workbench import CHECKED, OBSERVATIONS, Observation, Workbench
from proctor.core.distributions import MASKED
from proctor.core.observations import collate


class SuspectHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scorer = MoveScorer()
        self.fitted = nn.Buffer(torch.tensor(False))

    def forward(self, observations: Sequence[Observation]) -> Tensor:
        """Log-probabilities, [batch, lines]. A line's is the sum over its possible corrections."""
        batch = collate(OBSERVATIONS, observations, next(self.parameters()).device)
        logits = self.scorer(batch).squeeze(-1).masked_fill(~batch["moves_mask"], MASKED)
        chances = logits.new_zeros(len(logits), int(batch["lines"].max()) + 1)
        return torch.log(chances.scatter_add(1, batch["lines"], logits.softmax(dim=1)) + 1e-12)

    def examples(self, problem: Problem, rng: np.random.Generator) -> list[dict[str, Any]]:
        lines, observation = _evidence(problem.bench)
        if problem.fault.line not in lines:
            return []
        return [{"observation": observation, "fault": lines.index(problem.fault.line)}]

    def loss(self, examples: Sequence[dict[str, Any]]) -> Tensor:
        self.fitted.fill_(True)
        log_chances = self([example["observation"] for example in examples])
        faults = torch.tensor([example["fault"] for example in examples], device=log_chances.device)
        return functional.nll_loss(log_chances, faults)

    @torch.no_grad()
    def rank(self, bench: Workbench) -> list[tuple[int, float]]:
        """Each line behind the first conflict with its probability, the likeliest first."""
        lines, observation = _evidence(bench)
        chances = self([observation])[0].exp().tolist()
        return sorted(zip(lines, chances, strict=True), key=lambda pair: -pair[1])


def _evidence(bench: Workbench) -> tuple[list[int], Observation]:
    """The moves on rows and columns once slack has been checked, and the lines that they are on."""
    moves, observation = bench.moves(CHECKED), bench.observe(CHECKED)
    kept = [index for index, move in enumerate(moves) if move.line >= 0 and move.kind != "drop"]
    lines, places = np.unique([moves[index].line for index in kept], return_inverse=True)
    return lines.tolist(), {"moves": observation["moves"][kept], "lines": places}
