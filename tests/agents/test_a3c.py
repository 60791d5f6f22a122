import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from proctor import A3C, InputError
from tests.agents.worlds import Counter, small


def alive(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def test_each_worker_is_a_process_that_adds_to_the_shared_network():
    def both_have_worked(agent):
        workers.update(child.pid for child in multiprocessing.active_children())
        return not agent._shared.steps[:2].all()

    workers = set()
    agent = small(A3C, "CartPole-v1", n_workers=2).learn(10**7, both_have_worked)
    assert len(workers) == 2 and agent.steps < 10**7 and agent._adam.state["step"] > 0
    assert not multiprocessing.active_children()


def test_a_killed_worker_is_reported_and_replaced():
    def kill_one(agent):
        if not killed:
            killed.append(multiprocessing.active_children()[0])
            killed[0].kill()

    killed = []
    with pytest.warns(RuntimeWarning, match=r"worker 0 died \(exit code -9\) and was replaced"):
        agent = small(A3C, "CartPole-v1").learn(30_000, kill_one)
    assert agent.steps >= 30_000 and agent.metrics()["worker_restarts"] == 1


@pytest.mark.filterwarnings("ignore:worker")
def test_workers_that_always_fail_end_the_run_with_their_error():
    class Broken(Counter):
        def step(self, action):
            raise KeyError("lost")

    with pytest.raises(InputError, match=r"keep dying.*KeyError: 'lost'"):
        small(A3C, Broken).learn(100)


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="needs /proc")
def test_no_worker_outlives_a_killed_script_that_has_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, proctor\n"
        "tell = lambda agent: print(*(each.pid for each in multiprocessing.active_children()), flush=True)\n"
        "proctor.A3C('CartPole-v1').learn(10**9, tell)\n"
    )
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE) as script:
        workers = list(map(int, script.stdout.readline().split()))
        assert len(workers) == 2 and os.getpid() not in workers and all(map(alive, workers))
        script.kill()
    deadline = time.monotonic() + 60
    while any(map(alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(map(alive, workers))
