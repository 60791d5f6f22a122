"""Exporting the network policy that cloning or GRPO trained on a task."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.export.onnx_file import write_onnx
from proctor.agents.export.signature import Signature, finite, flattened, members_of
from proctor.core.episode import EpisodeState
from proctor.core.nets.distributions import MASKED, Categorical
from proctor.core.nets.observations import Batch, entries
from proctor.core.policy import NetworkPolicy
from proctor.core.rollouts.step_info import MASK


def export_policy(policy: NetworkPolicy, signature: Signature, path: Path, *, overwrite: bool) -> None:
    def original(observations: Sequence[Any], masks: Sequence[Any], memory: Array) -> list[Any]:
        return [turn.action for turn in policy.act_in(list(map(EpisodeState, observations, masks)), None)]

    own = copy.deepcopy(policy).cpu()
    greedy = partial(_greedy, own, signature)
    write_onnx(
        path, own, greedy, original, signature, lambda count: np.zeros((count, 0)), overwrite=overwrite
    )


def _greedy(policy: NetworkPolicy, signature: Signature, inputs: Mapping[str, Tensor]) -> Sequence[Tensor]:
    batch = _collated(signature, inputs)
    outputs = policy.network(batch)
    choice = policy.layout.choice
    allowed, masks = signature.split_mask(inputs, batch[f"{choice.among}_mask"] if choice else None)
    tokens = []
    if allowed is not None:
        chosen = outputs[..., 0].masked_fill(~allowed, MASKED).argmax(dim=1, keepdim=True)
        outputs = outputs.gather(1, chosen.unsqueeze(2).expand(-1, 1, outputs.shape[2]))[:, 0, 1:]
        tokens.append(chosen.float())
    output = masked = 0
    for part in policy.layout.parts:
        own = outputs[:, output : output + part.size]
        output += part.size
        if isinstance(part, Categorical) and signature.mask_size:
            own = own.masked_fill(~masks[:, masked : masked + part.size], MASKED)
            masked += part.size
        tokens.append(part.sample(own, None))
    return (torch.cat(tokens, dim=1),)


def _collated(signature: Signature, inputs: Mapping[str, Tensor]) -> Batch:
    """Return what `collate` makes of the observations that these inputs stand for."""
    is_dict = isinstance(signature.observation_space, spaces.Dict)
    batch = {}
    for key, space in entries(signature.observation_space).items():
        own = {name: part for name, part in signature.parts.items() if not is_dict or part.path[0] == key}
        first = inputs[next(iter(own), MASK)]
        if isinstance(space, spaces.Sequence):
            members, batch[f"{key}_mask"] = members_of(first)
            batch[key] = members.long() if space.feature_space.dtype == np.int64 else members
        elif key == MASK or isinstance(space, spaces.Box):
            batch[key] = finite(first)
        else:
            batch[key] = torch.cat([flattened(part.space, inputs[name]) for name, part in own.items()], dim=1)
    return batch
