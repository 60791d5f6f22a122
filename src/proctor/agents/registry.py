"""The agents' classes by name. Each is imported when it is first asked for."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

_CLASSES = {
    "ppo": "ppo:PPO",
    "recurrent-ppo": "recurrent_ppo:RecurrentPPO",
    "sac": "sac:SAC",
    "ddpg": "ddpg:DDPG",
    "td3": "ddpg:TD3",
    "dqn": "dqn:DQN",
    "pqn": "pqn:PQN",
    "a3c": "a3c:A3C",
    "options": "options:Options",
}


class _Agents(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return resolve_name(f"proctor.agents.algorithms.{_CLASSES[name]}")

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


AGENTS = _Agents()
