"""The Muon optimiser, extended to a whole network."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn


class Muon(torch.optim.Optimizer):
    """Gives a network's matrices to torch's Muon, and the rest to AdamW. One learning rate suits both."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        matrices = list[nn.Parameter]()
        others = list[nn.Parameter]()
        for parameter in parameters:
            (matrices if parameter.ndim == 2 and min(parameter.shape) > 1 else others).append(parameter)
        super().__init__([{"params": matrices}, {"params": others}], {"lr": 0.0})
        self.parts = [
            torch.optim.Muon(
                [{"params": matrices}], weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"
            ),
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
