"""Tasks as conversations, and the settings of the language model that holds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from gymnasium import spaces
from pydantic import PositiveInt

from proctor.core.settings import Settings

Messages: TypeAlias = Sequence[dict[str, Any]]
"""A chat: each message has a `role` and a `content`."""
WELL_FORMED = "well_formed"
"""The reward component for an episode whose every reply could be read."""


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


class Reply(str):
    """A model's reply as text, with the token ids that were sampled for it."""

    tokens: Sequence[int] = ()


class Replies(spaces.Space[str]):
    """The action space in which any text is an action."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class Lora(Settings):
    rank: PositiveInt = 16
    """The rank of the adapter's matrices."""
    alpha: PositiveInt = 32
    """The adapter's output is scaled by this over the rank."""
    targets: Literal["all-linear"] | list[str] = "all-linear"
    """The layers to adapt: `all-linear`, or a list of their names."""


class LanguageModel(Settings):
    name: str
    """A causal model on the Hugging Face hub, or a folder that holds one."""
    revision: str | None = None
    """A branch or a commit on the hub."""
    lora: Lora | None = Lora()
    """The LoRA adapter to train. With `false`, all the weights are trained."""
    dtype: Literal["float32", "bfloat16"] = "float32"
    """The type of the computation and of the frozen weights. Trained weights stay in float32."""
    gradient_checkpointing: bool = False
    """Whether to save memory at the cost of a second forward pass."""
    max_new_tokens: PositiveInt = 64
    """The most tokens in one reply."""
    chat: bool = True
    """Whether a plain prompt is put into the tokenizer's chat template, if it has one."""
