"""Turning requests into token ids, and replies back into text and messages."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from proctor.core.errors import InputError
from proctor.core.text import LanguageModel, Messages, Reply, Request
from proctor.lm.chat.tool_calls import call_record, in_plain_messages, read_calls
from proctor.lm.model.prefix_tree import Tokens

_TEMPLATE_DATE = date(2025, 1, 1)
"""Templates that print today's date get this one, so that a prompt is the same on every day."""
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_SAMPLE_CHAT = [{"role": "user", "content": "Hello"}]
_SAMPLE_CALL = {**call_record("look_up", {"word": "sample"}), "id": "123456789"}
_SAMPLE_TOOL = {
    "type": "function",
    "function": {
        "name": "look_up",
        "description": "Look a word up.",
        "parameters": {
            "type": "object",
            "properties": {"word": {"type": "string", "description": "A word."}},
        },
    },
}


class ChatTokenizer:
    def __init__(self, tokenizer: Any, model: Any, settings: LanguageModel) -> None:
        self.tokenizer = tokenizer
        self.settings = settings
        ends = model.generation_config.eos_token_id
        self.stops = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
        self.context = getattr(model.config.get_text_config(), "max_position_embeddings", None)

    def prompt(self, request: Request) -> Tokens:
        text, is_templated = self._prompt_text(request)
        # A template writes its own special tokens.
        tokens = tuple(self.tokenizer(text, add_special_tokens=not is_templated, verbose=False)["input_ids"])
        if not tokens:
            raise InputError("a prompt is empty")
        if self.context and len(tokens) >= self.context and not request.get("continues"):
            raise InputError(
                f"a prompt of {len(tokens):,} tokens and a reply do not fit in the model's {self.context:,}. "
                f"It ends: {text[-80:]!r}"
            )
        return tokens[-self.context + 1 :] if self.context else tokens

    def room(self, request: Request, prompt: Tokens) -> int:
        """Return the most tokens for the reply. Tool calls and their results so far count against it."""
        room = self.settings.max_new_tokens
        if count := request.get("continues"):
            opening = request.copy()
            opening["messages"] = request["messages"][:-count]
            room -= len(prompt) - len(self.prompt(opening))
        return max(1, min(room, self.context - len(prompt) if self.context else room))

    def demonstrated(self, request: Request, reply: str | Mapping[str, Any]) -> Tokens:
        """Return the tokens of an expert's text or message, ended as the template ends an assistant's
        turn."""
        chat = self._chat(request)
        text = reply if isinstance(reply, str) else self._spelled(request, reply)
        tokens = self.tokenizer(text, add_special_tokens=False)["input_ids"]
        if chat and chat[-1]["role"] != "assistant":
            after = self._render([*chat, {"role": "assistant", "content": "\0"}], ()).rpartition("\0")[2]
            closing = self.tokenizer(after, add_special_tokens=False)["input_ids"]
            if ends := [token for token in closing if token in self.stops]:
                return (*tokens, ends[0])
        return (*tokens, self.tokenizer.eos_token_id)

    def reply(self, request: Request, prompt: Tokens, tokens: list[int]) -> Reply:
        """Decode all that the model wrote, but for padding and the end token."""
        spoken = tokens[:-1] if tokens[-1] in self.stops else tokens
        reply = Reply(self.tokenizer.decode([each for each in spoken if each != self.tokenizer.pad_token_id]))
        reply.tokens = tokens
        if (tools := request.get("tools")) and getattr(self.tokenizer, "response_template", None):
            try:
                reply.message = self.tokenizer.parse_response(tokens, prefix=list(prompt), tools=list(tools))
            except (ValueError, TypeError):
                reply.message = None
        elif tools:
            reply.message = read_calls(str(reply), self._call_opening)
        return reply

    def is_over(self, tokens: Sequence[int]) -> bool:
        """Say whether a reply has reached an end token or a stop string."""
        if tokens[-1] in self.stops:
            return True
        strings = self.settings.stop or ()
        tail = strings and self.tokenizer.decode(tokens[-max(len(each.encode()) for each in strings) - 1 :])
        return any(each in tail for each in strings)

    def _prompt_text(self, request: Request) -> tuple[str, bool]:
        given = request["messages"]
        tools = request.get("tools", ())
        if chat := self._chat(request):
            begun = chat[-1]["role"] == "assistant" and not chat[-1].get("tool_calls")
            return self._render(
                chat, tools, add_generation_prompt=not begun, continue_final_message=begun
            ), True
        if isinstance(given, str):
            return given, False
        lines = (f"{message['role']}: {message['content']}\n" for message in in_plain_messages(given, tools))
        return "".join(lines) + "assistant:", False

    def _chat(self, request: Request) -> Messages | None:
        """Return the request's messages, if they are to go through the template."""
        given = request["messages"]
        if not self.tokenizer.chat_template:
            return None
        if isinstance(given, str):
            return [{"role": "user", "content": given}] if self.settings.chat else None
        return given

    def _render(self, chat: Messages, tools: Sequence[Mapping[str, Any]], **options: bool) -> str:
        has_calls = any(message["role"] == "tool" or message.get("tool_calls") for message in chat)
        if (tools or has_calls) and not self._template_has_tools:
            return self._apply(in_plain_messages(chat, tools), (), **options)
        return self._apply(
            [{**each, "content": each.get("content") or ""} for each in chat], tools, **options
        )

    def _apply(self, chat: Messages, tools: Sequence[Mapping[str, Any]], **options: bool) -> str:
        template = self.tokenizer.get_chat_template(tools=list(tools) or None)
        template = _TODAY.sub(lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), template)
        variables = {"chat_template": template, **(self.settings.template_options or {})}
        try:
            text = self.tokenizer.apply_chat_template(
                list(chat), tools=list(tools) or None, tokenize=False, **options, **variables
            )
        except (TemplateError, TypeError) as error:
            raise InputError(f"the model's chat template refuses a conversation: {error}") from None
        return str(text)

    def _spelled(self, request: Request, message: Mapping[str, Any]) -> str:
        """Return the text that the model would write for this message, without its end."""
        if not (chat := self._chat(request)):
            return str(in_plain_messages([dict(message)], ())[0]["content"])
        prompt = self._prompt_text(request)[0]
        whole = self._render([*chat, dict(message)], request.get("tools", ()))
        if not whole.startswith(prompt):
            raise InputError(
                "the chat template writes a past tool call unlike a new one; give the call as text"
            )
        ends = "|".join(re.escape(self.tokenizer.decode([token])) for token in self.stops)
        return re.split(ends, whole[len(prompt) :])[0]

    @cached_property
    def _template_has_tools(self) -> bool:
        return bool(self.tokenizer.chat_template) and "look_up" in self._apply(_SAMPLE_CHAT, [_SAMPLE_TOOL])

    @cached_property
    def _call_opening(self) -> str:
        """Find what comes before a call's JSON, by having the template write one."""
        message = {"role": "assistant", "content": "", "tool_calls": [_SAMPLE_CALL]}
        text = self._spelled({"messages": _SAMPLE_CHAT, "tools": [_SAMPLE_TOOL]}, message)
        before = re.split(r"\[?\s*\{", text)[0].split()
        opening = before[-1] if before else ""
        if read_calls(text, opening).get("tool_calls") != [call_record("look_up", {"word": "sample"})]:
            raise InputError(
                "this model's tool calls are not JSON, so its tokenizer needs a response_template"
            )
        return opening
