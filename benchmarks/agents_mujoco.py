"""PPO on MuJoCo beside CleanRL's published returns, and the time to a Hopper that hops."""

import math
import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import proctor
from benchmarks.figures import Figure, in_parallel, interval
from benchmarks.peers import Peer
from benchmarks.runs import SEEDS
from proctor.exam.statistics import estimate

STEPS = 1_000_000
CLEANRL = {"Hopper-v4": 2382.86, "HalfCheetah-v4": 1442.64, "Walker2d-v4": 2287.95}
"""The training returns of `ppo_continuous_action.py` at a million steps, from CleanRL's documentation."""
GOAL = 2000
EPISODES_AT_GOAL = 10
TARGET_RATIO = 5


def mujoco_return(env: str, data: Path) -> Iterator[Figure]:
    """Run PPO's defaults, with a learning rate that falls to the end as CleanRL's does."""
    scores = [score for score, _ in _runs(env)]
    details = {"by_seed": scores, "mean": interval(estimate(scores))}
    met = fmean(scores) >= 0.9 * CLEANRL[env]
    yield Figure(f"mujoco_{env[:-3].lower()}", fmean(scores), CLEANRL[env], ">= 90% of CleanRL", met, details)


def time_to_hop(limit: float | None, data: Path) -> Iterator[Figure]:
    """Time our PPO and the peer's SAC to the goal, in CPU seconds.

    With a `limit`, the peer is stopped at that multiple of our median, and the ratio is a lower bound.
    """
    ours = [seconds for _, seconds in _runs("Hopper-v4")]
    theirs = in_parallel(partial(_peer_run, round(median(ours) * limit) + 1 if limit else math.inf), SEEDS)
    ratio = median(seconds for seconds, *_ in theirs) / median(ours)
    details = {"ours": ours, "peer_seconds_steps_return": theirs}
    name = "time_to_hop_bound" if limit else "time_to_hop"
    yield Figure(name, ratio, 1.0, f">= {TARGET_RATIO}x", ratio >= TARGET_RATIO, details)


@cache
def _runs(env: str) -> list[tuple[float, float]]:
    return in_parallel(partial(_our_run, env), SEEDS)


def _our_run(env: str, seed: int) -> tuple[float, float]:
    """Return the mean of the last 100 training episodes, and the seconds until the goal was first reached."""
    start = time.process_time()
    seconds = math.inf

    def watch(agent: Any) -> None:
        nonlocal seconds
        if _latest([total for total, _ in agent._recent]) >= GOAL:
            seconds = min(seconds, time.process_time() - start)

    agent = proctor.PPO(env, seed=seed, device="cpu", schedule="linear", schedule_steps=STEPS)
    return agent.learn(STEPS, watch).metrics()["reward"], seconds


def _peer_run(most_seconds: float, seed: int) -> tuple[float, int, float]:
    start = time.process_time()
    peer = Peer("sac", "Hopper-v4", seed)

    def latest() -> float:
        return _latest([episode["r"] for episode in peer.model.ep_info_buffer])

    peer.learn(STEPS, lambda _: latest() < GOAL and time.process_time() - start < most_seconds)
    return time.process_time() - start, peer.steps, latest()


def _latest(returns: list[float]) -> float:
    return fmean(returns[-EPISODES_AT_GOAL:]) if len(returns) >= EPISODES_AT_GOAL else -math.inf
