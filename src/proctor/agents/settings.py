"""The hyperparameters that every agent has, and the tuned presets."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from proctor.core.errors import InputError
from proctor.core.settings import Settings
from proctor.runs.recipes import read_recipe

Share = Annotated[float, Field(ge=0, le=1)]
Activation = Literal["tanh", "relu", "elu", "gelu", "leakyrelu", "silu"]
Schedule = Literal["constant", "linear", "cosine"]
Precision = Literal["auto", "float32", "bfloat16"]
# A schedule ends here rather than at zero, so that an agent can always learn on.
_FLOOR = 0.02
_NOT_TUNED = {"schedule_steps", "threads", "cuda_graphs", "manual_gradients", "precision"}
"""The settings that say how long a run is and how it is computed, and so leave a preset in force."""
ARCHITECTURE = (
    "net_arch",
    "critic_arch",
    "activation",
    "layer_norm",
    "normalize_observations",
    "min_image_side",
    "shared_trunk",
    "log_std_init",
    "rescale_actions",
    "dueling",
    "n_critics",
    "n_options",
    "option_key",
    "lstm_hidden_size",
)
"""The settings that decide what an agent's weights mean."""
FIRST_ARCHITECTURE = {"layer_norm": False, "min_image_side": 0, "log_std_init": None}
"""The values that hold for a stored agent that does not name these settings."""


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
    min_image_side: NonNegativeInt = 8
    """An image that is narrower than this is read as a vector, and not by a CNN."""
    threads: PositiveInt | None = None
    """The number of torch's CPU threads while learning. The default is one for a small network."""
    manual_gradients: bool = True
    """Whether perceptrons on a CPU are differentiated in NumPy, which is quicker than torch's autograd."""
    cuda_graphs: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_policy_kwargs(cls, given: Any) -> Any:
        return lift_policy_kwargs(given) if isinstance(given, Mapping) else given

    def remaining(self, schedule: Schedule, steps: int) -> float:
        """Return the factor on a scheduled value after so many steps."""
        if schedule == "constant":
            return 1.0
        done = min(1.0, steps / self.schedule_steps)
        return max(_FLOOR, 1 - done if schedule == "linear" else (1 + math.cos(math.pi * done)) / 2)


def lift_policy_kwargs(given: Mapping[str, Any]) -> dict[str, Any]:
    """Lift the network's settings out of `policy_kwargs`, where Stable-Baselines3 keeps them."""
    if not isinstance(given.get("policy_kwargs"), Mapping):
        return dict(given)
    merged = {**given, **given["policy_kwargs"]}
    del merged["policy_kwargs"]
    if "activation_fn" in merged:
        merged["activation"] = getattr(merged.pop("activation_fn"), "__name__", "").lower()
    return merged


def preset_in_force(
    agent: str, env_id: Callable[[], str | None], preset: bool | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the tuned settings that lie under the `given` ones. Unasked, a preset holds whole or not at
    all."""
    if preset is False or not (tuned := preset_for(agent, env_id())):
        return {}
    own = {key: value for key, value in given.items() if key not in _NOT_TUNED}
    return tuned if preset or own.items() <= tuned.items() else {}


def check_changeable(changes: Mapping[str, Any], stored: Mapping[str, Any]) -> None:
    """Refuse a change to a saved agent's settings that its weights would not fit."""
    for key in ARCHITECTURE:
        if key in changes and changes[key] != stored.get(key):
            raise InputError(f"the saved weights are for {key}={stored.get(key)}, so that cannot be changed")


def preset_for(agent: str, env: str | None) -> dict[str, Any]:
    """Return the settings tuned for this environment id, of any version. `schedule_steps` is their budget."""
    return dict(presets().get(agent, {}).get((env or "").rpartition("-v")[0], {}))


@cache
def presets() -> dict[str, Any]:
    return read_recipe(Path(__file__).parent / "recipes" / "presets.yaml")
