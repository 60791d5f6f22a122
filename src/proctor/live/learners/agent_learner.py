"""An agent behind a Decider. It learns from an episode once every step of it has its reward."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from proctor.agents.agent import Agent
from proctor.agents.online import Experience, Online
from proctor.agents.saving import load_agent
from proctor.core.errors import InputError
from proctor.live.learners.ridge import Array
from proctor.live.values.features import logged
from proctor.live.values.outliers import RewardClip
from proctor.live.values.records import LoggedReward
from proctor.runs.serialization import load_data, save_data

MAX_WAITING = 20_000
"""Steps of unfinished episodes. Beyond it, the oldest episodes are given up."""


class AgentLearner:
    """`given` is an agent or its run. With a discrete space, action i is the i-th of the Decider's."""

    def __init__(self, given: Any) -> None:
        agent = load_agent(Path(given), device="cpu") if isinstance(given, str | Path) else given
        if not isinstance(agent, Agent):
            raise InputError(
                f"a learner is a bandit's name, an agent, a run or a function, not {given!r:.60}"
            )
        self.online = Online(agent)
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
    ) -> Array | tuple[Any, float]:
        if self.online.choices is None:
            return self.online.sample(context, rng())
        if len(actions) != self.online.choices:
            raise InputError(f"the agent has {self.online.choices} actions, and the decider {len(actions)}")
        places = [actions.index(each) for each in offered]
        return self.online.probabilities(context, places)[places]

    def learn(self, outcome: LoggedReward, actions: Sequence[str]) -> None:
        name = outcome.episode or f"#{outcome.number}"
        steps = self.waiting.setdefault(name, [])
        steps.append(replace(outcome, reward=self.clip.clip(outcome.reward)))
        self.held += 1
        steps.sort(key=lambda each: each.step)
        if outcome.episode is None or (steps[-1].done and len(steps) == steps[-1].step + 1):
            self.held -= len(self.waiting.pop(name))
            self.online.learn([self._experience(each, actions) for each in steps])
        while self.held > MAX_WAITING:
            self.held -= len(self.waiting.pop(next(iter(self.waiting))))

    def amend(self, outcome: LoggedReward, assumed: float, actions: Sequence[str]) -> None:
        """An update cannot be taken back, so an episode's last step is learned again with its true reward."""
        if outcome.done:
            self.learn(replace(outcome, episode=None), actions)

    def dump(self) -> bytes:
        waiting = json.dumps({name: list(map(asdict, steps)) for name, steps in self.waiting.items()})
        with TemporaryDirectory() as folder:
            state = {"waiting": waiting, "reward_clip": self.clip.model_dump_json(), **self.online.state()}
            save_data(path := Path(folder, "agent"), state)
            return path.read_bytes()

    def restore(self, content: bytes) -> None:
        with TemporaryDirectory() as folder:
            (path := Path(folder, "agent")).write_bytes(content)
            state = load_data(path)
        self.online.restore(state)
        self.clip = RewardClip.model_validate_json(state.get("reward_clip", "{}"))
        waiting = json.loads(state["waiting"])
        self.waiting = {name: [LoggedReward(**each) for each in steps] for name, steps in waiting.items()}
        self.held = sum(map(len, self.waiting.values()))

    def _experience(self, outcome: LoggedReward, actions: Sequence[str]) -> Experience:
        if self.online.choices is None:
            sampled = outcome.propensity if outcome.arm == "learner" else None
            return Experience(outcome.context, None, outcome.action, outcome.reward, sampled)
        action, *allowed = (
            actions.index(logged(each, "action")) for each in (outcome.action, *(outcome.offered or ()))
        )
        return Experience(outcome.context, allowed or None, action, outcome.reward, outcome.propensity)
