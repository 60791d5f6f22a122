"""Nine rooms and one distant reward. `proctor train options --env examples.rooms:Rooms --steps 400000`."""

import gymnasium as gym
import numpy as np

SIDE, LIMIT = 23, 400
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
# Walls run along lines 7 and 15, with a door in the middle of each room's side.
LINES, DOORS = np.isin(np.arange(SIDE), (7, 15)), np.isin(np.arange(SIDE), (3, 11, 19))
WALLS = (LINES[:, None] & ~DOORS) | (LINES & ~DOORS[:, None])


class Rooms(gym.Env):
    """Start anywhere in one corner room. Reaching the far corner of the opposite one pays 1."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.x, self.y), self.steps = self.np_random.integers(7, size=2).tolist(), 0
        return self.observe(), {}

    def step(self, action):
        x, y = self.x + MOVES[action][0], self.y + MOVES[action][1]
        if 0 <= x < SIDE and 0 <= y < SIDE and not WALLS[x, y]:
            self.x, self.y = x, y
        self.steps += 1
        arrived = self.x == self.y == SIDE - 1
        return self.observe(), float(arrived), arrived, self.steps >= LIMIT, {"success": arrived}

    def observe(self):
        return np.array([self.x / 11 - 1, self.y / 11 - 1], np.float32)
