"""Tracing a policy to ONNX, and keeping the file only if onnxruntime then acts as the policy does."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.export.signature import MEMORY, Signature, action_parts, decoded
from proctor.core.errors import InputError
from proctor.core.lazy import require
from proctor.core.splits import generator
from proctor.runs.atomic import drafting

Greedy = Callable[[Mapping[str, Tensor]], Sequence[Tensor]]
"""Maps the graph's inputs to the best tokens and, if there is a memory, to the next."""
Original = Callable[[Sequence[Any], Sequence[Any], Array], Sequence[Any]]
"""Maps observations and their masks to actions, and changes the memory in place."""
_BATCHES_CHECKED = (1, 64, 64)
_TOLERANCE = 1e-3
_TIES = 0.02
"""The share of actions that may differ, since rounding can break a tie either way."""


class _Graph(nn.Module):
    def __init__(
        self, networks: nn.Module, greedy: Greedy, signature: Signature, names: Sequence[str]
    ) -> None:
        super().__init__()
        self.networks = networks
        self.greedy = greedy
        self.signature = signature
        self.names = names

    def forward(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        tokens, *memory = self.greedy(dict(zip(self.names, inputs, strict=True)))
        return (*decoded(self.signature.action_space, tokens), *memory)


def write_onnx(
    path: Path,
    networks: nn.Module,
    greedy: Greedy,
    original: Original,
    signature: Signature,
    blank_memory: Callable[[int], Array],
    *,
    overwrite: bool,
) -> None:
    require("onnx", "export", "onnx", "onnxscript", "onnxruntime")
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(f"{path}: exists already; choose another name, or pass overwrite=True for a file")
    feeds = _feeds(signature, *signature.examples(9, generator("tracing")), blank_memory(9))
    outputs = [name for name, _ in action_parts(signature.action_space)]
    with _quietly(), _symbolic_lengths(networks), torch.no_grad():
        try:
            program = torch.onnx.export(
                _Graph(networks, greedy, signature, list(feeds)).eval(),
                ([torch.from_numpy(each) for each in feeds.values()],),
                input_names=list(feeds),
                output_names=outputs + [f"next_{MEMORY}"] * (MEMORY in feeds),
                dynamic_shapes=([signature.varying_axes(name) for name in feeds],),
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise InputError(f"the network cannot be exported: {cause:.300}") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        # These hold stack traces, with the paths of this machine's files.
        node.metadata_props.clear()
    with drafting(path) as draft:
        program.save(draft, external_data=False)
        _check(draft, original, signature, blank_memory)
        draft.replace(path)


def _feeds(
    signature: Signature, observations: Sequence[Any], masks: Sequence[Any], memory: Array
) -> dict[str, Array]:
    return signature.feeds(observations, masks) | ({MEMORY: memory} if memory.size else {})


def _check(
    path: Path, original: Original, signature: Signature, blank_memory: Callable[[int], Array]
) -> None:
    """Compare the file with the original on drawn observations. Batches of one size carry the memory on."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    rng = generator("checking")
    memories = {count: blank_memory(count) for count in _BATCHES_CHECKED}
    agreed = []
    for count in _BATCHES_CHECKED:
        observations, masks = signature.examples(count, rng)
        memory = memories[count]
        try:
            found = session.run(None, _feeds(signature, observations, masks, memory))
        except Exception as error:
            raise InputError(f"the exported network does not run on other sizes: {error!s:.300}") from error
        actions = original(observations, masks, memory)
        expected = [
            np.array([part.of(each) for each in actions]) for _, part in action_parts(signature.action_space)
        ]
        close = [
            np.isclose(ours, theirs, rtol=0, atol=_tolerance(theirs)).reshape(count, -1).all(axis=1)
            for ours, theirs in zip(found, expected + [memory] * bool(memory.size), strict=True)
        ]
        agreed += np.all(close, axis=0).tolist()
    if (differing := agreed.count(False)) > _TIES * len(agreed):
        raise InputError(
            f"the exported network acts otherwise on {differing} of {len(agreed)} observations, so no file "
            "was written. Does the network draw random numbers, or keep a state of its own?"
        )


def _tolerance(values: Array) -> float:
    return _TOLERANCE * max(1.0, float(np.abs(values).max())) if values.dtype.kind == "f" else 0.0


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporter's remarks on its own workings."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


@contextmanager
def _symbolic_lengths(networks: nn.Module) -> Iterator[None]:
    """Make `len` of a tensor its first size in the networks' own modules. Python's would fix the batch
    size."""

    def length(value: Any) -> Any:
        return value.shape[0] if isinstance(value, Tensor) else len(value)

    homes = {type(each).__module__ for each in networks.modules()} & sys.modules.keys()
    scopes = [vars(sys.modules[name]) for name in homes if not name.startswith("torch.")]
    scopes = [scope for scope in scopes if "len" not in scope]
    for scope in scopes:
        scope["len"] = length
    try:
        yield
    finally:
        for scope in scopes:
            del scope["len"]
