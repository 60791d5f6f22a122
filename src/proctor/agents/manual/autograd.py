"""A perceptron's passes on arrays, as one node of torch's graph, for losses that torch differentiates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from proctor.agents.manual.layers import ArrayMlp


class InNumpy(torch.autograd.Function):
    """Maps [batch, inputs] to [members, batch, outputs]. Without `parameters`, the members are frozen."""

    @staticmethod
    def forward(context: Any, members: Sequence[ArrayMlp], inputs: Tensor, *parameters: Tensor) -> Tensor:
        outputs, context.trails = zip(
            *(each.traced(inputs.detach().numpy()) for each in members), strict=True
        )
        context.members = members
        context.shapes = [each.shape for each in parameters]
        return torch.from_numpy(np.array(outputs))

    @staticmethod
    def backward(context: Any, above: Tensor) -> Any:
        gradients = np.ascontiguousarray(above.numpy())
        found = [np.empty(shape, np.float32) for shape in context.shapes]
        below = np.zeros_like(context.trails[0].inputs[0]) if context.needs_input_grad[1] else None
        for index, (member, trail) in enumerate(zip(context.members, context.trails, strict=True)):
            into = [
                (weight[index], bias[index]) for weight, bias in zip(found[::2], found[1::2], strict=True)
            ]
            sums = member.backward(gradients[index], trail, into)
            if below is not None:
                below += sums.dot(member.weights[0])
        return None, None if below is None else torch.from_numpy(below), *map(torch.from_numpy, found)
