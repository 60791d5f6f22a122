"""The checks of `proctor validate`, on whether this installation computes and learns as it should."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from proctor.agents.agent import Agent
from proctor.agents.algorithms.ppo import PPO
from proctor.agents.registry import AGENTS
from proctor.core.nets.device import choose_device
from proctor.ops.returns import generalised_advantages

_OFF_POLICY = {"learning_starts": 8, "batch_size": 8, "buffer_size": 100}
_ON_POLICY = {"n_envs": 2, "n_steps": 16}


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def run_checks(device_name: str) -> Iterator[Check]:
    device = choose_device(device_name)
    checks: dict[str, Callable[[], str]] = {
        "advantages": partial(_advantages, device),
        **{f"{name} update": partial(_update, kind, device) for name, kind in AGENTS.items()},
        "training": partial(_training, device),
        "save and load": partial(_save_and_load, device),
    }
    for name, check in checks.items():
        try:
            yield Check(name, True, check())
        except Exception as error:
            yield Check(name, False, f"{type(error).__name__}: {error}")


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _advantages(device: torch.device) -> str:
    """Check GAE on four steps with γ = λ = 0.5, of which the second is truncated and the fourth
    terminates."""
    rewards, values, next_values = torch.tensor(
        [[1.0, 2, 3, 4], [1, 2, 1, 2], [2, 6, 2, 9]], device=device
    ).unsqueeze(2)
    terminated, ended = torch.tensor([[0, 0, 0, 1], [0, 1, 0, 1]], device=device).bool().unsqueeze(2)
    result = (
        generalised_advantages(rewards, values, next_values, terminated, ended, 0.5, 0.5).flatten().tolist()
    )
    _require(result == [1.75, 3.0, 3.5, 2.0], f"GAE gave {result}, not [1.75, 3.0, 3.5, 2.0]")
    return "GAE matches values worked out by hand"


def _update(kind: type[Agent[Any]], device: torch.device) -> str:
    fields = kind.schema.model_fields
    settings: dict[str, Any] = _OFF_POLICY if "buffer_size" in fields else _ON_POLICY
    if "q_lambda" in fields:
        settings = {"n_envs": 2, "rollout_size": 32}
    if "n_workers" in fields:
        settings = settings | {"n_workers": 1}
        device = torch.device("cpu")
    env = "Pendulum-v1" if "n_critics" in fields else "CartPole-v1"
    with closing(kind(env, seed=0, device=device, preset=False, net_arch=(16,), **settings)) as agent:
        before = [parameter.detach().clone() for parameter in agent.networks.parameters()]
        metrics = agent.learn(32).metrics()
        after = list(agent.networks.parameters())
    _require(any(name.endswith("loss") for name in metrics), "no loss was reported")
    _require(
        all(type(value) is float and math.isfinite(value) for value in metrics.values()),
        f"not finite: {metrics}",
    )
    _require(all(each.device.type == device.type for each in after), f"some parameters are not on {device}")
    _require(all(each.isfinite().all() for each in after), "some parameters are not finite")
    _require(not all(map(torch.equal, before, after)), "no parameter changed")
    return f"finite losses, and parameters that moved, on {device}"


def _training(device: torch.device) -> str:
    with closing(PPO("CartPole-v1", seed=0, device=device, preset=False, learning_rate=2e-3)) as agent:
        first = agent.learn(1).metrics()["reward"]
        last = agent.learn(8000).metrics()["reward"]
    _require(last > 2 * first, f"PPO's return on CartPole went from {first:.0f} to only {last:.0f}")
    return f"PPO's return on CartPole rose from {first:.0f} to {last:.0f}"


def _save_and_load(device: torch.device) -> str:
    observations = np.random.default_rng(0).uniform(-1, 1, (20, 3))
    with closing(PPO("Pendulum-v1", seed=0, device=device, preset=False, n_envs=2, n_steps=16)) as agent:
        with tempfile.TemporaryDirectory() as folder:
            agent.learn(32).save(folder)
            loaded = PPO.load(folder, device=str(device))
        ours, theirs = (each.predict(observations, deterministic=True)[0] for each in (agent, loaded))
    _require(np.array_equal(ours, theirs), "the loaded agent acts differently")
    return "a loaded agent takes the same actions"
