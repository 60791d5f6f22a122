"""Exporting an agent, with its normalisers, masks and memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from proctor.agents.actor import Actor
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.export.onnx_file import write_onnx
from proctor.agents.export.signature import MEMORY, Signature, flattened, input_name, members_of
from proctor.core.errors import InputError

_FURTHEST = 1e6
"""With a mean this many deviations from zero, float32 has about ten values to a deviation."""


class Standardise(NamedTuple):
    """A normaliser of Box observations that stands outside the agent, and is to be exported with it."""

    mean: Array
    gain: Array
    limit: float

    def __call__(self, values: Tensor) -> Tensor:
        mean, gain = (torch.tensor(each.tolist()) for each in (self.mean, self.gain))
        return ((values - mean) * gain).clamp(-self.limit, self.limit)


def export_agent(
    agent: Actor[Any],
    path: Path,
    *,
    overwrite: bool,
    max_candidates: int,
    normalisers: Mapping[str, Standardise] | None = None,
) -> None:
    """`normalisers` are by the names of the inputs that they are for."""
    scalers = normalisers or {}
    agent._observations.check_resolution()
    for name in (name for name, each in scalers.items() if (abs(each.mean) * each.gain).max() > _FURTHEST):
        raise InputError(
            f"'{name}' varies too little for its size to be given as float32; subtract its offset"
        )
    source = agent._source
    capacities = {key: max(room, max_candidates) for key, room in source.capacities.items()}
    copy = agent._copy(replace(source, capacities=capacities), "cpu")
    signature = Signature(
        source.observation_space, source.action_space, source.mask_size, source.masks_candidates
    )

    def greedy(inputs: Mapping[str, Tensor]) -> Sequence[Tensor]:
        return _greedy(
            copy, signature, {**inputs, **{name: own(inputs[name]) for name, own in scalers.items()}}
        )

    def standardised(observation: Any, name: str = "observation") -> Any:
        if isinstance(observation, dict):
            return {key: standardised(each, input_name((key,))) for key, each in observation.items()}
        own = scalers.get(name)
        return own(torch.tensor(observation, dtype=torch.float32)).numpy() if own else observation

    def original(observations: Sequence[Any], masks: Sequence[Any], memory: Array) -> Sequence[Any]:
        return agent._actions_for(list(map(standardised, observations)), masks, memory, deterministic=True)

    write_onnx(path, copy.networks, greedy, original, signature, agent._blank_memory, overwrite=overwrite)


def _greedy(agent: Actor[Any], signature: Signature, inputs: Mapping[str, Tensor]) -> Sequence[Tensor]:
    """Lay the inputs out as the rows that the agent reads, and act on them."""
    encoding = agent._observations
    choice = agent._actions.layout.choice
    columns = []
    choosable = None
    for part in encoding.parts:
        values = inputs[input_name(part.path)]
        if not part.capacity:
            columns.append(flattened(part.space, values))
            continue
        members, present = members_of(values)
        columns += [_filled(members, part.capacity).flatten(1), _filled(present, part.capacity)]
        choosable = present if choice and part.name == choice.among else choosable
    allowed, rest = signature.split_mask(inputs, choosable)
    columns += [] if allowed is None else [_filled(allowed, encoding.choices)]
    columns += [rest.float()] if signature.mask_size else []
    rows = torch.cat(columns, dim=1)
    tokens, memory = agent._greedy(rows, inputs.get(MEMORY, rows))
    return (tokens, memory) if MEMORY in inputs else (tokens,)


def _filled(values: Tensor, capacity: int) -> Tensor:
    """Pad the second axis with zeros. With more than `capacity` there, the graph fails and drops nothing."""
    zeros = torch.zeros(values.shape[0], capacity, *values.shape[2:])
    places = torch.arange(values.shape[1])
    return zeros.index_copy(1, places, values.float())
