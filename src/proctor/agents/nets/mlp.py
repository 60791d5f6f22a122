"""The multilayer perceptron that every agent is made of."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.autograd import InNumpy
from proctor.agents.manual.layers import ACTIVATIONS, ArrayMlp, Layers
from proctor.agents.nets.flat_adam import FlatAdam
from proctor.agents.settings import Precision

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "elu": functional.elu,
    "gelu": functional.gelu,
    "leakyrelu": functional.leaky_relu,
    "silu": functional.silu,
}


def _keep_freed_memory() -> None:
    """Once glibc has freed a large block, it stops handing smaller ones back to the system.

    Otherwise every update faults its temporaries in afresh, which costs SAC a fifth of its time.
    """
    np.empty(2**24, np.uint8)


class Mlp(nn.Module):
    """Maps [batch, inputs] to [batch, outputs] or, with several `members`, to [members, batch, outputs].

    Given a `gain`, weights start orthogonal and the last layer's have that scale. Otherwise they start as
    torch's own do. With `headless` the last layer is activated like the rest. On a CPU the layers run in
    NumPy, on views of the same weights.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        *,
        members: int | None = None,
        gain: float | None = None,
        layer_norm: bool = False,
        headless: bool = False,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.members = members
        self.layer_norm = layer_norm
        self.hidden = len(sizes) - (1 if headless else 2)
        for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
            weight = torch.empty(members or 1, outputs, inputs).uniform_(-(inputs**-0.5), inputs**-0.5)
            bias = torch.empty(members or 1, 1, outputs).uniform_(-(inputs**-0.5), inputs**-0.5)
            if gain is not None:
                bias.zero_()
                for matrix in weight:
                    nn.init.orthogonal_(matrix, math.sqrt(2) if depth < self.hidden else gain)
            self.register_parameter(f"weight{depth}", nn.Parameter(weight))
            self.register_parameter(f"bias{depth}", nn.Parameter(bias))
        self._flat = list(self.parameters())
        _keep_freed_memory()
        self.uses_numpy = bool(self._flat) and not headless and activation in ACTIVATIONS
        self._views: tuple[int, list[ArrayMlp]] = (0, [])

    def forward(self, values: Tensor, *, frozen: bool = False) -> Tensor:
        """Compute the outputs. `frozen` says that only the input's gradient will be asked for."""
        if not (self.uses_numpy and values.is_cpu) or torch.compiler.is_exporting():
            return self.in_torch(values)
        # The views are renewed when the parameters move.
        if (place := self._flat[0].data_ptr()) != self._views[0]:
            self._views = place, self.on_arrays()
        members = self._views[1]
        if not (self.members or torch.is_grad_enabled()):
            return torch.from_numpy(members[0](values.numpy()))
        outputs: Tensor = InNumpy.apply(members, values, *(() if frozen else self._flat))  # type: ignore[no-untyped-call]
        return outputs if self.members else outputs.squeeze(0)

    __call__ = forward

    def in_torch(self, values: Tensor) -> Tensor:
        """Compute the outputs with one product a layer, however many members there are."""
        values = values.expand(self.members or 1, -1, -1)
        parameters = list(self.parameters())
        for depth, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
            values = torch.baddbmm(bias, values, weight.mT)
            if depth < self.hidden:
                values = functional.layer_norm(values, values.shape[-1:]) if self.layer_norm else values
                values = _ACTIVATIONS[self.activation](values)
        return values if self.members else values.squeeze(0)

    def on_arrays(
        self, optimiser: FlatAdam | None = None, precision: Precision = "float32"
    ) -> list[ArrayMlp]:
        """Return each member on views of its weights, and of the gradients that this optimiser applies."""
        weights = _by_member([each.detach().numpy() for each in self._flat])
        gradients = _by_member([optimiser.gradient_of(each) for each in self._flat]) if optimiser else None
        return [
            ArrayMlp(
                layers,
                self.activation,
                layer_norm=self.layer_norm,
                gradients=gradients[member] if gradients else (),
                precision=precision,
            )
            for member, layers in enumerate(weights)
        ]


def _by_member(arrays: Sequence[Array]) -> list[Layers]:
    return [list(zip(each[::2], each[1::2], strict=True)) for each in zip(*arrays, strict=True)]
