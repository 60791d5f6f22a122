"""Quicker linear layers: LoRA in two products, and weights packed in half precision for sampling."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn

Forward = Callable[[Tensor], Tensor]
_WORTH_PACKING = 100_000


class _FusedLora(lora.Linear):
    """Adds the adapter's product straight to the base layer's, without two more passes over the output."""

    @property
    def adapter(self) -> str | None:
        """The name of the one adapter that is in use, if there is just one."""
        names = [] if self.merged or self.disable_adapters else self.active_adapters
        return names[0] if len(names) == 1 and names[0] in self.lora_A else None

    def forward(self, x: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        if arguments or keywords or (name := self.adapter) is None:
            return super().forward(x, *arguments, **keywords)
        down: Any = self.lora_A[name].weight
        up: Any = self.lora_B[name].weight
        rows = x.flatten(end_dim=-2)
        base: Tensor = self.base_layer(rows)
        low = nn.functional.linear(self.lora_dropout[name](rows.to(down.dtype)), down)
        base.addmm_(low.to(base.dtype), up.T.to(base.dtype), alpha=self.scaling[name])
        return base.view(*x.shape[:-1], -1)

    def sampling_forward(self, base: Forward) -> Forward:
        """Return a forward pass that looks nothing up, which counts when it is made for each token."""
        if (name := self.adapter) is None:
            return self.forward
        down: Any = self.lora_A[name].weight
        up: Any = self.lora_B[name].weight
        down = down.T
        up = (up.T * self.scaling[name]).contiguous()

        def forward(x: Tensor) -> Tensor:
            rows = x.flatten(end_dim=-2)
            return base(rows).addmm_(rows.mm(down), up).view(*x.shape[:-1], -1)

        return forward


def fuse_adapters(model: nn.Module) -> None:
    """Speed up the plain LoRA layers. Variants such as DoRA keep peft's own forward pass."""
    for layer in model.modules():
        if type(layer) is lora.Linear and not layer.lora_variant and not any(layer.lora_bias.values()):
            layer.__class__ = _FusedLora


class PackedWeights:
    """Keeps float16 copies of a CPU model's large matrices, laid out for products with a few rows.

    Decoding reads every weight for each token, so it is bound by memory, and half the bytes take half the
    time. The arithmetic stays in float32.
    """

    def __init__(self, model: nn.Module) -> None:
        self.layers = [
            each
            for name, each in model.named_modules()
            if type(each) is nn.Linear and each.weight.numel() >= _WORTH_PACKING and "lora_" not in name
        ]
        self.adapted = [each for each in model.modules() if isinstance(each, _FusedLora)]
        self._frozen: dict[nn.Module, Forward] = {}

    @property
    def is_useful(self) -> bool:
        weights = [layer.weight for layer in self.layers]
        are_plain = all(
            type(each) is nn.Parameter and each.is_cpu and each.dtype == torch.float32 for each in weights
        )
        return bool(weights) and are_plain and "fbgemm" in torch.backends.quantized.supported_engines

    @contextmanager
    def in_use(self, *, trained_too: bool) -> Iterator[None]:
        """Trained weights must be packed anew each time, which only long replies repay."""
        packed: dict[nn.Module, Forward] = {}
        for layer in self.layers if self.is_useful and not torch.is_autocast_enabled("cpu") else ():
            if not any(each.requires_grad for each in layer.parameters()):
                packed[layer] = self._frozen[layer] = self._frozen.get(layer) or _packed(layer)
            elif trained_too:
                packed[layer] = _packed(layer)
        for adapted in self.adapted:
            if base := packed.get(adapted.get_base_layer()):
                packed[adapted] = adapted.sampling_forward(base)
        for each, forward in packed.items():
            vars(each)["forward"] = forward
        try:
            yield
        finally:
            for each in packed:
                del vars(each)["forward"]


def _packed(layer: nn.Linear) -> Forward:
    weights = torch.ops.quantized.linear_prepack_fp16(layer.weight.detach(), layer.bias)
    product = torch.ops.quantized.linear_dynamic_fp16
    return lambda x: product(x, weights)
