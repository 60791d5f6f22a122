import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor, wait

import pytest

from proctor.apps.dispatch import Dispatcher
from proctor.core.errors import InputError
from proctor.live.log_reader import read_log

RULE = "shortest-delay"


def threads(*names):
    return {name: ThreadPoolExecutor(1, name) for name in names}


def where():
    return threading.current_thread().name.partition("_")[0]


def process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def test_it_is_an_executor():
    with Dispatcher(threads("a", "b")) as dispatcher:
        assert list(dispatcher.map(pow, range(20), [2] * 20)) == [number**2 for number in range(20)]
        assert dispatcher.submit(dict, size=1, fn=2).result() == {"size": 1, "fn": 2}
        with pytest.raises(ZeroDivisionError):
            dispatcher.submit(divmod, 1, 0).result()
        assert not any(node.deaths for node in dispatcher.status().values())
    with pytest.raises(RuntimeError, match="after shutdown"):
        dispatcher.submit(int)


def test_most_jobs_go_to_the_quick_node():
    def job():
        time.sleep(0.003 if where() == "quick" else 0.1)
        return where()

    with Dispatcher(threads("slow", "quick", "sluggish")) as dispatcher:
        wait([dispatcher.submit(job) for _ in range(6)])
        assert [dispatcher.submit(job).result() for _ in range(30)].count("quick") >= 25


def test_no_job_is_lost_when_a_process_is_killed():
    nodes = {"doomed": process(), "safe": ThreadPoolExecutor(1)}
    victim = nodes["doomed"].submit(os.getpid).result()
    with Dispatcher(nodes, policy="least-loaded") as dispatcher:
        futures = [dispatcher.submit(time.sleep, 0.05) for _ in range(12)]
        wait(futures, return_when="FIRST_COMPLETED")
        os.kill(victim, signal.SIGKILL)
        assert [future.result(30) for future in futures] == [None] * 12
        assert sum(node.done for node in dispatcher.status().values()) == 12
        assert dispatcher.status()["doomed"].deaths


def test_a_factory_replaces_its_node_and_a_job_that_kills_nodes_is_given_up():
    with Dispatcher({"only": process}, policy=RULE, attempts=2) as dispatcher:
        poison, after = dispatcher.submit(os._exit, 1), dispatcher.submit(abs, -3)
        assert isinstance(poison.exception(60), BrokenExecutor)
        assert after.result(60) == 3
        assert dispatcher.status()["only"].deaths == 2


def test_jobs_fail_and_do_not_hang_once_every_node_is_gone():
    nodes = threads("a", "b")
    for node in nodes.values():
        node.shutdown()
    with (
        Dispatcher(nodes, policy=RULE) as dispatcher,
        pytest.raises(BrokenExecutor, match="every node is dead"),
    ):
        dispatcher.submit(int).result(10)


@pytest.mark.parametrize("fault", ["hangs", "raises"])
def test_a_node_that_hangs_or_raises_a_named_error_loses_its_jobs_to_another(fault):
    thaw = threading.Event()

    def job():
        if where() == "bad" and (fault == "raises" or thaw.wait(30)):
            raise ConnectionError
        return where()

    options = {"timeout": 0.5} if fault == "hangs" else {"node_errors": (ConnectionError,)}
    with Dispatcher(threads("bad", "good"), policy="least-loaded", **options) as dispatcher:
        assert {future.result(20) for future in [dispatcher.submit(job) for _ in range(6)]} == {"good"}
    thaw.set()


def failing_on(bad, error=ConnectionError):
    def job(fails=False):
        if fails or where() in bad:
            raise error
        time.sleep(0.01)
        return where()

    return job


@pytest.mark.parametrize("gap", [0, 0.003])
@pytest.mark.parametrize(
    ("bad", "policy", "error", "kinds"),
    [
        ("b", "learned", ConnectionError, 1),
        ("a", RULE, KeyError, 30),
        ("abc", "least-loaded", OSError, 1),
    ],
)
def test_a_node_that_fails_at_once_is_not_taken_for_a_quick_one(bad, policy, error, kinds, gap):
    job = failing_on(bad, error)
    with Dispatcher(threads(*"abcd"), policy=policy) as dispatcher:
        futures = [time.sleep(gap) or dispatcher.submit_job(1, n % kinds, job) for n in range(200)]
    failed = sum(future.exception() is not None for future in futures)
    assert failed == sum(node.failed for node in dispatcher.status().values()) <= 12 * len(bad)


@pytest.mark.parametrize("fails", [lambda n: n < 40, lambda n: n % 7 < 3], ids=["in a burst", "throughout"])
def test_jobs_that_would_fail_anywhere_leave_every_node_its_share(fails):
    job = failing_on("")
    with Dispatcher(threads(*"abcd"), policy="least-loaded") as dispatcher:
        futures = [dispatcher.submit(job, fails(number)) for number in range(500)]
    assert [future.exception() is not None for future in futures] == list(map(fails, range(500)))
    finished = [node.done - node.failed for node in dispatcher.status().values()]
    assert min(finished) > sum(finished) / 8


def test_a_node_that_recovers_gets_work_again():
    bad = {"a"}
    job = failing_on(bad)
    with Dispatcher(threads("a", "b"), policy="least-loaded") as dispatcher:
        wait([dispatcher.submit(job) for _ in range(40)])
        bad.clear()
        deadline = time.monotonic() + 40
        while dispatcher.submit(job).result() != "a":
            assert time.monotonic() < deadline
        assert [future.result() for future in [dispatcher.submit(job) for _ in range(40)]].count("a") >= 10


def test_a_node_that_fails_one_kind_keeps_the_others():
    picky, easy = failing_on("a"), failing_on("")
    with Dispatcher(threads("a", "b"), policy="least-loaded") as dispatcher:
        hard = [dispatcher.submit_job(1, "hard", picky) for _ in range(60)]
        wait(hard)
        back_off = [dispatcher.submit_job(1, "easy", easy) for _ in range(40)]
    assert sum(future.exception() is not None for future in hard) <= 12
    assert [future.result() for future in back_off].count("a") >= 10


def test_in_a_rollout_a_failed_job_is_an_error_and_worse_than_any_that_finished(tmp_path):
    job = failing_on("")
    with Dispatcher(threads("a"), policy=RULE, store=tmp_path / "a.db") as dispatcher:
        for fails in (False, False, True):
            dispatcher.submit(job, fails).exception()
    first, second, failed = read_log(tmp_path / "a.db")
    assert failed.error and not first.error and failed.reward < min(first.reward, second.reward)


def test_waiting_jobs_can_be_cancelled():
    began, go, ran = threading.Event(), threading.Event(), []
    dispatcher = Dispatcher(threads("a"), policy=RULE)
    first = dispatcher.submit(lambda: began.set() or go.wait(30))
    back_off = [dispatcher.submit(ran.append, number) for number in range(3)]
    assert began.wait(30) and not first.cancel() and back_off[0].cancel()
    dispatcher.shutdown(wait=False, cancel_futures=True)
    go.set()
    assert not wait([first, *back_off], 30).not_done
    assert first.result() and not ran


def test_a_program_that_forgets_to_shut_down_finishes_its_jobs():
    script = """
import time
from concurrent.futures import ThreadPoolExecutor
from proctor.apps.dispatch import Dispatcher
dispatcher = Dispatcher({"a": ThreadPoolExecutor(1)}, policy="least-loaded")
for number in range(3):
    dispatcher.submit(lambda number: time.sleep(0.05) or print(number), number)
"""
    ran = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60, check=True
    )
    assert ran.stdout.split() == ["0", "1", "2"]


def test_in_shadow_the_rule_places_and_once_promoted_the_policy_does(tmp_path):
    def last(features):
        return len(features) - 1

    def job():
        time.sleep(0.03 if where() == "slow" else 0)
        return where()

    with Dispatcher(threads("quick", "slow"), policy=last, store=tmp_path / "a.db", rollout="shadow") as pool:
        assert [pool.submit(job).result() for _ in range(12)].count("quick") >= 8
        pool.decider.promote("full")
        assert [pool.submit(job).result() for _ in range(12)].count("slow") >= 8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policy": "least-loded"}, "'least-loaded'"),
        ({"slots": {"b": 1}}, "'b'"),
        ({"attempts": 0}, "attempts"),
        ({"slots": 2}, "dict of numbers"),
        ({"slots": {"a": 1.5}}, "slots of 'a'"),
        ({"timeout": "5"}, "timeout"),
        ({"cache_size": None}, "cache_size"),
        ({"node_errors": ["OSError"]}, "classes of exceptions"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        Dispatcher(threads("a"), **options)


def test_with_one_attempt_a_running_job_is_not_repeated_and_waiting_ones_move():
    job = failing_on("a")
    options = {"policy": "least-loaded", "node_errors": (ConnectionError,), "attempts": 1}
    with Dispatcher(threads("a", "b"), **options) as dispatcher:
        futures = [dispatcher.submit(job) for _ in range(10)]
    assert sum(future.exception() is not None for future in futures) == dispatcher.status()["a"].deaths > 0


@pytest.mark.parametrize("attempts", [2, 5])
def test_a_job_that_kills_its_node_fails_no_other(attempts):
    job = failing_on("")
    options = {"node_errors": ConnectionError, "attempts": attempts}
    with Dispatcher({"a": ThreadPoolExecutor(4, "a")}, policy=RULE, **options) as dispatcher:
        futures = [dispatcher.submit(job, number == 3) for number in range(12)]
    assert [number for number, future in enumerate(futures) if future.exception()] == [3]


def test_a_callback_may_wait_for_another_job_and_shutdown_waits_for_the_callback():
    go, heard, submitted = threading.Event(), [], threading.Event()

    def follow_up(future):
        second = dispatcher.submit(abs, -2)
        submitted.set()
        heard.append(second.result(30))

    with Dispatcher(threads("a"), policy=RULE) as dispatcher:
        dispatcher.submit(go.wait, 30).add_done_callback(follow_up)
        go.set()
        assert submitted.wait(30)
    assert heard == [2]


def test_the_workers_of_a_job_that_timed_out_are_stopped():
    before = set(multiprocessing.active_children())
    with Dispatcher({"a": process}, policy=RULE, timeout=0.3, attempts=2) as dispatcher:
        assert isinstance(dispatcher.submit(time.sleep, 600).exception(60), TimeoutError)
    for child in set(multiprocessing.active_children()) - before:
        assert multiprocessing.connection.wait([child.sentinel], 30)
