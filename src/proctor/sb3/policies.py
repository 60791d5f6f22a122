"""From a policy's name and `policy_kwargs` to an agent's settings and network."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from proctor.core.errors import InputError, did_you_mean
from proctor.sb3.envs import has_sb3

_NO_IMAGE_IS_CONVOLVED = 10**6
_ACTIVATIONS = (nn.Tanh, nn.ReLU, nn.ELU, nn.GELU, nn.LeakyReLU, nn.SiLU)
_CLASS_NAMES = {
    "ActorCriticPolicy": "MlpPolicy",
    "ActorCriticCnnPolicy": "CnnPolicy",
    "MultiInputActorCriticPolicy": "MultiInputPolicy",
    "RecurrentActorCriticPolicy": "MlpLstmPolicy",
    **dict.fromkeys(("DQNPolicy", "SACPolicy", "TD3Policy"), "MlpPolicy"),
}
_FIXED: dict[str, tuple[Any, ...]] = {
    "optimizer_class": (torch.optim.Adam,),
    "optimizer_kwargs": (None, {}),
    "squash_output": (False,),
    "use_sde": (False,),
    "use_expln": (False,),
    "full_std": (True,),
    "n_lstm_layers": (1,),
    "lstm_kwargs": (None, {}),
}
"""The keys that are taken only with one of these values."""
_LACKING = ("optimizer", "obs_to_tensor", "predict_values", "get_distribution", "evaluate_actions", "save")
_COMMON = (
    "net_arch",
    "activation_fn",
    "features_extractor_class",
    "features_extractor_kwargs",
    "normalize_images",
)
_ON_POLICY = ("share_features_extractor", "ortho_init", "log_std_init")
_CONTINUOUS = ("share_features_extractor", "n_critics")
_OWN_KEYS = {
    "ppo": _ON_POLICY,
    "recurrent-ppo": (*_ON_POLICY, "lstm_hidden_size", "shared_lstm", "enable_critic_lstm"),
    # Without gSDE, SAC's `log_std_init` has no effect in Stable-Baselines3 either.
    "sac": (*_CONTINUOUS, "log_std_init"),
    "td3": _CONTINUOUS,
    "dqn": (),
}


def policy_name(policy: Any, agent: str) -> str:
    if isinstance(policy, type):
        if not policy.__module__.startswith(("stable_baselines3.", "sb3_contrib.")):
            raise InputError(
                f"the policy class {policy.__name__} is not supported; give a policy's name, and put your "
                "own layers in policy_kwargs' features_extractor_class"
            )
        policy = _CLASS_NAMES.get(policy.__name__, policy.__name__)
    suffix = "LstmPolicy" if agent == "recurrent-ppo" else "Policy"
    known = [kind + suffix for kind in ("Mlp", "Cnn", "MultiInput")]
    if policy not in known:
        raise InputError(f"there is no policy '{policy}'; {did_you_mean(str(policy), known)}")
    return str(policy)


def network_settings(
    agent: str, policy: str, given: Mapping[str, Any], space: spaces.Space[Any]
) -> dict[str, Any]:
    """Return the agent's keywords for its networks, among them `network`."""
    _check_keys(agent, given)
    if isinstance(space, spaces.Dict) != policy.startswith("MultiInput") and not given.get(
        "features_extractor_class"
    ):
        raise InputError("MultiInputPolicy is for a Dict observation space, and the other policies are not")
    is_on_policy = agent.endswith("ppo")
    activation = given.get("activation_fn", nn.Tanh if is_on_policy else nn.ReLU)
    if activation not in _ACTIVATIONS:
        known = ", ".join(each.__name__ for each in _ACTIVATIONS)
        raise InputError(f"policy_kwargs: activation_fn {activation!r:.60} is not supported; use {known}")
    network = _extractor(policy, given, space)
    if network and is_on_policy and not given.get("share_features_extractor", True):
        raise InputError("policy_kwargs: share_features_extractor=False is not supported")
    settings = {
        "network": network,
        "activation": activation.__name__.lower(),
        "min_image_side": _NO_IMAGE_IS_CONVOLVED if policy.startswith("Mlp") else 0,
        **_layers(
            agent,
            given.get("net_arch"),
            is_cnn=policy.startswith("Cnn") and not given.get("features_extractor_class"),
        ),
        **{key: given[key] for key in ("n_critics", "ortho_init") if key in given},
    }
    if is_on_policy:
        settings |= {"log_std_init": given.get("log_std_init", 0.0), "rescale_actions": False}
    if agent == "recurrent-ppo":
        settings["lstm_hidden_size"] = given.get("lstm_hidden_size", 256)
    return settings


def _check_keys(agent: str, given: Mapping[str, Any]) -> None:
    known = [*_COMMON, *_OWN_KEYS[agent]]
    for key, value in given.items():
        is_usual = (key, value) == ("optimizer_kwargs", {"eps": 1e-5 if agent.endswith("ppo") else 1e-8})
        if key in _FIXED and not is_usual and value not in _FIXED[key]:
            raise InputError(f"policy_kwargs: {key}={value!r:.60} is not supported")
        if key not in _FIXED and key not in known:
            raise InputError(f"policy_kwargs: '{key}' is not supported; {did_you_mean(key, known)}")


def _layers(agent: str, net_arch: Any, *, is_cnn: bool) -> dict[str, Any]:
    if net_arch is None:
        usual = {"sac": ([256, 256], [256, 256]), "td3": ([400, 300], [256, 256])}
        return {"net_arch": usual.get(agent, ([64, 64], []))[is_cnn]}
    if isinstance(net_arch, list) and len(net_arch) == 1 and isinstance(net_arch[0], dict):
        (net_arch,) = net_arch
    if not isinstance(net_arch, dict):
        return {"net_arch": net_arch}
    critic = "vf" if agent.endswith("ppo") else "qf"
    if agent == "dqn" or net_arch.keys() - {"pi", critic}:
        keys = "is a list" if agent == "dqn" else f"has the keys 'pi' and '{critic}'"
        raise InputError(f"policy_kwargs: this algorithm's net_arch {keys}")
    return {"net_arch": net_arch.get("pi", []), "critic_arch": net_arch.get(critic, [])}


def _extractor(policy: str, given: Mapping[str, Any], space: spaces.Space[Any]) -> Any:
    """Return a function from the observation space to the features extractor, or None for the built-in
    one."""
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    images = [part for part in parts if isinstance(part, spaces.Box) and len(part.shape) == 3]
    is_scaled = given.get("normalize_images", True)
    has_bytes = any(part.dtype == np.uint8 for part in images)
    if has_bytes and not is_scaled:
        raise InputError("policy_kwargs: normalize_images=False is not supported for images of bytes")
    if policy.startswith("Cnn") and not images and not given.get("features_extractor_class"):
        raise InputError(f"{policy} is for images, and the observations are {space}; use an MLP policy")
    kind = given.get("features_extractor_class")
    keywords = dict(given.get("features_extractor_kwargs") or {})
    if kind is None and not policy.startswith("Mlp") and images and has_sb3():
        from stable_baselines3.common import torch_layers

        kind = torch_layers.NatureCNN if policy.startswith("Cnn") else torch_layers.CombinedExtractor
        keywords.setdefault("normalized_image", not is_scaled)
    return None if kind is None or kind.__name__ == "FlattenExtractor" else partial(kind, **keywords)


class PolicyView(nn.Module):
    """What a script gets as `model.policy`: the networks, to print or copy, and `predict`."""

    def __init__(self, networks: nn.ModuleDict, predict: Any) -> None:
        super().__init__()
        for name, network in networks.items():
            self.add_module(name, network)
        self.predict = predict

    def __getattr__(self, name: str) -> Any:
        if name in _LACKING:
            raise AttributeError(f"proctor.sb3 lacks policy.{name}; use the model's predict, save or export")
        return super().__getattr__(name)

    def set_training_mode(self, mode: bool) -> None:
        """Do nothing, since the agent switches its networks' mode itself whenever it acts."""

    def forward(self, *arguments: Any, **keywords: Any) -> None:
        raise InputError(
            "model.policy cannot be called; use predict or action_probabilities, and export for ONNX"
        )
