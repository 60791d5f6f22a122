"""A Decider's arguments. Those that are given are kept in its store, and the rest come from there."""

import math
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from proctor.core.errors import InputError, did_you_mean
from proctor.live.deployment.canary import Rules
from proctor.live.values.features import logged
from proctor.live.values.records import STAGES, Stage
from proctor.runs.recipes import validate

MAX_ACTIONS = 1000
"""The most that are active at once."""


class Arguments(BaseModel):
    """The last value that any program gave for each argument. Actions and the default are as JSON."""

    actions: list[str] = []
    learner: str | None = None
    """A bandit's name or a run's path. It is None for a function or an agent, which cannot be stored."""
    control: bool = False
    """Whether there is a default."""
    default: str | None = None
    """None also for a default that is a function."""
    rollout: Stage | None = None
    """The stage at which the store began."""
    seed: int | None = None
    exploration: float | None = None
    retention: float | None = None
    patience: float | None = None
    missing_reward: float | Literal["ignore", "auto"] | None = None

    @property
    def stated_silence(self) -> float | None:
        """The reward of a decision that gets none, where the program has said what it is."""
        if self.missing_reward is None:
            return None if self.patience is None else 0.0
        return None if isinstance(self.missing_reward, str) else self.missing_reward


def checked_arguments(arguments: Mapping[str, Any], rules: Mapping[str, Any]) -> dict[str, Any]:
    """Check the arguments that are not None, and return them as they are stored, with `rules` among them."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if given.get("rollout", "full") not in STAGES:
        raise InputError(
            f"there is no rollout '{given['rollout']}'; {did_you_mean(str(given['rollout']), STAGES)}"
        )
    if not 0 <= given.get("exploration", 0) <= 1:
        raise InputError(f"exploration should be from 0 to 1, not {given['exploration']}")
    if "actions" in given:
        given["actions"] = listed_actions(given["actions"])
    if "learner" in given:
        given["learner"] = _learner_name(given["learner"])
    if "default" in given:
        given["default"] = None if callable(given["default"]) else logged(given["default"], "default")
        given["control"] = True
    for name in given.keys() & {"retention", "patience"}:
        given[name] = _seconds(name, given[name])
    checked = validate(Arguments, given, "Decider").model_dump(exclude_unset=True)
    if isinstance(missing := checked.get("missing_reward"), float) and not math.isfinite(missing):
        raise InputError(f"missing_reward should be a finite number, 'ignore' or 'auto', not {missing}")
    return checked | {"rules": validate(Rules, rules, "Decider").model_dump(exclude_unset=True)}


def listed_actions(actions: Iterable[Any]) -> list[str]:
    """Return each action as JSON."""
    named = [logged(each, "action") for each in ([actions] if isinstance(actions, str) else actions)]
    if not 0 < len(named) <= MAX_ACTIONS or len(set(named)) < len(named):
        raise InputError(f"there should be from 1 to {MAX_ACTIONS:,} actions, all different")
    return named


def _learner_name(learner: Any) -> str | None:
    if not isinstance(learner, str | Path):
        return None
    return str(Path(learner).absolute()) if Path(learner).is_dir() else str(learner).lower()


def _seconds(what: str, span: Any) -> float | None:
    """Return a span in seconds, or None for an endless one."""
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if isinstance(seconds, str) or not seconds >= 0:
        raise InputError(f"{what} should be a number of seconds, not {span!r}")
    return None if math.isinf(seconds) else float(seconds)
