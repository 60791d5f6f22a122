"""The agents by name."""

from typing import Any

from proctor.agents.agent import Agent
from proctor.agents.algorithms.a3c import A3C
from proctor.agents.algorithms.ddpg import DDPG, TD3
from proctor.agents.algorithms.dqn import DQN
from proctor.agents.algorithms.options import Options
from proctor.agents.algorithms.ppo import PPO
from proctor.agents.algorithms.sac import SAC

AGENTS: dict[str, type[Agent[Any]]] = {
    "ppo": PPO,
    "sac": SAC,
    "ddpg": DDPG,
    "td3": TD3,
    "dqn": DQN,
    "a3c": A3C,
    "options": Options,
}
