"""The weights under an adapter: whether they can be found again by their name, and saving them if not."""

from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from proctor.lm.model.loading import without_progress_bars


def differs_from_its_source(model: Any) -> bool:
    """Say whether a model object was made or changed in memory, as by fine-tuning or a merged adapter."""
    try:
        with without_progress_bars():
            source = AutoModelForCausalLM.from_pretrained(
                model.config.name_or_path, use_safetensors=True, trust_remote_code=False
            ).state_dict()
    except (OSError, ValueError):
        return True
    own = _base_weights(model)
    return own.keys() != source.keys() or not all(
        torch.equal(own[name].cpu(), source[name].to(own[name].dtype)) for name in own
    )


def save_base(model: Any, folder: Path) -> None:
    with without_progress_bars():
        _base(model).save_pretrained(folder, state_dict=_base_weights(model))


def _base(model: Any) -> Any:
    return model.get_base_model() if isinstance(model, PeftModel) else model


def _base_weights(model: Any) -> dict[str, Any]:
    return {
        name.replace(".base_layer", "").replace(".original_module", ""): weights
        for name, weights in _base(model).state_dict().items()
        if "lora_" not in name and "modules_to_save" not in name
    }
