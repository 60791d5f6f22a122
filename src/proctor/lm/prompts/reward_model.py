"""A sequence classifier with one output, as a reward function."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

_AT_ONCE = 16


class RewardModel:
    """The model is given, or is a name on the hub or a folder, from which it is loaded on first use."""

    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        self.given = model
        self.given_tokenizer = tokenizer
        self.recorded_as = model if isinstance(model, str) else model.config.name_or_path or "reward_model"
        self.__name__ = self.recorded_as.rstrip("/").rpartition("/")[2]

    def __call__(self, prompts: Sequence[Any], completions: Sequence[Any]) -> list[float]:
        import torch

        model, tokenizer = self._loaded
        texts = [self._text(*pair) for pair in zip(prompts, completions, strict=True)]
        scores = []
        for start in range(0, len(texts), _AT_ONCE):
            inputs = tokenizer(
                texts[start : start + _AT_ONCE],
                return_tensors="pt",
                padding=True,
                padding_side="right",
                truncation=True,
                add_special_tokens=False,
            )
            with torch.no_grad():
                scores += model(**inputs.to(model.device)).logits[:, 0].float().tolist()
        return scores

    def _text(self, prompt: Any, completion: Any) -> str:
        if isinstance(prompt, str) and isinstance(completion, str):
            return prompt + completion
        tokenizer = self._loaded[1]
        chat = (
            [{"role": "user", "content": prompt}, *completion]
            if isinstance(prompt, str)
            else [*prompt, *completion]
        )
        if not tokenizer.chat_template:
            return "\n".join(message.get("content") or "" for message in chat)
        return str(tokenizer.apply_chat_template(chat, tokenize=False))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        from proctor.core.nets.device import choose_device, seeded
        from proctor.lm.model.loading import loading

        model = self.given
        name = self.recorded_as
        with loading(name), seeded("reward model"):
            tokenizer: Any = self.given_tokenizer or AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            if isinstance(model, str):
                model = AutoModelForSequenceClassification.from_pretrained(
                    name, num_labels=1, use_safetensors=True, trust_remote_code=False
                ).to(choose_device("auto"))
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        # The model scores the last token that is not padding.
        model.config.pad_token_id = tokenizer.pad_token_id
        return model.eval(), tokenizer
