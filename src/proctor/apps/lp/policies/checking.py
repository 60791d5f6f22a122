"""This module holds the environment in which a policy chooses which hypotheses to check, under a budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor import Candidates, Choice
from proctor.apps.lp.causes.diagnosis import FEATURES, Diagnosis
from proctor.apps.lp.causes.truth import merits
from proctor.apps.lp.model.model import Floats, Indices
from proctor.apps.lp.policies.cause_ranker import CauseRanker
from proctor.apps.lp.programs.cases import BUDGET, SHORTAGE, Case

SOLVES = 3
CHECKING_FEATURES = FEATURES + 7
OBSERVATIONS: spaces.Space[Any] = spaces.Dict({
    "moves": Candidates(CHECKING_FEATURES),
    # The hypotheses of one cause share a number.
    "lines": spaces.Sequence(spaces.Box(0, np.inf, (), np.int64), stack=True),
})  # fmt: skip
ACTIONS = Choice("moves")
_MOST_OFFERED = 12


class Beliefs:
    """This caches the ranker's probabilities for one model, after each set of checks."""

    def __init__(self, diagnosis: Diagnosis, ranker: CauseRanker) -> None:
        self.diagnosis = diagnosis
        self.after: Callable[[frozenset[int]], Floats] = cache(partial(ranker.probabilities, diagnosis))

    def of_causes(self, checked: frozenset[int]) -> Floats:
        """Return for each hypothesis the probability of its whole cause."""
        places = self.diagnosis.places
        return np.bincount(places, self.after(checked)).astype(float)[places]

    def answer(self, checked: frozenset[int]) -> int:
        """Return the likeliest hypothesis of the likeliest cause."""
        return int(np.lexsort((self.after(checked), self.of_causes(checked)))[-1])

    def offered(self, checked: frozenset[int]) -> Indices:
        """Return the likeliest hypotheses that a solve could test, or the shortage if there is none."""
        order = np.argsort(-self.after(checked), kind="stable").tolist()
        unchecked = [index for index in order if self.diagnosis.needs_a_solve(index) and index not in checked]
        return np.array(sorted(unchecked[:_MOST_OFFERED]) or [self.diagnosis.shortage])

    def observe(self, checked: frozenset[int]) -> dict[str, NDArray[Any]]:
        offered = self.offered(checked)
        own = self.after(checked)
        causes = self.of_causes(checked)
        places = self.diagnosis.places
        beliefs = [
            own,
            np.log(own + 1e-6) / 4,
            np.log((own + 1e-6) / (own[offered].max() + 1e-6)) / 2,
            causes,
            causes == causes.max(),
            np.isin(places, places[list(checked)]),
            np.full(len(own), len(checked) / SOLVES),
        ]
        rows = np.column_stack([self.diagnosis.features(checked), *beliefs]).astype(np.float32)
        return {"moves": rows[offered], "lines": np.unique(places[offered], return_inverse=True)[1]}


@dataclass(frozen=True, eq=False)
class CauseProblem:
    case: Case
    ranker: CauseRanker

    @cached_property
    def beliefs(self) -> Beliefs:
        return Beliefs(Diagnosis(self.case.broken, BUDGET), self.ranker)

    @cached_property
    def merits(self) -> Floats:
        return np.array(
            merits(self.beliefs.diagnosis, self.case.targets, is_shortage=self.case.kind == SHORTAGE)
        )


class CheckingEnv(gym.Env[dict[str, NDArray[Any]], int]):
    """An action checks one hypothesis with one solve. After the last, the ranker's answer is judged."""

    observation_space = OBSERVATIONS
    action_space = ACTIONS

    def __init__(self, problem: CauseProblem) -> None:
        self._problem = problem
        self.beliefs = problem.beliefs
        self.checked: frozenset[int] = frozenset()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.checked = frozenset()
        return self.beliefs.observe(self.checked), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        diagnosis = self.beliefs.diagnosis
        index = int(self.beliefs.offered(self.checked)[action])
        if diagnosis.needs_a_solve(index):
            self.checked |= {index}
        info: dict[str, Any] = {"rewards": {}, "note": f"check: {diagnosis.hypotheses[index].text}"}
        is_over = len(self.checked) == SOLVES or not diagnosis.needs_a_solve(index)
        if is_over:
            info |= self._verdict()
        return self.beliefs.observe(self.checked), sum(info["rewards"].values()), is_over, False, info

    def _verdict(self) -> dict[str, Any]:
        """Pay for the answer's merit, and for the merit that the ranker expects, which varies less."""
        known = np.append(self._problem.merits[:-1], 0.0) / 2
        answer = self.beliefs.answer(self.checked)
        return {
            "rewards": {
                "answer": float(known[answer]),
                "belief": float(known @ self.beliefs.after(self.checked)),
            },
            "success": bool(known[answer] > 0),
            "metrics": {"exact": float(known[answer] == 1), "solves": len(self.checked)},
        }


def by_ranking(env: CheckingEnv, observation: Any, rng: np.random.Generator) -> int:
    """Check the hypothesis that the ranker finds likeliest."""
    return _best(env, env.beliefs.after(env.checked))


def by_heuristic(env: CheckingEnv, observation: Any, rng: np.random.Generator) -> int:
    """Check the hypothesis that the hand-written score finds likeliest."""
    return _best(env, env.beliefs.diagnosis.scores)


def at_random(env: CheckingEnv, observation: Any, rng: np.random.Generator) -> int:
    return int(rng.integers(len(observation["moves"])))


def _best(env: CheckingEnv, scores: Sequence[float] | Floats) -> int:
    return int(np.asarray(scores)[env.beliefs.offered(env.checked)].argmax())
