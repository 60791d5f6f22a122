"""Choosing how to multiply wide matrices, by what the processor has."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.settings import Precision

Product = Callable[..., Array]
"""Multiplies two matrices, into a third if that is given."""
WIDE = 128
"""From this many rows, inputs and outputs on, a product is worth handing to torch."""


@cache
def has_bfloat16() -> bool:
    """Say whether the processor multiplies bfloat16 itself. Without that it is slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def wide_product(precision: Precision) -> Product:
    """Return the quickest product of this precision. NumPy's is the best there is on one float32 thread."""
    if precision == "bfloat16" or (precision == "auto" and has_bfloat16()):
        return _in_bfloat16
    return np.dot if torch.get_num_threads() == 1 else _on_torch_threads


def _in_bfloat16(left: Array, right: Array, out: Array | None = None) -> Array:
    """Round the factors to bfloat16, which torch multiplies through oneDNN with float32 sums."""
    product = torch.from_numpy(left).bfloat16() @ torch.from_numpy(right).bfloat16()
    return (product.float() if out is None else torch.from_numpy(out).copy_(product)).numpy()


def _on_torch_threads(left: Array, right: Array, out: Array | None = None) -> Array:
    into = None if out is None else torch.from_numpy(out)
    return torch.mm(torch.from_numpy(left), torch.from_numpy(right), out=into).numpy()
