"""The kinds of learner behind a Decider: a bandit, an agent, or a policy that is fixed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from proctor.core.errors import InputError, did_you_mean
from proctor.live.learners.bandits import KINDS, Bandit
from proctor.live.learners.ridge import Array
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
    ) -> Array | tuple[Any, float]:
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
    name = "bandit"

    def __init__(self, kind: str) -> None:
        self.bandit = Bandit(kind)

    def dump(self) -> bytes:
        return self.bandit.dump()

    def restore(self, content: bytes) -> None:
        self.bandit.restore(content)

    def propose(self, context: Any, offered: Sequence[str], actions: Sequence[str], rng: Any) -> Array:
        if not offered:
            raise InputError("a bandit needs actions to choose among")
        places = {action: at for at, action in enumerate(actions)}
        return self.bandit.probabilities(context, [places[each] for each in offered])

    def learn(self, outcome: LoggedReward, actions: Sequence[str]) -> None:
        if (action := logged(outcome.action, "action")) in actions:
            self.bandit.learn(outcome.context, actions.index(action), outcome.reward, outcome.number)

    def amend(self, outcome: LoggedReward, assumed: float, actions: Sequence[str]) -> None:
        if (action := logged(outcome.action, "action")) in actions:
            self.bandit.amend(outcome.context, actions.index(action), assumed, outcome.reward, outcome.number)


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
