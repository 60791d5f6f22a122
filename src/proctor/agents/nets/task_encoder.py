"""Reading rows with a task's own kind of network, so that an agent and GRPO train the same policy."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.envs.action_codec import ActionCodec
from proctor.agents.envs.observation_encoder import ObservationEncoder
from proctor.agents.nets.encoders import built_network
from proctor.core.errors import InputError
from proctor.core.nets.distributions import MASKED
from proctor.core.nets.networks import DefaultNetwork
from proctor.core.nets.observations import Batch, entries
from proctor.core.rollouts.step_info import MASK
from proctor.core.task import Task


class TaskEncoder(nn.Module):
    """Maps rows to the policy network's outputs, if `logits` is set, and then to features for a critic.

    No weight depends on the number of candidates. The parts of an action that go with a `Choice` are the mean
    of each candidate's own, weighted by its probability.
    """

    def __init__(
        self,
        encoding: ObservationEncoder,
        actions: ActionCodec,
        network: Any,
        task: Task[Any] | None,
        *,
        logits: bool,
    ) -> None:
        super().__init__()
        self.encoding = encoding
        self.choice = actions.layout.choice
        self.logits = actions.outputs if logits else 0
        given = None if network is None else built_network(network, encoding.space)
        if logits:
            own = task.network() if task and given is None else given
            self.policy_network = DefaultNetwork(encoding.space, actions.layout) if own is None else own.cpu()
        self.summary = DefaultNetwork(encoding.space, None) if logits or given is None else given
        with torch.no_grad():
            self.size = self.logits + self.summary(self._batch(torch.zeros(2, encoding.size))).shape[1]

    def forward(self, rows: Tensor) -> Tensor:
        batch = self._batch(rows)
        features: Tensor = self.summary(batch)
        if not self.logits:
            return features
        outputs = self.policy_network(batch)
        if self.choice and outputs.ndim == 3:
            scores = outputs[..., 0]
            chances = scores.detach().masked_fill(~batch[f"{self.choice.among}_mask"], MASKED).softmax(dim=1)
            others = (chances.unsqueeze(2) * outputs[..., 1:]).sum(dim=1)
            outputs = torch.cat(
                [functional.pad(scores, (0, self.encoding.choices - scores.shape[1])), others], dim=1
            )
        if outputs.shape[1:] != (self.logits,):
            raise InputError(
                f"the network returned shape {tuple(outputs.shape)}, which does not fit the action"
            )
        return torch.cat([outputs, features], dim=1)

    def _batch(self, rows: Tensor) -> Batch:
        """Turn rows back into what `collate` makes of observations."""
        encoding = self.encoding
        batch = {}
        for key, space in entries(encoding.space).items():
            parts = [
                part
                for part in encoding.parts
                if not isinstance(encoding.space, spaces.Dict) or part.path[0] == key
            ]
            if key == MASK and spaces.flatdim(space) != encoding.given_mask_size:
                # This mask is for candidates too, so the row holds it at another length.
                allowed = rows[:, encoding.mask][:, : encoding.choices]
                spare = spaces.flatdim(space) - encoding.mask_size
                batch[key] = torch.cat(
                    [functional.pad(allowed, (0, spare)), rows[:, encoding.given_mask]], dim=1
                )
            elif isinstance(space, spaces.Sequence):
                members, present = parts[0].members(rows)
                is_exporting = torch.compiler.is_exporting()
                longest = present.shape[1] if is_exporting else max(1, int(present.sum(dim=1).max()))
                is_index = space.feature_space.dtype == np.int64
                batch[key] = members[:, :longest].long() if is_index else members[:, :longest]
                batch[f"{key}_mask"] = present[:, :longest] > 0
            else:
                columns = (
                    encoding.given_mask
                    if key == MASK
                    else slice(parts[0].columns.start, parts[-1].columns.stop)
                )
                shape = space.shape if isinstance(space, spaces.Box) else (-1,)
                batch[key] = rows[:, columns].reshape(rows.shape[0], *shape)
        return batch
