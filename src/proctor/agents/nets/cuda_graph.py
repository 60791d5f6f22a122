"""Running an update as a CUDA graph: one launch in place of a hundred small kernels."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from proctor.agents.envs.observation_encoder import Array

Update = Callable[..., Sequence[Tensor]]
_WARM_UPS = 3
MAX_GRAPHS = 4
"""Each graph holds memory of its own, so updates of any further shape run without one."""
_MAX_SHAPES_COUNTED = 256


class CudaGraphUpdate:
    """Calls `update` with its tensors on the device. On a GPU it is recorded once a shape, and replayed.

    The update must not read a tensor's value on the host, and whatever else varies must be in tensors.
    """

    def __init__(self, update: Update, device: torch.device, *, enabled: bool) -> None:
        self.update = update
        self.device = device
        self.enabled = enabled and device.type == "cuda"
        self._calls: Counter[tuple[torch.Size, ...]] = Counter()
        self._graphs: dict[
            tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]
        ] = {}

    def __call__(self, *given: Tensor | Array) -> Sequence[Tensor]:
        tensors = [each if isinstance(each, Tensor) else torch.from_numpy(each) for each in given]
        shapes = tuple(tensor.shape for tensor in tensors)
        if not self.enabled or (shapes not in self._graphs and len(self._graphs) >= MAX_GRAPHS):
            return self.update(*(tensors if self.device.type == "cpu" else self._moved(tensors)))
        with torch.cuda.device(self.device):
            if shapes not in self._graphs:
                if len(self._calls) > _MAX_SHAPES_COUNTED:
                    self._calls.clear()
                self._calls[shapes] += 1
                if self._calls[shapes] <= _WARM_UPS:
                    return self._warm_up(tensors)
                # Recording computes nothing, so this call's update is the replay below.
                graph = torch.cuda.CUDAGraph()
                inputs = [tensor.clone() for tensor in self._moved(tensors)]
                with torch.cuda.graph(graph):
                    self._graphs[shapes] = graph, inputs, self.update(*inputs)
            graph, inputs, outputs = self._graphs[shapes]
            for place, tensor in zip(inputs, tensors, strict=True):
                place.copy_(tensor, non_blocking=True)
            graph.replay()
            return [output.clone() for output in outputs]

    def _moved(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [tensor.to(self.device) for tensor in tensors]

    def _warm_up(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Make a real update on a side stream, as recording requires."""
        side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            outputs = self.update(*self._moved(tensors))
        torch.cuda.current_stream().wait_stream(side)
        return outputs
