import asyncio
import threading
import time
from collections import OrderedDict, defaultdict, namedtuple
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from proctor.apps.dispatch import Dispatcher, Job
from proctor.apps.dispatch.heuristics import RULES
from proctor.apps.dispatch.jobs import checked_limits, limited_host
from proctor.apps.dispatch.simulation.pipelines import draw_pipelines
from proctor.apps.dispatch.simulation.scenarios import Arrival, Machine, Needs, Scenario
from proctor.apps.dispatch.simulation.simulator import Simulation, completion_times
from proctor.core.errors import InputError

RULE = "shortest-delay"


def threads(*names):
    return {name: ThreadPoolExecutor(1, name) for name in names}


def where():
    return threading.current_thread().name.partition("_")[0]


def test_a_job_gets_the_results_of_the_futures_among_its_arguments():
    with Dispatcher(threads("a", "b"), policy=RULE) as dispatcher:
        pages = [dispatcher.schedule(Job("download"), str.upper, text) for text in "xy"]
        joined = dispatcher.schedule(Job("join"), "-".join, pages)
        record = dispatcher.schedule(Job("index"), dict, {"first": pages[0]}, text=joined)
    assert record.result(0) == {"first": "X", "text": "X-Y"}


def test_a_job_waits_for_a_future_from_elsewhere_without_holding_a_slot():
    signal = Future()
    with Dispatcher(threads("a"), policy=RULE) as dispatcher:
        follower = dispatcher.schedule(Job("late", after=signal), abs, -1)
        assert dispatcher.submit(abs, -2).result(10) == 2 and not follower.done()
        signal.set_result(None)
    assert follower.result(0) == 1


@pytest.mark.parametrize("fate", ["fails", "is cancelled"])
def test_a_long_chain_shares_the_fate_of_its_first_job_and_none_of_it_runs(fate):
    chain, ran = [Future()], []
    with Dispatcher(threads("a"), policy=RULE) as dispatcher:
        for _ in range(2000):
            chain.append(dispatcher.schedule(Job("step"), ran.append, chain[-1]))
        chain[0].set_exception(KeyError("gone")) if fate == "fails" else chain[0].cancel()
    assert not ran and not wait(chain[1:], 0).not_done
    assert isinstance(chain[-1].exception(), KeyError) if fate == "fails" else chain[-1].cancelled()


class Recording(ThreadPoolExecutor):
    def __init__(self, log):
        super().__init__(1)
        self.log = log

    def submit(self, fn, host):
        self.log.append((host, time.perf_counter()))
        return super().submit(fn, host)


@pytest.mark.parametrize("policy", ["learned", *RULES, lambda features: 0])
def test_every_policy_keeps_to_rate_limits_even_when_nodes_come_free_together(policy):
    log, go = [], threading.Event()
    nodes = {name: Recording(log) for name in "abc"}
    with Dispatcher(nodes, policy=policy, rate_limits={"Slow.example": 50, "*": 200}) as dispatcher:
        for _ in range(3):
            dispatcher.submit(lambda _: go.wait(10), None)
        for host in ["slow.example", "other.example"] * 8:
            dispatcher.schedule(Job("download", host=host), str, host)
        time.sleep(0.06)
        go.set()
    for host, gap in [("slow.example", 1 / 50), ("other.example", 1 / 200)]:
        starts = [start for name, start in log if name == host]
        assert len(starts) == 8 and min(np.diff(starts)) >= gap


def test_a_slow_host_holds_up_neither_other_jobs_nor_a_cancellation():
    dispatcher = Dispatcher(threads("a"), policy=RULE, rate_limits={"slow": 0.001})
    first, *held = [dispatcher.schedule(Job("download", host="slow"), int) for _ in range(50)]
    assert first.result(10) == 0 and dispatcher.submit(abs, -1).result(10) == 1
    dispatcher.shutdown(cancel_futures=True)
    assert all(future.cancelled() for future in held)


def test_a_deadline_puts_a_job_and_those_that_it_follows_first_and_a_late_job_still_runs():
    ran, began, go = [], threading.Event(), threading.Event()
    with Dispatcher(threads("a"), policy=RULE) as dispatcher:
        dispatcher.submit(lambda: began.set() or go.wait(10))
        assert began.wait(10)
        downloads = [dispatcher.schedule(Job("download"), ran.append, name) for name in "abcde"]
        dispatcher.schedule(Job("enrich", after=downloads[3], deadline=600), ran.append, "D")
        dispatcher.schedule(Job("enrich", deadline=0), ran.append, "late")
        go.set()
    assert ran[:2] == ["late", "d"] and "D" in ran[2:4]
    assert [name for name in ran[2:] if name != "D"] == list("abce")
    assert dispatcher.status()["a"].late == 1


@pytest.mark.parametrize("options", [{}, {"policy": "learned"}, {"policy": "warm-first"}])
def test_jobs_go_where_their_key_is_warm(options):
    loaded, loads = {}, []

    def enrich(model):
        if loaded.get(where()) != model:
            loaded[where()] = model
            loads.append(model)
            time.sleep(0.04)
        time.sleep(0.002)

    with Dispatcher(threads(*"abc"), cache_size=1, **options) as dispatcher:
        for model in np.random.default_rng(0).integers(3, size=45).tolist():
            dispatcher.schedule(Job("enrich", cache_key=model), enrich, model).result()
    assert len(loads) <= 12


def test_a_batch_that_comes_before_any_timing_is_shared_by_speed():
    def job():
        time.sleep(0.001 if where() == "quick" else 0.1)
        return where()

    with Dispatcher(threads("quick", "slow"), policy=RULE) as dispatcher:
        futures = [dispatcher.submit(job) for _ in range(100)]
    assert [future.result() for future in futures].count("slow") <= 25


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda _: Job("a", -1), "size"),
        (lambda _: Job("a", deadline=time.time()), "seconds from now"),
        (lambda _: Job("a", deadline="soon"), "seconds from now"),
        (lambda _: Job("a", after=["download"]), "must be futures"),
        (lambda _: Job("a", cache_key=["en"]), "hashable"),
        (lambda _: Dispatcher(threads("a"), rate_limits={"a": 0}), "above 0"),
        (lambda dispatcher: dispatcher.schedule(Job("a", host="exmple.org"), int), "'example.org'"),
        (lambda dispatcher: dispatcher.schedule(abs, 1), "a Job first"),
    ],
)
def test_a_badly_described_job_is_refused_with_its_cause(make, cause):
    with (
        Dispatcher(threads("a"), policy=RULE, rate_limits={"example.org": 1}) as dispatcher,
        pytest.raises(InputError, match=cause),
    ):
        make(dispatcher)


def test_a_simulated_pipeline_takes_the_time_worked_out_by_hand():
    needs = {0: Needs(host="h"), 1: Needs(0, key=7), 2: Needs(host="h"), 3: Needs(2, key=7)}
    scenario = Scenario(
        [Arrival(0, 1, "")] * 4, [1] * 4, [Machine(2, {"": 1.0})], needs, {"h": 0.1}, 1, {7: 3}
    )
    assert completion_times(scenario, RULES[RULE]) == [1 + 3 + 1, 10 + 1 + 1]
    assert completion_times(replace(scenario, rate_limits={"h": 1}), RULES[RULE]) == [5, 3]


def test_a_job_that_waits_behind_a_straggler_moves_to_a_free_node():
    jobs = [Arrival(time, 1, "") for time in (0, 2, 2, 2)]
    simulation = Simulation(Scenario(jobs, [1, 100, 1, 5], [Machine(1, {"": 1.0})] * 2))
    for row in (0, 0, 0, 1, 1):
        simulation.place(row)
    assert simulation.completion_times() == [1, 100, 6, 5]


@pytest.mark.parametrize("seed", range(8))
def test_random_placements_break_neither_order_nor_limits(seed, monkeypatch):
    rng, starts = np.random.default_rng(seed), []
    scenario = draw_pipelines(rng, 200, 2 + seed)
    start = Simulation._start

    def recorded(self, job, node):
        starts.append((job.number, self.now))
        start(self, job, node)

    monkeypatch.setattr(Simulation, "_start", recorded)
    simulation = Simulation(scenario)
    while simulation.job is not None:
        simulation.place(rng.integers(len(simulation.features)))
    assert np.isfinite(simulation.ends).all()
    for job, now in starts:
        assert (after := scenario.needs[job].after) is None or simulation.ends[after] <= now
    for host, rate in scenario.rate_limits.items():
        times = [now for job, now in starts if scenario.needs[job].host == host]
        assert all(later - earlier >= 1 / rate - 1e-9 for earlier, later in pairwise(times))


def test_a_list_of_futures_may_be_changed_once_it_is_scheduled():
    first, never, plain = Future(), Future(), []
    with Dispatcher({"a": ThreadPoolExecutor(1)}) as dispatcher:
        batch = [first, 2]
        total = dispatcher.schedule(Job("sum"), sum, batch)
        count = dispatcher.schedule(Job("count", after=first), len, plain)
        batch[:] = [never]
        plain.append(never)
        first.set_result(1)
    assert (total.result(), count.result()) == (3, 1)


@pytest.mark.parametrize(
    "holding", [lambda x: OrderedDict(a=x), lambda x: defaultdict(int, a=x), namedtuple("One", "a")]
)
def test_futures_are_followed_in_any_kind_of_dict_or_tuple(holding):
    with Dispatcher({"a": ThreadPoolExecutor(1)}) as dispatcher:
        given = dispatcher.schedule(Job("show"), repr, holding(dispatcher.submit(abs, -1)))
    assert given.result() == repr(holding(1))


def test_a_future_that_cannot_be_followed_is_refused():
    async def main():
        with Dispatcher({"a": ThreadPoolExecutor(1)}) as dispatcher:
            dispatcher.schedule(Job("show"), repr, [asyncio.Future()])

    with pytest.raises(InputError, match=r"asyncio\.Future"):
        asyncio.run(main())


@pytest.mark.parametrize(
    ("host", "limited"),
    [
        ("https://X.org/1?page=2", "x.org"),
        ("https://me:secret@new.org/1", "new.org"),
        ("a.cdn.x.org", "*.cdn.x.org"),
        ("www.x.org", "*.x.org"),
        ("https://x.org/search", "https://x.org/search"),
    ],
)
def test_urls_and_subdomains_count_against_their_host(host, limited):
    limits = dict.fromkeys(["https://x.org/", "*.x.org", "*.cdn.x.org", "https://x.org/search", "*"], 1)
    assert limited_host(host, checked_limits(limits)) == limited
