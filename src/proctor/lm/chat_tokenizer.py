"""Turning chats into token ids, and replies back into text."""

from typing import Any

from jinja2 import TemplateError

from proctor.core.errors import InputError
from proctor.core.text import LanguageModel, Messages, Reply
from proctor.lm.prefix_tree import Tokens


class ChatTokenizer:
    def __init__(self, tokenizer: Any, model: Any, settings: LanguageModel) -> None:
        self.tokenizer = tokenizer
        self.settings = settings
        ends = model.generation_config.eos_token_id
        self.stops = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
        self.context = getattr(model.config.get_text_config(), "max_position_embeddings", None)

    def prompt(self, observation: str | Messages) -> Tokens:
        chat = self._chat(observation)
        text = self._render(chat, add_generation_prompt=True) if chat else _transcript(observation)
        # A template writes its own special tokens.
        tokens = tuple(self.tokenizer(text, add_special_tokens=not chat, verbose=False)["input_ids"])
        if not tokens:
            raise InputError("a prompt is empty")
        if self.context and len(tokens) + self.settings.max_new_tokens > self.context:
            raise InputError(
                f"a prompt of {len(tokens):,} tokens and a reply of model.max_new_tokens "
                f"do not fit in the model's {self.context:,}. It ends: {text[-80:]!r}"
            )
        return tokens

    def demonstrated(self, observation: str | Messages, reply: str) -> Tokens:
        """Return the tokens of an expert's reply, ended as the chat template ends an assistant's turn."""
        tokens = self.tokenizer(reply, add_special_tokens=False)["input_ids"]
        if chat := self._chat(observation):
            after = self._render([*chat, {"role": "assistant", "content": "\0"}]).rpartition("\0")[2]
            closing = self.tokenizer(after, add_special_tokens=False)["input_ids"]
            if ends := [token for token in closing if token in self.stops]:
                return (*tokens, ends[0])
        return (*tokens, self.tokenizer.eos_token_id)

    def reply(self, tokens: list[int]) -> Reply:
        spoken = tokens[:-1] if tokens[-1] in self.stops else tokens
        reply = Reply(self.tokenizer.decode(spoken, skip_special_tokens=True))
        reply.tokens = tokens
        return reply

    def _chat(self, observation: str | Messages) -> Messages | None:
        """Return the observation as messages, if it is to go through the template."""
        if not self.tokenizer.chat_template:
            return None
        if isinstance(observation, str):
            return [{"role": "user", "content": observation}] if self.settings.chat else None
        return observation

    def _render(self, chat: Messages, **options: bool) -> str:
        try:
            return str(self.tokenizer.apply_chat_template(list(chat), tokenize=False, **options))
        except TemplateError as error:
            raise InputError(f"the model's chat template refuses a conversation: {error}") from None


def _transcript(observation: str | Messages) -> str:
    if isinstance(observation, str):
        return observation
    return "".join(f"{message['role']}: {message['content']}\n" for message in observation) + "assistant:"
