"""Several environments stepped together, whatever their way of starting a new episode."""

import math
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from operator import add
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from proctor.agents.envs.action_codec import ActionCodec
from proctor.agents.envs.make import EnvSource, Vector
from proctor.agents.envs.observation_encoder import Array, ObservationEncoder
from proctor.agents.envs.task_env import RECORD
from proctor.core.episode import Group
from proctor.core.errors import InputError
from proctor.core.rollouts.step_info import BadStep, action_mask_in, rewards_in
from proctor.core.splits import digest
from proctor.core.task import Env

_LONGEST_REPLAY = 100_000
_PLAIN_NUMBERS = (float, int, np.number)
_total = np.add.reduce


class Step(NamedTuple):
    """One step of every environment. Each field is [envs, ...]."""

    next_rows: Array
    """Where the action led: at an episode's end its final observation, never the next one's first."""
    rewards: Array
    terminated: Array
    ended: Array
    valid: Array
    """False where the environment ignored the action and only reset."""


class Environments(ABC):
    """Steps several environments. `rows` are the observations to act on next, and `steps` also counts
    resets."""

    rows: Array

    def __init__(self, count: int, encoding: ObservationEncoder, actions: ActionCodec, seed: int) -> None:
        self.count = count
        self.encoding = encoding
        self.actions = actions
        self.seed = seed
        self.steps = 0
        self.finished: deque[tuple[float, int]] = deque()
        """The return and length of episodes that have ended, for the owner to take."""
        self.records: list[Group] = []
        """The records of those episodes, where the environments are a task's."""
        self.watch: Callable[[Array, Step], None] | None = None
        """A function that gets the tokens and the result of every step."""
        self.given_seeds: list[int] = []
        """The seeds of the first episodes, if they are not to come from `seed`."""
        self._totals = [0.0] * count
        self._lengths = [0] * count
        self._everywhere = np.ones(count, bool)
        self._nowhere = np.zeros(count, bool)

    def step(self, tokens: Array) -> Step:
        step = self._step(tokens)
        self.steps += self.count
        rewards = step.rewards.tolist()
        # A sum is finite only if every term is, and costs less than looking at each.
        if not math.isfinite(sum(rewards) + _total(step.next_rows, None)):
            self._blame("reward", step.rewards)
            self._blame("observation", step.next_rows)
        self._totals = totals = list(map(add, self._totals, rewards))
        self._lengths = lengths = list(map(add, self._lengths, step.valid.tolist()))
        if step.ended is not self._nowhere:
            for index in step.ended.nonzero()[0].tolist():
                self.finished.append((totals[index], lengths[index]))
                totals[index] = 0.0
                lengths[index] = 0
        if self.rows is not step.next_rows or self.encoding.mask_size:
            self.check_rows()
        if self.watch:
            self.watch(tokens, step)
        return step

    def check_rows(self) -> None:
        if not math.isfinite(_total(self.rows, None)):
            self._blame("observation", self.rows)
        if not self.encoding.mask_size:
            return
        if (stuck := self.actions.dead_ends(self.rows[:, self.encoding.mask])).any():
            raise InputError(f"step {self.steps}: environment {stuck.argmax()} has an empty action mask")

    def state(self) -> dict[str, Any]:
        return {"rows": self.rows, "totals": self._totals, "lengths": self._lengths, "own": self._state()}

    def restore(self, state: dict[str, Any]) -> bool:
        """Put the environments back in the middle of their episodes and return True, or else begin new
        episodes.
        """
        if self._restore(state["own"], state["rows"]):
            self.rows = state["rows"]
            self._totals = list(map(float, state["totals"]))
            self._lengths = list(map(int, state["lengths"]))
            return True
        self.reset()
        return False

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _step(self, tokens: Array) -> Step: ...

    @abstractmethod
    def _state(self) -> Any: ...

    @abstractmethod
    def _restore(self, state: Any, rows: Array) -> bool: ...

    def _first_seed(self, index: int) -> int:
        if self.given_seeds:
            return self.given_seeds[index]
        return digest("training", self.seed, self.steps, index) % 2**31

    def _blame(self, what: str, values: Array) -> None:
        if (bad := np.argwhere(~np.isfinite(values))).size:
            value = str(values[tuple(bad[0])]).replace("nan", "NaN")
            raise InputError(f"step {self.steps}: environment {bad[0][0]} gave a non-finite {what}: {value}")


def open_environments(
    source: EnvSource, count: int, encoding: ObservationEncoder, actions: ActionCodec, seed: int
) -> Environments:
    encoding.check_resolution()
    made = source.for_training(count)
    if isinstance(made, VectorEnv):
        return _Vectorised(made, encoding, actions, seed)
    return OneByOne(made, encoding, actions, seed)


class OneByOne(Environments):
    """Steps a list of environments. To restore an episode without pickling, it replays the actions since its
    reset.
    """

    def __init__(
        self, envs: list[Env], encoding: ObservationEncoder, actions: ActionCodec, seed: int
    ) -> None:
        super().__init__(len(envs), encoding, actions, seed)
        self.envs = envs
        self._starts: list[Any] = [None] * self.count
        self._played: deque[Array] = deque()
        """The tokens of the latest steps, as far back as the oldest episode that is under way."""
        self.results: list[Any] = []
        """What each environment's last step returned."""
        self.firsts: list[Any] = [None] * self.count
        """The observation with which each environment's episode began."""

    def reset(self) -> None:
        self.rows = np.empty((self.count, self.encoding.size), self.encoding.dtype)
        for index in range(self.count):
            self._begin(index, self._first_seed(index))
        self.check_rows()

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _step(self, tokens: Array) -> Step:
        next_rows = np.empty_like(self.rows)
        vector_shape = self.encoding.vector_shape
        rewards = []
        over = []
        self.results = results = []
        for index, action in enumerate(self.actions.each(tokens)):
            observation, reward, is_terminal, is_cut, info = result = self.envs[index].step(action)
            results.append(result)
            if not isinstance(reward, _PLAIN_NUMBERS) or "rewards" in info:
                reward = self._reward(index, reward, info)
            rewards.append(reward)
            if type(observation) is np.ndarray and observation.shape == vector_shape:
                next_rows[index] = observation
            else:
                self._write(next_rows[index], index, observation, info)
            if is_terminal or is_cut:
                over.append(index)
        self._played.append(tokens)
        if len(self._played) > _LONGEST_REPLAY:
            self._played.popleft()
        self.rows = next_rows
        terminated = ended = self._nowhere
        if over:
            self.rows = next_rows.copy()
            terminated = ended.copy()
            ended = ended.copy()
            for index in over:
                _, _, terminated[index], _, info = results[index]
                ended[index] = True
                if RECORD in info:
                    self.records.append(info[RECORD])
                self._begin(index)
            for _ in range(len(self._played) - max(self._lengths) - 1):
                self._played.popleft()
        return Step(next_rows, np.array(rewards, np.float32), terminated, ended, self._everywhere)

    def _reward(self, index: int, reward: Any, info: dict[str, Any]) -> float:
        try:
            total = sum(rewards_in(reward, info).values())
        except BadStep as error:
            raise InputError(f"step {self.steps}: environment {index}: {error}") from None
        if (
            isinstance(reward, _PLAIN_NUMBERS)
            and reward
            and not math.isclose(reward, total, rel_tol=1e-4, abs_tol=1e-6)
        ):
            warnings.warn(
                "info['rewards'] does not add up to the step's reward, and is learned in its place",
                stacklevel=1,
            )
        return total

    def _begin(self, index: int, seed: int | None = None) -> None:
        env = self.envs[index]
        self._starts[index] = env.np_random.bit_generator.state if seed is None else seed
        self.firsts[index], info = env.reset(seed=seed)
        self._write(self.rows[index], index, self.firsts[index], info)

    def _write(self, row: Array, index: int, observation: Any, info: dict[str, Any]) -> None:
        mask = action_mask_in(self.envs[index], observation, info) if self.encoding.mask_size else None
        self.encoding.write(row, observation, mask)

    def _state(self) -> Any:
        played = np.array(self._played, np.float32).reshape(-1, self.count, self.actions.tokens)
        return [
            (start, played[max(0, len(played) - length) :, index])
            for index, (start, length) in enumerate(zip(self._starts, self._lengths, strict=True))
        ]

    def _restore(self, state: Any, rows: Array) -> bool:
        if (
            not isinstance(state, list)
            or (longest := max(len(played) for _, played in state)) >= _LONGEST_REPLAY
        ):
            return False
        together = np.zeros((longest, self.count, self.actions.tokens), np.float32)
        self._played = deque(together)
        self.rows = np.empty_like(rows)
        for index, (start, played) in enumerate(state):
            self._begin(index, start if isinstance(start, int) else 0)
            if not isinstance(start, int):
                self.envs[index].np_random.bit_generator.state = start
                self._begin(index)
            for action in self.actions.each(played.reshape(-1, self.actions.tokens)):
                observation, _, terminated, truncated, info = self.envs[index].step(action)
                if terminated or truncated:
                    return False
                self._write(self.rows[index], index, observation, info)
            together[longest - len(played) :, index] = played.reshape(-1, self.actions.tokens)
        return np.array_equal(self.rows, rows)


class _Vectorised(Environments):
    """A VectorEnv in any autoreset mode. It can be restored if its whole state is plain attributes."""

    def __init__(self, env: Vector, encoding: ObservationEncoder, actions: ActionCodec, seed: int) -> None:
        super().__init__(env.num_envs, encoding, actions, seed)
        self.env = env
        self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))

    def reset(self) -> None:
        self.rows = self._rows(*self.env.reset(seed=self._first_seed(0)))
        self._resetting = ~self._everywhere
        self.check_rows()

    def close(self) -> None:
        self.env.close()

    def _step(self, tokens: Array) -> Step:
        observations, rewards, terminated, truncated, info = self.env.step(self.actions.batched(tokens))
        if "rewards" in info:
            components = (values for name, values in info["rewards"].items() if not name.startswith("_"))
            rewards = np.where(info.get("_rewards", True), sum(components), rewards)
        self.rows = next_rows = self._rows(observations, info)
        ended = terminated | truncated
        valid = self._everywhere
        if self.mode == AutoresetMode.NEXT_STEP:
            valid = ~self._resetting
            self._resetting = ended
            if self.encoding.mask_size:
                # The action on a final observation is ignored, so its mask may well be empty.
                self.rows = next_rows.copy()
                self.rows[ended, self.encoding.mask] = 1
        elif ended.any() and self.mode == AutoresetMode.SAME_STEP:
            next_rows = next_rows.copy()
            masks = action_mask_in(None, None, info.get("final_info", {}))
            for index in np.flatnonzero(ended):
                self.encoding.write(
                    next_rows[index], info["final_obs"][index], None if masks is None else masks[index]
                )
        elif ended.any():
            fresh = self._rows(*self.env.reset(options={"reset_mask": ended}))
            self.rows = np.where(ended[:, None], fresh, next_rows)
        return Step(next_rows, rewards.astype(np.float32) * valid, terminated, ended, valid)

    def _rows(self, observations: Any, info: dict[str, Any]) -> Array:
        return self.encoding.rows(observations, self.count, action_mask_in(None, observations, info))

    def _state(self) -> Any:
        if self.env is not self.env.unwrapped or hasattr(self.env, "env_fns"):
            return None
        plain = {
            key: value for key, value in vars(self.env).items() if isinstance(value, np.ndarray | int | float)
        }
        return {
            "plain": plain,
            "random": self.env.np_random.bit_generator.state,
            "resetting": self._resetting,
        }

    def _restore(self, state: Any, rows: Array) -> bool:
        self.env.reset(seed=0)
        if not isinstance(state, dict) or not state["plain"].keys() <= vars(self.env).keys():
            return False
        vars(self.env).update(state["plain"])
        self.env.np_random.bit_generator.state = state["random"]
        self._resetting = state["resetting"]
        return True
