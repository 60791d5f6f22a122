"""Processes that share a store are killed at random moments."""

import multiprocessing
import os
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.figures import Figure
from proctor.live.decider import Decider
from proctor.live.learners.interface import Bandits
from proctor.live.log_reader import read_log


def killed(
    store: str | Path, folder: Path, processes: int, kills: int, name: str = "decider"
) -> dict[str, int]:
    """Each worker notes a reward, which is a number of its own, once it has been acknowledged."""
    context, rng, receipts = (
        multiprocessing.get_context("forkserver"),
        np.random.default_rng(0),
        folder / "receipts",
    )
    # Each worker runs the main module again, which is quick only if its imports are already there.
    main = sys.modules["__main__"].__spec__
    context.set_forkserver_preload([__name__, *([main.name] if main and main.parent == __package__ else [])])

    def started() -> multiprocessing.process.BaseProcess:
        (worker := context.Process(target=_work, args=(store, name, receipts), daemon=True)).start()
        return worker

    receipts.touch()
    workers = [started() for _ in range(processes)]
    for place in rng.integers(processes, size=kills).tolist():
        size, deadline = receipts.stat().st_size, time.monotonic() + 60
        while receipts.stat().st_size < size + 100 and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.03))
        workers[place].kill()
        workers[place] = started()
    for worker in workers:
        worker.kill()
        worker.join()
    acknowledged = list(map(int, receipts.read_text().split()))
    replica = Decider(store, name=name)._replica
    outcomes = read_log(store, name)
    stored = [each.reward for each in outcomes]
    joined = sum(each.number <= replica.state.learned.number for each in outcomes)
    learner = replica.learner
    assert isinstance(learner, Bandits)
    repeats = len(stored) - len(set(stored)) + len(acknowledged) - len(set(acknowledged))
    return {
        "acknowledged": len(acknowledged),
        "lost": len(set(acknowledged) - set(map(int, stored))),
        "miscounted": repeats + abs(learner.bandit.learned - joined),
    }


def kills(data: Path) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        found = killed(Path(folder, "store.db"), Path(folder), 8, 1000)
    wrong = found["lost"] + found["miscounted"]
    yield Figure("rewards_lost_or_doubled", wrong, None, "0", not wrong and found["acknowledged"] > 0, found)


def _work(store: str | Path, name: str, receipts: Path) -> None:
    decider = Decider(store, ["a", "b"], name=name, missing_reward="ignore")
    notes = os.open(receipts, os.O_WRONLY | os.O_APPEND)
    while True:
        decision, value = decider.choose([1.0]), secrets.randbits(48)
        for _ in range(2):
            if decider.reward(decision.id, value):
                os.write(notes, b"%d\n" % value)
