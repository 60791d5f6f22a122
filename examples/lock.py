"""A lock that pays only when every key is right. Chance never opens a hard one, so it needs a curriculum."""

import gymnasium as gym
import numpy as np

import proctor

KEYS, LENGTHS = 4, {"easy": 1, "medium": 4, "hard": 12}


class Dial(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 2, (KEYS,)), gym.spaces.Discrete(KEYS)

    def __init__(self, lamps):
        self.lamps = lamps

    def reset(self, *, seed=None, options=None):
        self.turn = 0
        return self.lamps[0], {}

    def step(self, key):
        right = key == (self.lamps[self.turn].argmax() + 1) % KEYS  # the key after the lit lamp
        self.turn += 1
        opened = right and self.turn == len(self.lamps)
        return (
            self.lamps[self.turn % len(self.lamps)],
            float(opened),
            opened or not right,
            False,
            {"success": opened},
        )


class Lock(proctor.Task):
    levels, max_turns = tuple(LENGTHS), max(LENGTHS.values())

    def draw(self, level, split, rng):
        lit = np.eye(KEYS)[rng.integers(KEYS, size=LENGTHS[level])]
        return (lit + rng.uniform(0, 0.3, lit.shape)).astype(np.float32)

    def env(self, problem):
        return Dial(problem)
