"""Tiny environments whose right answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import proctor

SMALL = {"seed": 0, "device": "cpu", "preset": False, "net_arch": (32,)}


def small(kind, env, **settings):
    """An agent that starts to learn within a few dozen steps."""
    fields = kind.schema.model_fields
    quick = {"learning_starts": 20, "batch_size": 32, "train_freq": 1}
    quick |= {"target_update_interval": 20} if kind is proctor.DQN else {}
    if "gae_lambda" in fields:
        quick = {"n_envs": 2, "n_steps": 32, "batch_size": 32, "n_epochs": 4, "n_workers": 1}
    quick = {key: value for key, value in quick.items() if key in fields} | {"learning_rate": 3e-3}
    return kind(env, **SMALL | quick | settings)


def world_for(kind):
    return "Pendulum-v1" if kind in (proctor.SAC, proctor.DDPG, proctor.TD3) else "CartPole-v1"


class Counter(gym.Env):
    """Shows 0, 1, ... `length`, pays 1 a step, and ends as told."""

    observation_space = spaces.Box(0, 100, (1,))

    def __init__(self, length=3, ending="truncated", action_space=None):
        self.length, self.ending, self.action_space = length, ending, action_space or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.count += 1
        over = self.count == self.length
        return (
            self.observe(),
            1.0,
            over and self.ending == "terminated",
            over and self.ending == "truncated",
            {},
        )

    def observe(self):
        return np.array([self.count], np.float32)


class Still(Counter):
    """Every state looks the same, so its value is 1/(1 − γ) if episodes are cut, and 1 if they end."""

    def observe(self):
        return np.ones(1, np.float32)


class Guess(gym.Env):
    """One step. `show` turns a hidden bit into an observation, and `pay` scores an action against it."""

    def __init__(self, observation_space=None, show=None, action_space=None, pay=None):
        self.observation_space = observation_space or spaces.Discrete(2)
        self.action_space = action_space or spaces.Discrete(2)
        self.show, self.pay = show or (lambda bit: bit), pay or (lambda action, bit: action == bit)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.show(self.bit), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.show(self.bit), float(self.pay(action, self.bit)), True, False, {}


class Forbidding(gym.Env):
    """Allows `allowed` of 1,400 actions, anew each step, and says so in the place named."""

    action_space = spaces.Discrete(1400)

    def __init__(self, place="info", allowed=3):
        self.place, self.allowed, plain = place, allowed, spaces.Box(0, 1, (1,))
        both = spaces.Dict({"x": plain, "action_mask": spaces.MultiBinary(1400)})
        self.observation_space = both if place == "observation" else plain
        if place == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.deal(3)

    def step(self, action):
        assert self.mask[action], "a masked action was played"
        self.count += 1
        # A final observation needs no allowed action.
        observation, info = self.deal(self.allowed if self.count < 5 else 0)
        return observation, action / 1400, self.count == 5, False, info

    def deal(self, count):
        self.mask = np.zeros(1400, np.int8)
        self.mask[self.np_random.choice(1400, count, replace=False)] = 1
        x = self.np_random.random(1, np.float32)
        observation = {"x": x, "action_mask": self.mask} if self.place == "observation" else x
        return observation, {"action_mask": self.mask} if self.place == "info" else {}


class Spoiling(Counter):
    """Gives one bad reward or observation, at the step named. Only long-lived copies get that far."""

    def __init__(self, what="reward", at=300, value=np.nan, action_space=None):
        super().__init__(10, action_space=action_space)
        self.what, self.at, self.value, self.lived = what, at, value, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.lived += 1
        if self.lived == self.at:
            observation = np.full_like(observation, self.value) if self.what == "observation" else observation
            reward = self.value if self.what == "reward" else reward
        return observation, reward, *rest
