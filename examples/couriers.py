"""A task of your own: send a courier to each order as it comes. `proctor train examples/couriers.yaml`."""

import gymnasium as gym
import numpy as np

import proctor


class Shift(gym.Env):
    observation_space = proctor.Candidates(features=4)  # for each free courier: its (x, y) and the order's
    action_space = proctor.Choice()

    def __init__(self, couriers, orders):
        self.couriers, self.orders = couriers, orders

    def reset(self, *, seed=None, options=None):
        self.free, self.waiting = self.couriers, self.orders
        return self.observe(), {}

    def step(self, action):
        distance = np.linalg.norm(self.free[action] - self.waiting[0])
        self.free, self.waiting = np.delete(self.free, action, axis=0), self.waiting[1:]
        return self.observe(), -distance, len(self.waiting) == 0, False, {}

    def observe(self):
        return np.hstack([self.free, self.waiting[:1].repeat(len(self.free), axis=0)])


class Couriers(proctor.Task):
    def __init__(self, orders: int = 5):
        self.orders = orders

    def draw(self, level, split, rng):
        return rng.uniform(-2, 2, (2, self.orders, 2)).astype(np.float32)

    def env(self, problem):
        return Shift(*problem)

    def baselines(self):
        return {
            "nearest": lambda env, seen, rng: np.linalg.norm(seen[:, :2] - seen[:, 2:], axis=1).argmin(),
            "random": lambda env, seen, rng: rng.integers(len(seen)),
        }
