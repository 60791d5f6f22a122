"""Drawing a decision's actions from the learner and the control, with their exact propensities."""

import json
import marshal
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from proctor.core.errors import InputError
from proctor.core.splits import digest
from proctor.live.learners.exploration import Distribution, Orderings
from proctor.live.values.features import logged

MAX_CANDIDATES = 100_000
_MOST_CACHED = 4096
_ITEMS: dict[bytes, str] = {}


class Candidates(NamedTuple):
    """The keys on offer in one call, and the JSON of each key with its features."""

    keys: list[Any]
    items: list[str]


class Pick(NamedTuple):
    """An action by its position in the offer, with the one that the learner `proposed`.

    `exploring` says that the learner's proposal was not the action that it expects most of. It is set in both
    arms alike, so the other decisions are still a fair comparison.
    """

    taken: int
    proposed: int | None = None
    propensity: float = 1.0
    exploring: bool = False


@dataclass(frozen=True)
class Mixture:
    """The learner has a `share` of the decisions, and a share `exploration` of its own are uniform."""

    arm: str
    share: float
    exploration: float | None
    seed: int
    number: int

    def choose(self, answer: Distribution, control: int) -> Pick:
        if not math.isclose(answer.probabilities.sum(), 1):
            raise ArithmeticError("its probabilities are not finite")
        count = len(answer.probabilities)
        chances = (1 - self._uniform(count)) * answer.probabilities + self._uniform(count) / count
        edges = chances.cumsum()
        drawn = int(edges.searchsorted(uniform_draw(self.seed, "action", self.number) * edges[-1], "right"))
        taken = drawn if self.arm == "learner" else control
        propensity = self._over_both_arms(chances[taken], taken == control)
        return Pick(taken, drawn, propensity, bool(answer.means[drawn] < answer.means.max()))

    def rank(self, answer: Orderings, control: Sequence[int]) -> list[Pick]:
        """Fill as many places as the control does. Each propensity is of that candidate at that place."""
        if not np.isfinite(answer.scores).all():
            raise ArithmeticError("its scores are not finite")
        count = len(answer.means)
        uniform = self._uniform(count)
        rng = np.random.default_rng(digest(self.seed, "ranking", self.number))
        order = rng.permutation(count) if rng.random() < uniform else answer.draw(rng)
        expected = np.sort(answer.means)[::-1]
        picks = []
        for place, usual in enumerate(control):
            drawn = int(order[place])
            taken = drawn if self.arm == "learner" else usual
            chance = (1 - uniform) * answer.chance(taken, place) + uniform / count
            exploring = bool(answer.means[drawn] < expected[place])
            picks.append(Pick(taken, drawn, self._over_both_arms(chance, taken == usual), exploring))
        return picks

    def follow(self, wanted: Sequence[int], control: Sequence[int]) -> list[Pick]:
        """Mix a fixed function's ranking with the control's."""
        picks = []
        for own, usual in zip(wanted, control, strict=True):
            taken = own if self.arm == "learner" else usual
            picks.append(Pick(taken, own, self._over_both_arms(taken == own, taken == usual)))
        return picks

    def _uniform(self, count: int) -> float:
        return min(0.04, max(0.01, 0.16 / count)) if self.exploration is None else self.exploration

    def _over_both_arms(self, chance: float, is_usual: bool) -> float:
        return min(1.0, float(self.share * chance + (1 - self.share) * is_usual))


def candidate_keys(candidates: Any) -> list[Any]:
    if isinstance(candidates, str | bytes) or not isinstance(candidates, Iterable):
        raise InputError("candidates should be a dict of keys and their features, or a list of keys")
    keys = candidates.index.tolist() if hasattr(candidates, "iloc") else list(candidates)  # type: ignore[attr-defined]
    if not 0 < len(keys) <= MAX_CANDIDATES:
        raise InputError(f"there should be from 1 to {MAX_CANDIDATES:,} candidates, not {len(keys):,}")
    return keys


def described(candidates: Any, keys: list[Any]) -> Candidates:
    """Pair each key with its features. In a list, a dict is its own features, and any other key has none."""
    if isinstance(candidates, Mapping):
        features: list[Any] = [{} if each is None else each for each in candidates.values()]
    elif hasattr(candidates, "iloc"):
        features = (
            candidates.to_dict("records")
            if candidates.ndim == 2
            else [{"value": each} for each in candidates]
        )
    else:
        features = [key if isinstance(key, Mapping) else {} for key in keys]
    items = list(map(_item, zip(keys, features, strict=True)))
    if len(set(items)) < len(items):
        raise InputError("the candidates should be all different")
    return Candidates(keys, items)


def _item(pair: tuple[Any, Any]) -> str:
    """Return a candidate as JSON, through a cache whose key takes a tenth as long to make."""
    try:
        key = marshal.dumps(pair, 2)
    except ValueError:
        return logged(pair, "candidate")
    if (item := _ITEMS.get(key)) is None:
        if len(_ITEMS) >= _MOST_CACHED:
            _ITEMS.clear()
        item = _ITEMS[key] = logged(pair, "candidate")
    return item


def control_order(default: Any, keys: Sequence[Any], count: int) -> list[int]:
    """Return the control's positions: the default's keys that are on offer, and then the order given."""
    if default is None:
        return list(range(count))
    wanted = default if isinstance(default, list | tuple) and default not in keys else [default]
    first = [keys.index(each) for each in wanted if each in keys]
    return list(dict.fromkeys([*first, *range(count)]))[:count]


def preferences(prefer: Mapping[Any, float], offered: Sequence[str]) -> list[float]:
    """Return how much each action on offer is preferred, from 0 to 1."""
    given = {logged(action, "action"): weight for action, weight in prefer.items()}
    if wrong := [action for action, weight in given.items() if not 0 <= weight <= 1]:
        raise InputError(f"the preference for {json.loads(wrong[0])!r:.60} should be from 0 to 1")
    return [given.get(each, 0.0) for each in offered]


def uniform_draw(*stream: object) -> float:
    """Return a random number that the decision's number fixes, so a restart explores as it would have."""
    return (digest(*stream) >> 10) / 2**53
