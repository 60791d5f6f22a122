"""A model and its tokenizer from the hub or a folder, with an adapter if one is wanted."""

from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from proctor.core.errors import InputError
from proctor.core.text import LanguageModel


def load_model(settings: LanguageModel) -> tuple[Any, Any]:
    """Load a model and its tokenizer. Only safetensors weights are read, and no code of the model's own is
    run.
    """
    dtype = getattr(torch, settings.dtype) if settings.lora else torch.float32
    source: dict[str, Any] = {"revision": settings.revision, "trust_remote_code": False}
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        tokenizer = AutoTokenizer.from_pretrained(settings.name, **source)
        model: Any = AutoModelForCausalLM.from_pretrained(
            settings.name, dtype=dtype, use_safetensors=True, **source
        )
        if settings.gradient_checkpointing:
            # Transformers renamed it during version 5.
            getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
        if lora := settings.lora:
            config = LoraConfig(
                task_type="CAUSAL_LM", r=lora.rank, lora_alpha=lora.alpha, target_modules=lora.targets
            )
            model = get_peft_model(model, config, revision=settings.revision)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot load the model '{settings.name}': {str(error).splitlines()[0]:.300}"
        ) from None
    finally:
        if had_bars:
            logging.enable_progress_bar()  # type: ignore[no-untyped-call]
    return model.eval(), tokenizer
