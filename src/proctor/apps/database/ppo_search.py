"""PPO searches the knobs. It trains on a surrogate model of the trials, and then acts on the server."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.stats import qmc

import proctor
from proctor.apps.database.gp_model import Array, GPSurrogate
from proctor.apps.database.knobs import Point, Setting, point_of, setting_at
from proctor.apps.database.trials import Trial, TrialRunner
from proctor.extend import generator, one_blas_thread

_EPISODE_STEPS = 4
_STEP_SIZE = 0.6
_INITIAL_TRIALS = 12
_UCB_WEIGHT = 1.0
_WORTHWHILE = 0.03
_FIRST_PPO_STEPS = 8192
_PPO_STEPS = 2048
_PPO: dict[str, Any] = {"gamma": 0.3, "n_steps": 64, "n_epochs": 5, "learning_rate": 2e-3, "ent_coef": 0.003}


class PPOSearch:
    def __init__(self, runner: TrialRunner) -> None:
        self.runner = runner
        self.knobs = runner.server.knobs
        self.rng = generator("search", runner.seed)
        self.model: GPSurrogate

    def run(self, trials: int, on_trial: Callable[[Trial], object]) -> Setting:
        """Search until there have been this many trials, and return the setting most worth confirming."""
        runner = self.runner
        initial_design = qmc.LatinHypercube(len(self.knobs), seed=self.rng).random(
            min(_INITIAL_TRIALS, trials // 3)
        )
        for point in initial_design:
            on_trial(runner.trial(setting_at(self.knobs, point)))
        self._fit()
        agent = proctor.PPO(partial(SurrogateEnv, self), seed=runner.seed, device="cpu", **_PPO)
        while runner.spent < trials:
            agent.learn(_PPO_STEPS if agent.steps else _FIRST_PPO_STEPS, progress_bar=False)
            latest = max(runner.trials, key=lambda each: self._lower_bound(each.setting))
            for turn in range(min(_EPISODE_STEPS, trials - runner.spent)):
                point = point_of(self.knobs, latest.setting)
                action = agent.act(state(point, self._outcome(latest)), deterministic=not turn)
                on_trial(latest := runner.trial(setting_at(self.knobs, apply_action(point, action))))
            self._fit()
        return self._simplified(max((each.setting for each in runner.trials), key=self._lower_bound))

    def changes(self, best: Setting, most: int) -> Setting:
        """Return the `most` knobs in which a setting differs from the start and seems to gain most."""
        start = self.runner.start
        names = [name for name in best if best[name] != start[name]]
        names.sort(key=lambda name: self._lower_bound({**best, name: start[name]}))
        return {name: best[name] for name in names[:most]}

    def _outcome(self, trial: Trial) -> Array:
        gains = np.clip(self.runner.gains(trial), -2, 5)
        return np.array([self.runner.reward(trial), *gains, *np.log1p(list(trial.metrics.values()))])

    def _fit(self) -> None:
        points = np.array([point_of(self.knobs, each.setting) for each in self.runner.trials])
        with one_blas_thread():
            self.model = GPSurrogate(points, np.array(list(map(self._outcome, self.runner.trials))))

    def _lower_bound(self, setting: Setting) -> float:
        """Return a pessimistic estimate of the setting's reward, which one lucky trial moves little."""
        (reward, _, busier, *_), error = self.model.predict(point_of(self.knobs, setting))
        return float(reward - error / 2 + 3 * min(0.0, busier))

    def _simplified(self, best: Setting) -> Setting:
        """Put each knob back to its start, unless the model says that this costs reward."""

        def reward(setting: Setting) -> float:
            return float(self.model.predict(point_of(self.knobs, setting))[0][0])

        # A shorter timeout speeds up no query that it lets finish, so any gain seen in it is noise.
        for knob in (each for each in self.knobs if each.unit == "s"):
            if knob.to_unit(best[knob.name]) <= knob.to_unit(start := self.runner.start[knob.name]):
                best = {**best, knob.name: start}
        least = reward(best) - _WORTHWHILE
        for name in sorted(best, key=lambda name: -reward({**best, name: self.runner.start[name]})):
            if reward(simpler := {**best, name: self.runner.start[name]}) >= least:
                best = simpler
        return best


class SurrogateEnv(gym.Env[Array, Array]):
    """The surrogate model as an environment. Uncertainty is rewarded too, as in UCB, to explore."""

    def __init__(self, search: PPOSearch) -> None:
        self.search = search
        count = len(search.knobs)
        self.action_space = gym.spaces.Box(-1, 1, (count,), np.float64)
        self.observation_space = gym.spaces.Box(
            -np.inf, np.inf, (count + len(search.model.noise),), np.float64
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._visit(self.np_random.choice(self.search.model.points))[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._steps += 1
        return *self._visit(apply_action(self._point, action)), False, self._steps == _EPISODE_STEPS, {}

    def _visit(self, point: Point) -> tuple[Array, float]:
        knobs = self.search.knobs
        model = self.search.model
        self._point = point_of(knobs, setting_at(knobs, point))
        outcome, error = model.predict(self._point)
        seen = outcome + model.noise * self.np_random.standard_normal(len(outcome))
        return state(self._point, seen), float(outcome[0] + _UCB_WEIGHT * error)


def state(point: Point, outcome: Array) -> Array:
    return np.concatenate([point, outcome])


def apply_action(point: Point, action: Array) -> Point:
    return np.asarray((point + _STEP_SIZE * np.asarray(action)).clip(0, 1))
