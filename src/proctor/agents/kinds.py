"""The agents by name."""

from typing import Any

from proctor.agents.a3c import A3C
from proctor.agents.agent import Agent
from proctor.agents.ddpg import DDPG, TD3
from proctor.agents.dqn import DQN
from proctor.agents.options import Options
from proctor.agents.ppo import PPO
from proctor.agents.sac import SAC

KINDS: dict[str, type[Agent[Any]]] = {
    "ppo": PPO,
    "sac": SAC,
    "ddpg": DDPG,
    "td3": TD3,
    "dqn": DQN,
    "a3c": A3C,
    "options": Options,
}
