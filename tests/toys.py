"""Small tasks whose right answers are known."""

import os
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

import proctor
from proctor.core.nets.networks import mlp


class AimEnv(gym.Env):
    """Pick the marked one of a few targets, and aim at its position. Two shots."""

    observation_space = spaces.Dict({"targets": proctor.Candidates(2), "wind": spaces.Box(-1, 1, (1,))})
    action_space = spaces.Dict({"aim": spaces.Box(-2, 6, (1,)), "target": proctor.Choice("targets")})

    def __init__(self, rounds):
        self.rounds = rounds

    def reset(self, *, seed=None, options=None):
        self.shot, self.hits = 0, 0
        return self.observe(), {}

    def observe(self):
        return {"targets": self.rounds[min(self.shot, 1)], "wind": np.zeros(1, np.float32)}

    def step(self, action):
        marked, position = self.rounds[self.shot][action["target"]]
        error = abs(action["aim"][0] - (2 + 3 * position))
        self.shot, self.hits = self.shot + 1, self.hits + (marked > 0 and error < 0.6)
        info = {"rewards": {"target": float(marked > 0), "aim": -error / 4}, "metrics": {"error": error}}
        return self.observe(), 0.0, self.shot == 2, False, info | {"success": self.hits == 2}


class Aim(proctor.Task):
    levels = ("few", "many")

    def __init__(self, clumsiness: float = 0.0):
        self.clumsiness = clumsiness
        self.guesser = torch.nn.Sequential(mlp(1, 8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 1))

    def draw(self, level, split, rng):
        rounds = []
        for count in rng.integers(2, 4 if level == "few" else 9, 2):
            marks = rng.permutation([1] + [-1] * (count - 1))
            rounds.append(np.column_stack([marks, rng.uniform(-1, 1, count)]).astype(np.float32))
        return rounds

    def env(self, problem):
        return AimEnv(problem)

    def expert(self):
        def act(env, observation, rng):
            targets = observation["targets"]
            target = int(targets[:, 0].argmin() if rng.random() < self.clumsiness else targets[:, 0].argmax())
            return {"target": target, "aim": 2 + 3 * targets[target, 1:]}

        return act

    def stages(self):
        def loss(examples):
            positions = torch.tensor(examples).unsqueeze(1).to(self.guesser[-1].weight)
            return (self.guesser(positions) - 2 * positions).square().mean()

        return [proctor.Stage("guesser", self.guesser, lambda problem, rng: problem[0][:, 1].tolist(), loss)]


class Mortal(Aim):
    """Signals the run's process after as many draws as the environment variable says."""

    draws = 0

    def draw(self, level, split, rng):
        Mortal.draws += 1
        name, after = os.environ.get("SIGNAL_AFTER", "none:-1").split(":")
        if Mortal.draws == int(after):
            os.kill(os.getpgrp(), getattr(signal, name))
        return super().draw(level, split, rng)


class Doomed(Aim):
    """On a node that has the environment variable, it kills its worker, and later the node."""

    draws = 0

    def draw(self, level, split, rng):
        Doomed.draws += 1
        if Doomed.draws == 20 and (graves := os.environ.get("GRAVES")):
            worker, node = Path(graves, "worker"), Path(graves, "node")
            if worker.exists():
                node.touch()
                os.kill(os.getppid(), signal.SIGKILL)
            worker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().draw(level, split, rng)


class Slim(torch.nn.Linear):
    def forward(self, batch):
        return super().forward(batch["targets"])


class Thrifty(Aim):
    """With a network small enough for the stored run, which needs it to stay as it is."""

    def network(self):
        return Slim(2, 3)


class Dice(proctor.Task):
    """So few problems that random streams alone would repeat them in every split."""

    def __init__(self, faces: int = 60, reward: float | str = 1.0):
        self.faces, self.reward = faces, float(reward)

    def draw(self, level, split, rng):
        return int(rng.integers(self.faces))

    def env(self, problem):
        return Endless(self.reward)

    max_turns = 3


class Endless(gym.Env):
    """Never ends, and writes every observation into one buffer."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, reward):
        self.reward, self.buffer = reward, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        return self.buffer, {}

    def step(self, action):
        self.buffer += 1
        return self.buffer, self.reward, False, False, {}


def small_recipe(task="tests.toys:Aim"):
    """Every stage, in about a second."""
    return {
        "task": {"name": task, "clumsiness": 0.2},
        "batch": 2,
        "stages": {"guesser": {"problems": 40, "validation_problems": 8, "epochs": 3}},
        "demonstrations": {"problems": 80, "validation_problems": 10},
        "cloning": {"epochs": 3, "batch_size": 16},
        "grpo": {
            "steps": 9,
            "groups": 4,
            "validate_every": 4,
            "checkpoint_every": 2,
            "validation_problems": 6,
        },
        "exam": {"episodes": 20},
    }


def results_of(run):
    """The bytes of everything in a run that a repeat must reproduce."""
    files = [*run.rglob("*.safetensors"), run / "metrics.jsonl", run / "exam.json", run / "report.html"]
    return {str(path.relative_to(run)): path.read_bytes() for path in files}
