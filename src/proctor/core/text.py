"""Tasks as conversations, and the settings of the language model that holds them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, TypedDict

from gymnasium import spaces
from pydantic import Field, PositiveInt

from proctor.core.settings import Settings

Messages: TypeAlias = Sequence[dict[str, Any]]
"""A chat: each message has a `role` and a `content`."""
WELL_FORMED = "well_formed"
"""The reward component for an episode whose every reply could be read."""


class Request(TypedDict):
    """All that a language model is asked with. Text or messages alone are a request too."""

    messages: str | Messages
    tools: NotRequired[Sequence[Mapping[str, Any]]]
    """The JSON schemas of the tools that the reply may call."""
    continues: NotRequired[int]
    """How many of the last messages are tool calls and results that the reply goes on from."""
    choices: NotRequired[Sequence[str]]
    """The reply must be one of these texts."""
    schema: NotRequired[Mapping[str, Any]]
    """The reply must be JSON that fits this schema."""
    pattern: NotRequired[str]
    """The reply must match this regular expression."""


def as_request(observation: Any) -> Request:
    return observation if isinstance(observation, dict) else {"messages": observation}  # type: ignore[return-value]


def with_instructions(prompt: str | Messages, instructions: str | None) -> str | Messages:
    """Put a system message before a prompt, unless it has one."""
    chat = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not instructions or chat[0]["role"] == "system":
        return prompt
    return [{"role": "system", "content": instructions}, *chat]


@dataclass(frozen=True)
class TextView:
    """How a language model plays a task. Each function gets the task's own environment first."""

    describe: Callable[[Any, Any], str]
    """This maps (environment, observation) to what the model is told."""
    parse: Callable[[Any, str], Any]
    """This maps (environment, reply) to an action, or to None for a malformed reply, which ends the episode.
    """
    spell: Callable[[Any, Any], str] = lambda env, action: str(action)
    """This maps (environment, action) to the reply that means it, for the expert and the baselines."""
    instructions: str | None = None
    """The system message."""
    remember: bool = True
    """Whether earlier turns stay in the conversation."""
    forfeit: float = 0.0
    """The reward for a malformed reply. Where rewards are negative, set it below any whole episode's."""
    choices: Callable[[Any, Any], Sequence[str]] | None = None
    """This maps (environment, observation) to the legal replies. By default they spell the allowed
    actions."""
    schema: Mapping[str, Any] | None = None
    """The JSON schema of a legal reply, where they are too many to list."""


class Reply(str):
    """A model's reply as text, with the token ids that were sampled for it."""

    tokens: Sequence[int] = ()
    message: dict[str, Any] | None = None
    """Where tools were offered, this is the reply as a message, with any `tool_calls`."""


class Replies(spaces.Space[str]):
    """The action space in which any text is an action. So is a message with tool calls, from an expert."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) or (isinstance(x, Mapping) and "tool_calls" in x)


class Lora(Settings):
    rank: PositiveInt = 16
    """The rank of the adapter's matrices."""
    alpha: PositiveInt = 32
    """The adapter's output is scaled by this over the rank."""
    targets: Literal["all-linear"] | list[str] = "all-linear"
    """The layers to adapt: `all-linear`, or a list of their names."""
    options: dict[str, Any] | None = None
    """Further arguments of peft's `LoraConfig`, such as `use_rslora`."""


class LanguageModel(Settings):
    name: str
    """A causal model on the Hugging Face hub, or a folder that holds one."""
    revision: str | None = None
    """A branch or a commit on the hub."""
    lora: Lora | None = Lora()
    """The LoRA adapter to train. With `false`, all the weights are trained."""
    tokenizer: str | None = None
    """The tokenizer's name or folder, if it is not the model's."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """The type of the computation and of the frozen weights. Trained weights stay in float32. `auto` is
    bfloat16 where the device has instructions for it."""
    dropout: bool | None = None
    """Whether the model's dropout is on while it learns. It never is while it samples."""
    gradient_checkpointing: bool = False
    """Whether to save memory at the cost of a second forward pass."""
    max_new_tokens: PositiveInt = 512
    """The most tokens in one reply, with its tool calls and their results."""
    stop: list[Annotated[str, Field(min_length=1)]] | None = None
    """A reply ends once it holds one of these texts."""
    constrained: bool | None = None
    """Whether to hold replies to those that the task's text view calls legal."""
    template_options: dict[str, Any] | None = None
    """Variables for the chat template, such as `enable_thinking`."""
    chat: bool = True
    """Whether a plain prompt is put into the tokenizer's chat template, if it has one."""
