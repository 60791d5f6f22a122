"""The algorithms, each with the signature and the defaults that it has in Stable-Baselines3."""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from proctor.core.errors import InputError
from proctor.sb3 import archive, hosted
from proctor.sb3.buffers import BufferView
from proctor.sb3.model import Model

Schedule: TypeAlias = float | Callable[[float], float]
"""A number, or a function of the remaining progress, which falls from 1 to 0."""
Frequency: TypeAlias = int | tuple[int, str]


class _OnPolicy(Model):
    _is_on_policy = True
    clip_range_vf: Schedule | None

    def _settings(self) -> dict[str, Any]:
        same = self._same(
            "n_steps batch_size n_epochs gamma gae_lambda normalize_advantage ent_coef vf_coef target_kl"
        )
        return same | {
            "max_grad_norm": _finite(vars(self)["max_grad_norm"]),
            "clip_range_vf": 1.0 if callable(self.clip_range_vf) else self.clip_range_vf,
            "normalize_observations": False,
            "normalize_rewards": False,
        }


class PPO(_OnPolicy):
    _kind = hosted.HostedPPO

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: Schedule = 0.0003,
        n_steps: int = 2048,
        batch_size: int = 64,
        n_epochs: int = 10,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        clip_range: Schedule = 0.2,
        clip_range_vf: Schedule | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        rollout_buffer_class: Any = None,
        rollout_buffer_kwargs: Any = None,
        target_kl: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self._setup(locals())


class RecurrentPPO(_OnPolicy):
    """The actor and the critic share one LSTM, where sb3-contrib gives each its own."""

    _kind = hosted.HostedRecurrentPPO

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: Schedule = 0.0003,
        n_steps: int = 128,
        batch_size: int = 128,
        n_epochs: int = 10,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        clip_range: Schedule = 0.2,
        clip_range_vf: Schedule | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        target_kl: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self._setup(locals())

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"sequence_length": vars(self)["n_steps"]}


class _OffPolicy(Model):
    learning_starts: int
    train_freq: Frequency

    @property
    def replay_buffer(self) -> BufferView:
        return BufferView(self._agent)

    @replay_buffer.setter
    def replay_buffer(self, other: BufferView) -> None:
        """Take a copy of another model's transitions."""
        self._take_buffer(other.state() if isinstance(other, BufferView) else None, "replay_buffer")

    def save_replay_buffer(self, path: Any) -> None:
        """Write the buffer as `path`, or with `.pkl` added as scripts expect. It holds no pickle."""
        archive.write_archive(path, {"replay": self._agent._replay.state()}, ".pkl")

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        self._take_buffer(archive.read_archive(path, ".pkl").get("replay"), path)

    def _take_buffer(self, state: Any, source: Any) -> None:
        buffer = self._agent._replay
        if not state or any(
            state[key].shape[1:] != getattr(buffer, key).shape[1:] for key in ("rows", "tokens")
        ):
            raise InputError(f"{source}: holds no replay buffer for this model's spaces")
        buffer.restore(state)

    def _settings(self) -> dict[str, Any]:
        return self._same("buffer_size batch_size tau gamma gradient_steps n_steps") | {
            "learning_starts": max(0, self.learning_starts + self._steps_before),
            "train_freq": hosted.frequency_and_unit(self.train_freq)[0],
            "layer_norm": False,
            "normalize_observations": False,
        }


class SAC(_OffPolicy):
    _kind = hosted.HostedSAC
    ent_coef: float | str

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: Schedule = 0.0003,
        buffer_size: int = 1000000,
        learning_starts: int = 100,
        batch_size: int = 256,
        tau: float = 0.005,
        gamma: float = 0.99,
        train_freq: Frequency = 1,
        gradient_steps: int = 1,
        action_noise: Any = None,
        replay_buffer_class: Any = None,
        replay_buffer_kwargs: Any = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        ent_coef: float | str = "auto",
        target_update_interval: int = 1,
        target_entropy: float | str = "auto",
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        use_sde_at_warmup: bool = False,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self._setup(locals())

    def _settings(self) -> dict[str, Any]:
        kind, _, start = str(self.ent_coef).partition("_")
        temperature = {"ent_coef": kind, "initial_ent_coef": start or 1.0}
        return super()._settings() | self._same("target_update_interval target_entropy") | temperature


class TD3(_OffPolicy):
    _kind = hosted.HostedTD3

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: Schedule = 0.001,
        buffer_size: int = 1000000,
        learning_starts: int = 100,
        batch_size: int = 256,
        tau: float = 0.005,
        gamma: float = 0.99,
        train_freq: Frequency = 1,
        gradient_steps: int = 1,
        action_noise: Any = None,
        replay_buffer_class: Any = None,
        replay_buffer_kwargs: Any = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        policy_delay: int = 2,
        target_policy_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self._setup(locals())

    def _settings(self) -> dict[str, Any]:
        own = self._same("policy_delay target_policy_noise target_noise_clip")
        return super()._settings() | own | {"action_noise": 0.0}


class DDPG(_OffPolicy):
    _kind = hosted.HostedTD3

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: Schedule = 0.001,
        buffer_size: int = 1000000,
        learning_starts: int = 100,
        batch_size: int = 256,
        tau: float = 0.005,
        gamma: float = 0.99,
        train_freq: Frequency = 1,
        gradient_steps: int = 1,
        action_noise: Any = None,
        replay_buffer_class: Any = None,
        replay_buffer_kwargs: Any = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self._setup(locals())

    def _settings(self) -> dict[str, Any]:
        own = {
            "n_critics": self.policy_kwargs.get("n_critics", 1),
            "policy_delay": 1,
            "target_policy_noise": 0.0,
        }
        return super()._settings() | own | {"action_noise": 0.0}


class DQN(_OffPolicy):
    _kind = hosted.HostedDQN
    exploration_fraction: float
    exploration_initial_eps: float
    exploration_final_eps: float

    def __init__(
        self,
        policy: Any,
        env: Any,
        learning_rate: Schedule = 0.0001,
        buffer_size: int = 1000000,
        learning_starts: int = 100,
        batch_size: int = 32,
        tau: float = 1.0,
        gamma: float = 0.99,
        train_freq: Frequency = 4,
        gradient_steps: int = 1,
        replay_buffer_class: Any = None,
        replay_buffer_kwargs: Any = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        target_update_interval: int = 10000,
        exploration_fraction: float = 0.1,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        max_grad_norm: float = 10,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self._setup(locals())

    @property
    def exploration_rate(self) -> float:
        if not self._total_timesteps:
            return 0.0
        return self.exploration_schedule(self._current_progress_remaining)

    def exploration_schedule(self, progress_remaining: float) -> float:
        """Return ε. A script may put a function of its own in this one's place."""
        done = min(1.0, (1 - progress_remaining) / max(self.exploration_fraction, 1e-12))
        return self.exploration_initial_eps + done * (
            self.exploration_final_eps - self.exploration_initial_eps
        )

    def _settings(self) -> dict[str, Any]:
        own = {"max_grad_norm": _finite(vars(self)["max_grad_norm"]), "double": False, "loss": "huber"}
        return super()._settings() | self._same("target_update_interval") | own


def _finite(limit: float | None) -> float | None:
    return None if limit == float("inf") else limit
