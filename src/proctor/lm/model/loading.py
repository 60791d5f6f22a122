"""A model and its tokenizer from the hub or a folder, with an adapter if one is wanted."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from proctor.core.errors import InputError
from proctor.core.text import LanguageModel


def computes_in_bfloat16(settings: LanguageModel, device: torch.device) -> bool:
    """Say whether to use bfloat16. With `auto`, that is wherever the device has instructions for it."""
    if settings.dtype != "auto":
        return settings.dtype == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def load_model(settings: LanguageModel, device: torch.device) -> Any:
    """Load a model that is to run on the device. Only safetensors are read, and none of its code is run."""
    is_frozen_in_bfloat16 = settings.lora and computes_in_bfloat16(settings, device)
    with loading(settings.name):
        model: Any = AutoModelForCausalLM.from_pretrained(
            settings.name,
            dtype=torch.bfloat16 if is_frozen_in_bfloat16 else torch.float32,
            revision=settings.revision,
            use_safetensors=True,
            trust_remote_code=False,
        )
        return with_adapter(model, settings)


def with_adapter(model: Any, settings: LanguageModel) -> Any:
    if (lora := settings.lora) is None:
        return model
    basics = {"r": lora.rank, "lora_alpha": lora.alpha, "target_modules": lora.targets}
    try:
        config = LoraConfig(**{"task_type": "CAUSAL_LM", **basics, **(lora.options or {})})
    except TypeError as error:
        raise InputError(f"model.lora.options: {error}") from None
    return get_peft_model(model, config, revision=settings.revision)


def load_tokenizer(settings: LanguageModel) -> Any:
    revision = None if settings.tokenizer else settings.revision
    with loading(name := settings.tokenizer or settings.name):
        return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Load without progress bars, and turn a failure into a short error."""
    try:
        with without_progress_bars():
            yield
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"cannot load the model '{name}': {str(error).splitlines()[0]:.300}") from None


@contextmanager
def without_progress_bars() -> Iterator[None]:
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        if had_bars:
            logging.enable_progress_bar()  # type: ignore[no-untyped-call]
