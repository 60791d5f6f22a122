"""The agents' returns, speed and memory, beside Stable-Baselines3. Timed figures need a quiet machine."""

import math
import resource
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from benchmarks import agents_mujoco as mujoco, agents_peer as peer
from benchmarks.agents_ablation import ABLATIONS, ablation
from benchmarks.figures import Figure, Measurement, in_parallel, interval, main
from benchmarks.peers import CASES, Case, Peer
from benchmarks.runs import SEEDS
from proctor.agents.algorithms.options import OptionsSettings
from proctor.agents.algorithms.ppo_updater import PPOSettings
from proctor.agents.registry import AGENTS
from proctor.agents.settings import preset_for
from proctor.core.nets.device import threads
from proctor.core.splits import seeds_for
from proctor.core.task import Split
from proctor.exam.statistics import estimate

CHECKS, TURNS = 50, 10
ROOMS, ROOMS_STEPS = "examples.rooms:Rooms", 400_000
ROOMS_SEEDS = range(8)
"""A run finds the goal or does not, so three seeds say little."""

# fmt: off
# The environment, the steps in a turn, the target, the settings of both, and those that make ours equal.
EQUAL: dict[str, tuple[str, int, float, dict[str, Any], dict[str, Any]]] = {
    "ppo": ("CartPole-v1", 8192, 3.5,
            {"n_envs": 16, "n_steps": 128, "batch_size": 512, "n_epochs": 4, "learning_rate": 3e-4},
            {"normalize_observations": False, "normalize_rewards": False}),
    "dqn": ("CartPole-v1", 2000, 5.0,
            {"batch_size": 32, "train_freq": 4, "learning_rate": 1e-4, "target_update_interval": 1000},
            {"double": False, "loss": "huber", "schedule_steps": 22_000}),
    "sac": ("Pendulum-v1", 100, 3.0, {"batch_size": 256, "net_arch": [256, 256]}, {}),
}
# fmt: on


def mean_return(agent: Any, env: str, split: Split, episodes: int = 100) -> float:
    """Deterministic play of the same episodes, by the same code, for ours and for the peer."""
    from examples.rooms import Rooms

    envs: list[Any] = [Rooms() if env == ROOMS else gym.make(env) for _ in range(episodes)]
    seeds = seeds_for(split, episodes, "benchmark")
    observations = np.array([each.reset(seed=seed)[0] for each, seed in zip(envs, seeds, strict=True)])
    live, total, state = set(range(episodes)), 0.0, None
    while live:
        actions, state = agent.predict(observations, state=state, deterministic=True)
        for index in list(live):
            observations[index], reward, terminated, truncated, _ = envs[index].step(actions[index])
            total += float(reward)
            live -= {index} if terminated or truncated else set()
    return total / episodes


def returns(case: Case, data: Path) -> Iterator[Figure]:
    """The last weights of a run of the preset's own length, with no choice among checkpoints."""
    steps = preset_for(case.agent, case.env)["schedule_steps"]
    scores = in_parallel(partial(_final_return, case.agent, case.env, steps, {}), SEEDS)
    met = median(scores) >= case.goal and steps <= case.budget
    details = {"steps": steps, "by_seed": scores, "mean": interval(estimate(scores))}
    target = f">= {case.goal} within {case.budget:,} steps"
    yield Figure(f"return_{case.name}", median(scores), case.published, target, met, details)


def peer_returns(case: Case, data: Path) -> Iterator[Figure]:
    scores = in_parallel(partial(_peer_return, case), SEEDS)
    details = {"steps": case.budget, "by_seed": scores}
    yield Figure(f"sb3_return_{case.name}", median(scores), case.published, "for comparison", True, details)


def options(data: Path) -> Iterator[Figure]:
    """Flat PPO gets its own defaults, the options agent's, and those with more entropy. Its best counts."""
    same = OptionsSettings().model_dump(include=set(PPOSettings.model_fields) - {"schedule_steps"})
    ours = in_parallel(partial(_final_return, "options", ROOMS, ROOMS_STEPS, {}), ROOMS_SEEDS)
    flat = {
        name: in_parallel(
            partial(_final_return, "ppo", ROOMS, ROOMS_STEPS, settings), ROOMS_SEEDS if settings else SEEDS
        )
        for name, settings in {"defaults": {}, "same": same, "entropy": same | {"ent_coef": 0.1}}.items()
    }
    best = max(map(fmean, flat.values()))
    details = {"by_seed": ours, "mean": interval(estimate(ours)), "flat": flat}
    yield Figure("options_success", fmean(ours), best, "above flat PPO", fmean(ours) > best, details)


def speed(agent: str, device: str, data: Path) -> Iterator[Figure]:
    """Measure steps a second on one thread and the same Python environments. The two libraries take turns."""
    if device == "cuda" and not torch.cuda.is_available():
        return
    env, steps, target, shared, own = EQUAL[agent]
    rates = []
    with threads(1):
        for seed in SEEDS:
            # By its id, ours would get Gymnasium's vectorised CartPole, which the peer cannot use.
            plain = partial(gym.make, env)
            ours = AGENTS[agent](plain, seed=seed, device=device, preset=False, threads=1, **shared, **own)
            pair = (
                ours.learn(max(steps, 200)),
                Peer(agent, env, seed, device, **shared).learn(max(steps, 200)),
            )
            turns = [[_timed(each, steps, device) for each in pair] for _ in range(TURNS)]
            rates.append([done / seconds for done, seconds in np.sum(turns, axis=0)])
    ratios = [float(ours / theirs) for ours, theirs in rates]
    name, target = (f"speed_{agent}", target) if device == "cpu" else (f"speed_{agent}_gpu", 6.0)
    details = {"steps_a_second": np.median(rates, axis=0).tolist(), "by_seed": ratios}
    yield Figure(name, median(ratios), 1.0, f">= {target}x", median(ratios) >= target, details)


def manual_gradients(data: Path) -> Iterator[Figure]:
    """Measure how much quicker each agent is with its manual gradients than with torch's autograd alone."""
    gains = {}
    with threads(1):
        for agent, (env, steps, _, shared, own) in EQUAL.items():
            settings = {"seed": 0, "device": "cpu", "preset": False, "threads": 1, **shared, **own}
            pair = [
                AGENTS[agent](partial(gym.make, env), manual_gradients=manual, **settings).learn(200)
                for manual in (True, False)
            ]
            seconds = np.sum([[_timed(each, steps, "cpu")[1] for each in pair] for _ in range(3)], axis=0)
            gains[agent] = seconds[1] / seconds[0]
    yield Figure("manual_gradients", min(gains.values()), 1.0, "> 1x", min(gains.values()) > 1, gains)


def wall_time(case: Case, data: Path) -> Iterator[Figure]:
    """From construction until validation first reaches the goal. The validation itself is not timed."""
    found = in_parallel(
        partial(_seconds_to_goal, case), [(is_peer, seed) for is_peer in (True, False) for seed in SEEDS]
    )
    seconds = [found[len(SEEDS) :], found[: len(SEEDS)]]
    ours, theirs = map(median, seconds)
    details = {"seconds": [ours, theirs], "by_seed": seconds}
    yield Figure(f"wall_time_{case.name}", theirs / ours, 1.0, ">= 5x", theirs / ours >= 5, details)


def memory(data: Path) -> Iterator[Figure]:
    """The growth of the peak resident size between one usual run's length and ten."""
    cases = [("sac", "Pendulum-v1"), ("dqn", "CartPole-v1"), ("ppo", "CartPole-v1")]
    growths = dict(zip((agent for agent, _ in cases), in_parallel(_growth, cases, fresh=True), strict=True))
    most = max(growths.values())
    yield Figure("memory_growth_mb", most, None, "< 2", most < 2, growths)


def _final_return(agent: str, env: str, steps: int, settings: dict[str, Any], seed: int) -> float:
    learner = AGENTS[agent](env, seed=seed, device="cpu", schedule_steps=steps, **settings)
    return mean_return(learner.learn(steps), env, "exam")


def _peer_return(case: Case, seed: int) -> float:
    assert case.zoo is not None
    return mean_return(Peer(case.agent, case.env, seed, **case.zoo).learn(case.budget), case.env, "exam")


def _timed(agent: Any, steps: int, device: str) -> tuple[int, float]:
    """On a CPU, count the time of all threads, which other work on the machine does not add to."""
    clock = time.process_time if device == "cpu" else time.perf_counter
    before = agent.steps
    start = clock()
    agent.learn(steps)
    return agent.steps - before, clock() - start


def _seconds_to_goal(case: Case, job: tuple[bool, int]) -> float:
    """A run that never gets there counts as its whole length if it is the peer's, and as endless if ours."""
    is_peer, seed = job

    def make(env: str, **options: Any) -> Any:
        if is_peer:
            return Peer(case.agent, env, **options, **case.zoo or {})
        return AGENTS[case.agent](partial(gym.make, env), preset=True, **options)

    make(case.env, seed=0, device="cpu").learn(1)  # so that neither pays for its imports
    start, checked, reached = time.perf_counter(), 0, False

    def check(agent: Any) -> bool:
        nonlocal start, checked, reached
        if (due := agent.steps * CHECKS // case.budget) > checked:
            checked, pause = due, time.perf_counter()
            is_near = mean_return(agent, case.env, "validation", 10) >= case.goal - abs(case.goal) / 2
            reached = is_near and mean_return(agent, case.env, "validation") >= case.goal
            start += time.perf_counter() - pause
        return not reached

    make(case.env, seed=seed, device="cpu").learn(case.budget, check)
    return time.perf_counter() - start if reached or is_peer else math.inf


def _growth(case: tuple[str, str]) -> float:
    kind, usual = AGENTS[case[0]], preset_for(*case)["schedule_steps"]
    buffer = {"buffer_size": usual} if "buffer_size" in kind.schema.model_fields else {}
    agent, peaks = kind(case[1], seed=0, device="cpu", preset=True, **buffer), []
    for steps in (usual, 9 * usual):
        agent.learn(steps)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return peaks[1] - peaks[0]


def _measurements() -> dict[Sequence[str], Measurement]:
    quick = [case for case in CASES if case.env in ("CartPole-v1", "Pendulum-v1") and case.agent != "a3c"]
    return {
        **{(f"speed_{agent}",): partial(speed, agent, "cpu") for agent in EQUAL},
        ("speed_sac_gpu",): partial(speed, "sac", "cuda"),
        **{(f"wall_time_{case.name}",): partial(wall_time, case) for case in quick},
        **{(f"return_{case.name}",): partial(returns, case) for case in CASES},
        ("manual_gradients",): manual_gradients,
        ("same_scripts",): peer.same_scripts,
        ("options_success",): options,
        ("memory_growth_mb",): memory,
    }


def _long_measurements() -> dict[Sequence[str], Measurement]:
    """List those that take from minutes to days. One whose name ends in `_short` is a cut-down form."""
    sized: dict[str, Any] = {
        "defaults_ppo": lambda name, data: peer.defaults(name, "ppo", 200_704, data),
        "defaults_ppo_short": lambda name, data: peer.defaults(name, "ppo", 16_384, data),
        "defaults_dqn": lambda name, data: peer.defaults(name, "dqn", 200_000, data),
        "defaults_sac": lambda name, data: peer.defaults(name, "sac", 100_000, data),
        "breakout": lambda name, data: peer.breakout(name, 1_000_000, data),
        "breakout_short": lambda name, data: peer.breakout(name, 50_000, data),
        "recurrent": lambda name, data: peer.recurrent(name, 102_400, data),
        "recurrent_short": lambda name, data: peer.recurrent(name, 30_720, data),
    }
    return {
        **{(name,): partial(measure, name) for name, measure in sized.items()},
        **{(f"mujoco_{env[:-3].lower()}",): partial(mujoco.mujoco_return, env) for env in mujoco.CLEANRL},
        ("time_to_hop",): partial(mujoco.time_to_hop, None),
        ("time_to_hop_bound",): partial(mujoco.time_to_hop, mujoco.TARGET_RATIO),
        **{(f"ablation_{name}",): partial(ablation, name) for name in ABLATIONS},
        **{(f"sb3_return_{case.name}",): partial(peer_returns, case) for case in CASES if case.zoo},
    }


if __name__ == "__main__":
    main(__doc__, _measurements(), on_request=_long_measurements())
