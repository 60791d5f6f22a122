"""The Muon optimiser, extended to a whole network."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


def orthogonalised(matrix: Tensor, coefficients: tuple[float, float, float], steps: int) -> Tensor:
    """Bring a matrix's singular values near 1 by the Newton-Schulz iteration X <- aX + (bG + cGG)X, G =
    XX'."""
    a, b, c = coefficients
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide: Tensor = (matrix.T if is_tall else matrix) / matrix.norm().clamp(min=1e-7)
    for _ in range(steps):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide.T if is_tall else wide


class _Float32Muon(torch.optim.Muon):
    """This is torch's Muon without its bfloat16, which many processors emulate at a twentieth of the
    speed."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in (each for each in group["params"] if each.grad is not None):
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - group["momentum"])
            ahead = matrix.grad.lerp(momentum, group["momentum"])
            update = orthogonalised(ahead, group["ns_coefficients"], group["ns_steps"])
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.add_(update, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)


class Muon(torch.optim.Optimizer):
    """Gives a network's matrices to Muon, and the rest to AdamW. One learning rate suits both."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        matrices = list[nn.Parameter]()
        others = list[nn.Parameter]()
        for parameter in parameters:
            (matrices if parameter.ndim == 2 and min(parameter.shape) > 1 else others).append(parameter)
        super().__init__([{"params": matrices}, {"params": others}], {"lr": 0.0})
        kind = _Float32Muon if all(each.is_cpu for each in matrices) else torch.optim.Muon
        self.parts = [
            kind([{"params": matrices}], weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([{"params": others}], weight_decay=weight_decay, fused=True),
        ]

    def step(self, closure: Any = None) -> Any:
        for part, group in zip(self.parts, self.param_groups, strict=True):
            part.param_groups[0]["lr"] = group["lr"]
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for part, state in zip(self.parts, state_dict["parts"], strict=True):
            part.load_state_dict(state)
