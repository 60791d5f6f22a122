"""PPO turns the knobs. It practises on a model of the trials so far, and then plays on the server."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.stats import qmc

import proctor
from proctor.apps.database.gp_model import Array, Response
from proctor.apps.database.knobs import Point, Setting, point_of, setting_at
from proctor.apps.database.trials import Bench, Trial
from proctor.extend import generator, one_blas_thread

_TURNS = 4
_REACH = 0.6
_SCOUTS = 12
_OPTIMISM = 1.0
_WORTHWHILE = 0.03
_FIRST_PRACTICE = 8192
_PRACTICE = 2048
_PPO: dict[str, Any] = {"gamma": 0.3, "n_steps": 64, "n_epochs": 5, "learning_rate": 2e-3, "ent_coef": 0.003}


class Search:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.knobs = bench.server.knobs
        self.rng = generator("search", bench.seed)
        self.model: Response

    def run(self, trials: int, on_trial: Callable[[Trial], object]) -> Setting:
        """The setting most worth confirming, once the bench has had this many trials."""
        bench = self.bench
        scouts = qmc.LatinHypercube(len(self.knobs), seed=self.rng).random(min(_SCOUTS, trials // 3))
        for point in scouts:
            on_trial(bench.trial(setting_at(self.knobs, point)))
        self._fit()
        agent = proctor.PPO(partial(Practice, self), seed=bench.seed, device="cpu", **_PPO)
        while bench.spent < trials:
            agent.learn(_PRACTICE if agent.steps else _FIRST_PRACTICE)
            latest = max(bench.trials, key=lambda each: self._worth(each.setting))
            for turn in range(min(_TURNS, trials - bench.spent)):
                point = point_of(self.knobs, latest.setting)
                action = agent.act(state(point, self._outcome(latest)), deterministic=not turn)
                on_trial(latest := bench.trial(setting_at(self.knobs, turned(point, action))))
            self._fit()
        return self._pared(max((each.setting for each in bench.trials), key=self._worth))

    def changes(self, best: Setting, most: int) -> Setting:
        """Where a setting differs from the start: at most this many knobs, those that seem to gain most."""
        start = self.bench.start
        names = [name for name in best if best[name] != start[name]]
        names.sort(key=lambda name: self._worth({**best, name: start[name]}))
        return {name: best[name] for name in names[:most]}

    def _outcome(self, trial: Trial) -> Array:
        gains = np.clip(self.bench.gains(trial), -2, 5)
        return np.array([self.bench.reward(trial), *gains, *np.log1p(list(trial.metrics.values()))])

    def _fit(self) -> None:
        points = np.array([point_of(self.knobs, each.setting) for each in self.bench.trials])
        with one_blas_thread():
            self.model = Response(points, np.array(list(map(self._outcome, self.bench.trials))))

    def _worth(self, setting: Setting) -> float:
        """A cautious guess of its reward, by the model, which one lucky trial moves little."""
        (reward, _, busier, *_), doubt = self.model.predict(point_of(self.knobs, setting))
        return float(reward - doubt / 2 + 3 * min(0.0, busier))

    def _pared(self, best: Setting) -> Setting:
        """Each knob goes back to its start, unless that costs something."""

        def reward(setting: Setting) -> float:
            return float(self.model.predict(point_of(self.knobs, setting))[0][0])

        # A shorter timeout speeds up no query that it lets finish, so any gain seen in it is noise.
        for knob in (each for each in self.knobs if each.unit == "s"):
            if knob.place(best[knob.name]) <= knob.place(start := self.bench.start[knob.name]):
                best = {**best, knob.name: start}
        least = reward(best) - _WORTHWHILE
        for name in sorted(best, key=lambda name: -reward({**best, name: self.bench.start[name]})):
            if reward(simpler := {**best, name: self.bench.start[name]}) >= least:
                best = simpler
        return best


class Practice(gym.Env[Array, Array]):
    """The response model as an environment. Doubt is rewarded too, so that trials go where they teach."""

    def __init__(self, search: Search) -> None:
        self.search = search
        count = len(search.knobs)
        self.action_space = gym.spaces.Box(-1, 1, (count,), np.float64)
        self.observation_space = gym.spaces.Box(
            -np.inf, np.inf, (count + len(search.model.noise),), np.float64
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._turns = 0
        return self._visit(self.np_random.choice(self.search.model.points))[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._turns += 1
        return *self._visit(turned(self._point, action)), False, self._turns == _TURNS, {}

    def _visit(self, point: Point) -> tuple[Array, float]:
        knobs = self.search.knobs
        model = self.search.model
        self._point = point_of(knobs, setting_at(knobs, point))
        outcome, doubt = model.predict(self._point)
        seen = outcome + model.noise * self.np_random.standard_normal(len(outcome))
        return state(self._point, seen), float(outcome[0] + _OPTIMISM * doubt)


def state(point: Point, outcome: Array) -> Array:
    return np.concatenate([point, outcome])


def turned(point: Point, action: Array) -> Point:
    return np.asarray((point + _REACH * np.asarray(action)).clip(0, 1))
