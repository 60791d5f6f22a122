"""A policy is loaded by name: the shipped DQN, a run's DQN, or a baseline."""

from pathlib import Path
from typing import Any

import proctor
from proctor import InputError
from proctor.apps.documents.policy.page_episode import ACTIONS, RULES, PageEpisode, Policy
from proctor.extend import did_you_mean

WEIGHTS = Path(__file__).parent.with_name("weights") / "dqn.safetensors"


def find_policy(name: str | Path) -> Policy:
    return RULES[str(name)] if name in RULES else greedy(find_agent(name))


def greedy(agent: "proctor.Agent[Any]") -> Policy:
    def choose(episode: PageEpisode) -> str:
        return ACTIONS[int(agent.act(episode.observation(), action_mask=episode.mask()))]

    return choose


def find_agent(name: str | Path) -> "proctor.Agent[Any]":
    if name != "shipped" and not Path(name).is_dir():
        raise InputError(
            f"there is no policy or run '{name}'; {did_you_mean(str(name), ['shipped', *RULES])}"
        )
    # These import torch, which the rules do without.
    from proctor.apps.documents.env import PageEnv
    from proctor.extend import load_network

    if name != "shipped":
        trained: proctor.Agent[Any] = proctor.load(name, PageEnv, device="cpu")
        return trained
    agent = proctor.DQN(PageEnv, seed=0, device="cpu", buffer_size=1)
    load_network(lambda: agent.networks, WEIGHTS).train()
    return agent
