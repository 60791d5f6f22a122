"""The hyperparameters that every agent has, and the tuned presets."""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from proctor.core.settings import Settings
from proctor.runs.recipes import read_recipe

Share = Annotated[float, Field(ge=0, le=1)]
Activation = Literal["tanh", "relu"]
Schedule = Literal["constant", "linear", "cosine"]
# A schedule ends here rather than at zero, so that an agent can always learn on.
_FLOOR = 0.02


class AgentSettings(Settings):
    n_envs: int = Field(default=1, ge=1, le=4096)
    gamma: Share = 0.99
    learning_rate: PositiveFloat = 3e-4
    schedule: Schedule = "constant"
    """The shape in which the learning rate falls."""
    schedule_steps: PositiveInt = 100_000
    """The span of every schedule. It is not taken from `learn`, so that two calls equal one long call."""
    max_grad_norm: PositiveFloat | None = None
    net_arch: tuple[PositiveInt, ...] = (64, 64)
    activation: Activation = "relu"
    normalize_observations: bool = False
    threads: PositiveInt | None = None
    """The number of torch's CPU threads while learning. The default is one for a small network."""
    cuda_graphs: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_policy_kwargs(cls, given: Any) -> Any:
        """Lift the network's settings out of `policy_kwargs`, where Stable-Baselines3 keeps them."""
        if not isinstance(given, Mapping) or not isinstance(given.get("policy_kwargs"), Mapping):
            return given
        merged = {**given, **given["policy_kwargs"]}
        del merged["policy_kwargs"]
        if "activation_fn" in merged:
            merged["activation"] = getattr(merged.pop("activation_fn"), "__name__", "").lower()
        return merged

    def remaining(self, schedule: Schedule, steps: int) -> float:
        """Return the factor on a scheduled value after so many steps."""
        done = min(1.0, steps / self.schedule_steps)
        left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[schedule]
        return max(_FLOOR, left)


def preset_for(agent: str, env: str | None) -> dict[str, Any]:
    """Return the settings tuned for this environment id, of any version. `schedule_steps` is their budget."""
    return dict(presets().get(agent, {}).get((env or "").rpartition("-v")[0], {}))


@cache
def presets() -> dict[str, Any]:
    return read_recipe(Path(__file__).parent / "recipes" / "presets.yaml")
