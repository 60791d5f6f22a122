"""A policy is loaded by name: a shipped DQN, a run's DQN, or a baseline."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import proctor
from proctor import InputError
from proctor.apps.documents.policy.page_episode import ACTIONS, RULES, Policy
from proctor.apps.documents.policy.table_episode import TABLE_ACTIONS, TABLE_RULES, TablePolicy
from proctor.extend import did_you_mean

_WEIGHTS = Path(__file__).parent.with_name("weights")


def find_policy(name: str | Path) -> Policy:
    return RULES[str(name)] if name in RULES else greedy(find_agent(name))


def find_table_policy(name: str | Path) -> TablePolicy:
    if name in TABLE_RULES:
        return TABLE_RULES[str(name)]
    _check(name, TABLE_RULES)
    from proctor.apps.documents.table_env import TableEnv

    return greedy(_agent(name, TableEnv, "tables"), TABLE_ACTIONS)


def greedy(agent: "proctor.Agent[Any]", actions: Sequence[str] = ACTIONS) -> Callable[[Any], str]:
    def choose(episode: Any) -> str:
        return actions[int(agent.act(episode.observation(), action_mask=episode.mask()))]

    return choose


def find_agent(name: str | Path) -> "proctor.Agent[Any]":
    _check(name, RULES)
    from proctor.apps.documents.env import PageEnv

    return _agent(name, PageEnv, "dqn")


def _check(name: str | Path, rules: Iterable[str]) -> None:
    if name != "shipped" and not Path(name).is_dir():
        raise InputError(
            f"there is no policy or run '{name}'; {did_you_mean(str(name), ['shipped', *rules])}"
        )


def _agent(name: str | Path, env: Any, weights: str) -> "proctor.Agent[Any]":
    # This imports torch, which the rules do without.
    from proctor.extend import load_network

    if name != "shipped":
        trained: proctor.Agent[Any] = proctor.load(name, env, device="cpu")
        return trained
    agent = proctor.DQN(env, seed=0, device="cpu", buffer_size=1)
    load_network(lambda: agent.networks, _WEIGHTS / f"{weights}.safetensors").train()
    return agent
