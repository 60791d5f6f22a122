"""The `grpo` section of a recipe."""

import math
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from proctor.core.settings import Settings
from proctor.ops.objective import Objective

_Share = Annotated[float, Field(gt=0, le=1)]


class GRPOSettings(Settings):
    steps: PositiveInt = 200
    """The number of rounds of collecting episodes and updating."""
    passes: PositiveInt | None = None
    """End sooner, after this many passes through the training problems that the task lists."""
    updates: PositiveInt | None = None
    """End sooner, after this many updates of the weights."""
    groups: PositiveInt = 16
    """The number of new problems in each step."""
    group_size: int = Field(default=8, ge=2)
    """The number of episodes of each problem."""
    temperature: PositiveFloat = 1.0
    """The sampling temperature. Above 1, a policy that cloning has made sure of itself tries other actions.
    """
    top_k: PositiveInt | None = None
    """A language model samples among this many of its likeliest tokens."""
    top_p: _Share | None = None
    """It samples among its likeliest tokens that hold this much probability together."""
    min_p: _Share | None = None
    """It samples among the tokens with at least this share of the likeliest one's probability."""
    epochs: PositiveInt = 1
    """The number of epochs over a step's groups."""
    minibatches: PositiveInt = 2
    """The number of updates in each epoch."""
    micro_batch: PositiveInt | None = None
    """The number of episodes in one forward and backward pass. It sets the memory, and not the gradient. On a
    GPU the default fits the free memory.
    """
    learning_rate: PositiveFloat = 1e-3
    decay: PositiveFloat = 1.0
    """The learning rate is multiplied by this after each step."""
    schedule: Literal["linear", "cosine"] | None = None
    """The curve on which the learning rate falls to zero by the end. By default it does not fall."""
    warmup_updates: NonNegativeInt | None = None
    """The learning rate first rises from zero over this many updates."""
    weight_decay: NonNegativeFloat | None = None
    """AdamW's decay of the weight matrices."""
    adam: tuple[_Share, _Share, PositiveFloat] | None = None
    """Adam's β₁, β₂ and ε, which by default are 0.9, 0.999 and 1e-8."""
    max_grad_norm: PositiveFloat = 1.0
    objective: Objective = Objective()
    """The loss, as a section or just a preset's name."""
    validation_problems: NonNegativeInt = 200
    """The number of problems on which the best checkpoint is chosen. With 0, the last one is kept."""
    validation_levels: list[str] | None = Field(default=None, min_length=1)
    """The levels on which the best checkpoint is chosen. By default they are the run's."""
    validate_every: PositiveInt = 20
    """The number of steps between validations."""
    checkpoint_every: PositiveInt = 5
    """The number of steps between checkpoints."""
    shuffle_rewards: bool = False
    """Whether to shuffle each group's rewards, as a control. What such a run gains is not learning."""

    @property
    def updates_a_step(self) -> int:
        return self.epochs * min(self.minibatches, self.groups)

    def rate(self, step: int, update: int) -> float:
        """Return the learning rate in a step, counted from 1, for the run's update, counted from 0."""
        warmup = self.warmup_updates or 0
        total = self.updates or self.steps * self.updates_a_step
        done = (update - warmup) / max(1, total - warmup)
        shares = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        share = update / warmup if update < warmup else shares.get(self.schedule or "", 1.0)
        return self.learning_rate * self.decay ** (step - 1) * share
