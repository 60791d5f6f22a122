"""The network that a task gets when it brings none."""

from itertools import pairwise
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from proctor.core.errors import InputError
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.observations import Batch, entries


def mlp(*sizes: int) -> nn.Sequential:
    """Return linear layers of these sizes, each followed by a SiLU."""
    return nn.Sequential(*(layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.SiLU())))


def head(inputs: int, outputs: int) -> nn.Linear:
    """Return a last layer that starts near zero, so that an untrained policy is close to uniform."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.zeros_(layer.bias)
    return layer


class DefaultNetwork(nn.Module):
    """An MLP over the observation. Sets are pooled, so their size and order do not matter.

    With a Choice, each candidate is scored from its own embedding and the whole observation's. With no
    `layout`, the network gives features in place of an action's outputs.
    """

    def __init__(
        self, observation_space: spaces.Space[Any], layout: ActionLayout | None, width: int = 64
    ) -> None:
        super().__init__()
        parts = entries(observation_space)
        self.names = list(parts)
        self.among = layout.choice.among if layout and layout.choice else None
        self.encoders = nn.ModuleList(mlp(_width(key, part), width) for key, part in parts.items())
        pooled = sum(2 if isinstance(part, spaces.Sequence) else 1 for part in parts.values())
        self.trunk = mlp((pooled + bool(self.among)) * width, width, width)
        self.head = head(width, layout.outputs) if layout else nn.Identity()

    def forward(self, batch: Batch) -> Tensor:
        summaries = []
        members = {}
        for key, encoder in zip(self.names, self.encoders, strict=True):
            if f"{key}_mask" in batch and f"{key}_mask" not in self.names:
                real = batch[f"{key}_mask"].unsqueeze(-1)
                members[key] = encoder(batch[key].reshape(*real.shape[:2], -1).float())
                summaries.append((members[key] * real).sum(dim=1) / real.sum(dim=1).clamp(min=1))
                summaries.append(members[key].masked_fill(~real, -1.0).amax(dim=1))  # SiLU stays above -1
            else:
                summaries.append(encoder(batch[key].reshape(batch[key].shape[0], -1)))
        context = torch.cat(summaries, dim=-1)
        if self.among:
            candidates = members[self.among]
            context = torch.cat([candidates, context.unsqueeze(1).expand(-1, candidates.shape[1], -1)], -1)
        outputs: Tensor = self.head(self.trunk(context))
        return outputs


def _width(key: str, part: spaces.Space[Any]) -> int:
    element = part.feature_space if isinstance(part, spaces.Sequence) else part
    if not element.is_np_flattenable or (element is not part and not isinstance(element, spaces.Box)):
        raise InputError(f"the default network cannot read '{key}', a {part}; give the task a network()")
    return spaces.flatdim(element)
