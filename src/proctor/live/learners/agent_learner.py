"""An agent behind a Decider. It learns from an episode once every step of it has its reward."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from gymnasium import spaces

from proctor.agents.agent import Agent, Transition
from proctor.agents.algorithms.options import Options
from proctor.agents.saving import AgentState, load_agent
from proctor.core.errors import InputError
from proctor.live.learners.exploration import Distribution
from proctor.live.values.features import logged
from proctor.live.values.outliers import RewardClip
from proctor.live.values.records import LoggedReward
from proctor.runs.serialization import load_data, save_data

MAX_WAITING = 20_000
"""The most steps of unfinished episodes that are kept. Beyond it, the oldest episodes are given up."""


class AgentLearner:
    """Learns by an agent, which is given as itself or as its run. Discrete action i is the Decider's i-th."""

    def __init__(self, given: Any) -> None:
        agent = load_agent(Path(given), device="cpu") if isinstance(given, str | Path) else given
        if not isinstance(agent, Agent):
            raise InputError(
                f"a learner is a bandit's name, an agent, a run or a function, not {given!r:.60}"
            )
        if isinstance(agent, Options):
            raise InputError("the options agent cannot learn live; pass its act as a fixed policy")
        self.agent: Agent[Any] = agent
        self.discrete = agent.action_space if isinstance(agent.action_space, spaces.Discrete) else None
        self.name = agent.name
        self.waiting: dict[str, list[LoggedReward]] = {}
        self.held = 0
        self.clip = RewardClip()

    def propose(
        self,
        context: Any,
        offered: Sequence[str],
        actions: Sequence[str],
        rng: Callable[[], np.random.Generator],
    ) -> Distribution | tuple[Any, float]:
        if self.discrete is None:
            return self.agent.sample_action(context, rng())
        if len(actions) != self.discrete.n:
            raise InputError(f"the agent has {self.discrete.n} actions, and the decider {len(actions)}")
        places = [actions.index(each) for each in offered]
        chances = self.agent.action_probabilities(context, np.isin(range(len(actions)), places))[places]
        return Distribution(chances, chances)

    def learn(self, outcome: LoggedReward, actions: Sequence[str]) -> None:
        name = outcome.episode or f"#{outcome.number}"
        steps = self.waiting.setdefault(name, [])
        steps.append(replace(outcome, reward=self.clip.clip(outcome.reward)))
        self.held += 1
        steps.sort(key=lambda each: each.step)
        if outcome.episode is None or (steps[-1].done and len(steps) == steps[-1].step + 1):
            self.held -= len(self.waiting.pop(name))
            self.agent.learn_from([self._transition(each, actions) for each in steps])
        while self.held > MAX_WAITING:
            self.held -= len(self.waiting.pop(next(iter(self.waiting))))

    def amend(self, outcome: LoggedReward, assumed: float, actions: Sequence[str]) -> None:
        """An update cannot be taken back, so an episode's last step is learned again with its true reward."""
        if outcome.done:
            self.learn(replace(outcome, episode=None), actions)

    def dump(self) -> bytes:
        waiting = json.dumps({name: list(map(asdict, steps)) for name, steps in self.waiting.items()})
        with TemporaryDirectory() as folder:
            state: dict[str, Any] = {"waiting": waiting, "reward_clip": self.clip.model_dump_json()}
            state |= AgentState(self.agent).checkpoint(resumable=True)
            save_data(path := Path(folder, "agent"), state)
            return path.read_bytes()

    def restore(self, content: bytes) -> None:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "agent")).write_bytes(content)
            state = load_data(path)
        state["state"]["environments"] = None
        if "batch" in state:
            # Format 1 keeps an on-policy agent's episodes here, and all of them terminated.
            state["state"]["given"] = [[*arrays, arrays[3], arrays[0][-1:]] for arrays in state["batch"]]
        try:
            AgentState(self.agent).restore(state, path)
        except InputError:
            raise InputError(
                "the store holds an agent with other networks; use a new store or name"
            ) from None
        self.clip = RewardClip.model_validate_json(state.get("reward_clip", "{}"))
        waiting = json.loads(state["waiting"])
        self.waiting = {name: [LoggedReward(**each) for each in steps] for name, steps in waiting.items()}
        self.held = sum(map(len, self.waiting.values()))

    def _transition(self, outcome: LoggedReward, actions: Sequence[str]) -> Transition:
        if self.discrete is None:
            sampled = outcome.propensity if outcome.arm == "learner" else None
            return Transition(outcome.context, outcome.action, outcome.reward, sampled)
        action, *allowed = (
            actions.index(logged(each, "action")) for each in (outcome.action, *(outcome.offered or ()))
        )
        mask = np.isin(range(len(actions)), allowed) if allowed else None
        return Transition(
            outcome.context, action + self.discrete.start, outcome.reward, outcome.propensity, mask
        )
