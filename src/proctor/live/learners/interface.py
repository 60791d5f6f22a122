"""The kinds of learner behind a Decider: a bandit, an agent, or a policy that is fixed."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from safetensors.numpy import load, save

from proctor.core.errors import InputError, did_you_mean
from proctor.live.learners.bandits import Bandit
from proctor.live.learners.candidate_bandit import CandidateBandit
from proctor.live.learners.exploration import KINDS, Distribution
from proctor.live.values.features import logged
from proctor.live.values.records import LoggedReward


class Learner(Protocol):
    name: str

    def propose(
        self,
        context: Any,
        offered: Sequence[str],
        actions: Sequence[str],
        rng: Callable[[], np.random.Generator],
    ) -> Distribution | tuple[Any, float]:
        """Return the probabilities of the `offered` actions, or else an action of its own with its
        probability or density. Actions are as JSON, and `actions` are all that there have been.
        """

    def learn(self, outcome: LoggedReward, actions: Sequence[str]) -> None: ...

    def amend(self, outcome: LoggedReward, assumed: float, actions: Sequence[str]) -> None:
        """Learn a reward that came late, for a decision that was learned with the reward `assumed`."""

    def dump(self) -> bytes: ...

    def restore(self, content: bytes) -> None: ...


def learner_of(given: Any) -> Learner:
    if isinstance(given, str) and given.lower() in KINDS:
        return Bandits(given.lower())
    if isinstance(given, str | Path) and not Path(given).is_dir():
        raise InputError(
            f"the learner '{given}' is neither a run nor a bandit; {did_you_mean(str(given), KINDS)}"
        )
    if callable(given):
        return Fixed(given)
    from proctor.live.learners.agent_learner import AgentLearner

    return AgentLearner(given)


def stored_learner(kind: str | None, name: str | None) -> Learner:
    """Return the learner that a store holds, or a stand-in where only the program that gave it has it."""
    if kind in (None, Bandits.name):
        return Bandits(name if name in KINDS else KINDS[0])
    return learner_of(name) if name and Path(name).is_dir() else Unavailable(kind or "")


class Bandits:
    """Plain actions each have a regression. Candidates, and actions that are dicts, share one."""

    name = "bandit"

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.bandit = Bandit(kind, kind == "kernel")
        self.shared = CandidateBandit(kind, kind == "kernel")

    def dump(self) -> bytes:
        state, arrays = self.bandit.state()
        if self.shared.learned:
            state["shared"], own = self.shared.state()
            arrays |= {f"shared {name}": array for name, array in own.items()}
        return save(arrays | {"state": np.frombuffer(json.dumps(state).encode(), np.uint8)})

    def restore(self, content: bytes) -> None:
        arrays = load(content)
        state = json.loads(arrays["state"].tobytes())
        if ("kernel" in state) != (self.kind == "kernel"):
            raise InputError(
                "the learner 'kernel' and the linear ones cannot take over each other's weights; "
                "use a new store or name, and warm_start it from this one"
            )
        self.bandit.restore(state, arrays)
        self.shared = CandidateBandit(self.kind, self.kind == "kernel")
        if "shared" in state:
            own = {name[7:]: array for name, array in arrays.items() if name.startswith("shared ")}
            self.shared.restore(state["shared"], own)

    def propose(
        self,
        context: Any,
        offered: Sequence[str],
        actions: Sequence[str],
        rng: Any,
        prefer: Sequence[float] = (),
    ) -> Distribution:
        if self._share_a_model(actions):
            return self.shared.orderings(context, list(map(_as_candidate, offered))).first_place()
        places = {action: at for at, action in enumerate(actions)}
        return self.bandit.distribution(context, [places[each] for each in offered], prefer)

    def learn(self, outcome: LoggedReward, actions: Sequence[str]) -> None:
        if candidate := self._candidate(outcome, actions):
            self.shared.learn(outcome.context, candidate, outcome.place, outcome.reward, outcome.number)
        elif (action := logged(outcome.action, "action")) in actions:
            self.bandit.hold(len(actions))
            self.bandit.learn(outcome.context, actions.index(action), outcome.reward, outcome.number)

    def amend(self, outcome: LoggedReward, assumed: float, actions: Sequence[str]) -> None:
        rewards = assumed, outcome.reward, outcome.number
        if candidate := self._candidate(outcome, actions):
            self.shared.amend(outcome.context, candidate, outcome.place, *rewards)
        elif (action := logged(outcome.action, "action")) in actions:
            self.bandit.amend(outcome.context, actions.index(action), *rewards)

    def _candidate(self, outcome: LoggedReward, actions: Sequence[str]) -> str | None:
        if outcome.candidate is None and self._share_a_model(actions):
            return _as_candidate(logged(outcome.action, "action"))
        return outcome.candidate

    def _share_a_model(self, actions: Sequence[str]) -> bool:
        """A store that has learned a regression for each action goes on with those."""
        return bool(actions) and actions[0].startswith("{") and not self.bandit.learned


def _as_candidate(action: str) -> str:
    return f"[{action},{action}]"


class Fixed:
    """A function of the context. It is rolled out and examined like any other, and learns nothing."""

    name = "fixed"

    def __init__(self, policy: Callable[[Any], Any]) -> None:
        self.policy = policy

    def propose(
        self, context: Any, offered: Sequence[str], actions: Sequence[str], rng: Any
    ) -> tuple[Any, float]:
        action = self.policy(context)
        if actions and logged(action, "action") not in offered:
            raise InputError(f"the policy chose {action!r:.60}, which is not on offer")
        return action, 1.0

    def learn(self, outcome: LoggedReward, actions: Sequence[str]) -> None:
        pass

    def amend(self, outcome: LoggedReward, assumed: float, actions: Sequence[str]) -> None:
        pass

    def dump(self) -> bytes:
        return b""

    def restore(self, content: bytes) -> None:
        pass


class Unavailable(Fixed):
    """Stands in for a function or an agent that another process has. It takes rewards, and cannot choose."""

    def __init__(self, name: str) -> None:
        self.name = name
