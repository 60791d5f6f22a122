"""The DQN can go on learning from users' pages, behind a Decider whose control is its first policy."""

import re
import secrets
from pathlib import Path
from typing import Any

import proctor
from proctor import InputError
from proctor.apps.documents.env import PageEnv
from proctor.apps.documents.policy.loading import find_agent, greedy
from proctor.apps.documents.policy.page_episode import ACTIONS, RULES, PageEpisode, accuracy_reward

_TICKET = re.compile(r"(?:[\w-]+:-?\d\.\d+x?\+)*[\w-]+:[01]\.\d+")
_ONLINE_SETTINGS: dict[str, Any] = {
    "n_envs": 1,
    "gamma": 1.0,
    "learning_rate": 1e-4,
    "schedule": "constant",
    "learning_starts": 200,
    "buffer_size": 20_000,
    "train_freq": 1,
    "target_update_interval": 200,
    # The Decider explores.
    "exploration_initial_eps": 0.0,
    "exploration_final_eps": 0.0,
}


class OnlineLearner:
    """A ticket is the text that a user sends back with a rating. It lists the page's decisions: each try with
    its reward, and the last with the quality asked for.

    All are rewarded when the page is rated, since costs without accuracy would favour doing nothing.
    """

    def __init__(self, store: str | Path, policy: str | Path) -> None:
        if policy in RULES or not isinstance(frozen := find_agent(policy), proctor.DQN):
            raise InputError(f"the policy '{policy}' cannot learn on; use the shipped one or a DQN's run")
        agent = proctor.DQN(PageEnv, seed=0, device="cpu", **frozen.settings.model_dump() | _ONLINE_SETTINGS)
        agent.networks.load_state_dict(frozen.networks.state_dict())
        self._control = greedy(frozen)
        self._page_episode: PageEpisode
        self._episode = ""
        self._entries = list[str]()
        self._decider = proctor.Decider(
            store, ACTIONS, learner=agent, default=lambda context: self._control(self._page_episode)
        )

    def __call__(self, episode: PageEpisode) -> str:
        if not episode.attempts:
            self._page_episode = episode
            self._episode = secrets.token_hex(8)
            self._entries = []
        seen = episode.observation().tolist()
        decision = self._decider.choose(seen, allowed=episode.allowed(), episode=self._episode)
        self._entries.append(decision.id)
        return str(decision.action)

    def tried(self, reward: float, *, failed: bool) -> None:
        self._entries[-1] += f":{reward:.3f}{'x' * failed}"

    def ticket(self, episode: PageEpisode) -> str:
        return f"{'+'.join(self._entries)}:{episode.constraint.quality:.3f}"

    def rate(self, ticket: str, accuracy: float) -> bool:
        if not 0 <= accuracy <= 1:
            raise InputError(f"the accuracy is {accuracy:g}; it is a share of words between 0 and 1")
        if not _TICKET.fullmatch(ticket):
            raise InputError(f"{ticket!r:.80} is not a ticket that converting with a store gave")
        *tries, (last, quality) = (entry.split(":") for entry in ticket.split("+"))
        for decision, reward in tries:
            self._decider.reward(decision, float(reward.rstrip("x")), done=False, error=reward.endswith("x"))
        return self._decider.reward(last, accuracy_reward(accuracy, float(quality)))

    def close(self) -> None:
        self._decider.close()
