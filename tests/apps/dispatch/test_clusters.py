"""Dask's and Ray's executors are tried as nodes, on real clusters that listen on loopback."""

import os
import threading
import time
import uuid
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import psutil
import pytest

from proctor.apps.dispatch import Dispatcher, Job, RayExecutor
from proctor.core.errors import InputError
from tests import servers

RULE = "least-loaded"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def local_dask(**options):
    from distributed import Client

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    return Client(scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **loopback, **options)


def behaves_as_an_executor(dispatcher):
    assert len({future.result(60) for future in [dispatcher.submit(uuid.uuid4) for _ in range(6)]}) == 6
    pair = dispatcher.schedule(Job("first"), tuple, [abs, -1])
    assert dispatcher.schedule(Job("second"), dict, key=pair, workers=2).result(60) == {
        "key": (abs, -1),
        "workers": 2,
    }
    assert type(dispatcher.submit(divmod, 1, 0).exception(60)) is ZeroDivisionError
    assert isinstance(dispatcher.submit(id, threading.Lock()).exception(60), TypeError)
    assert not any(node.deaths for node in dispatcher.status().values())


def test_dasks_executors_have_their_workers_threads_as_slots_and_run_every_call():
    with local_dask(n_workers=2, threads_per_worker=2, processes=False) as client:
        nodes = {"all": client.get_executor(), "one": client.get_executor(workers=[1])}
        with Dispatcher(nodes, policy=RULE) as dispatcher:
            assert [node.slots for node in dispatcher.status().values()] == [4, 2]
            behaves_as_an_executor(dispatcher)
            client.cluster.scale(3)
            until(lambda: dispatcher.status()["all"].slots == 6)
        assert client.submit(abs, -1).result() == 1


@pytest.mark.parametrize("loss", ["workers", "client"])
def test_a_dask_cluster_that_is_lost_gives_up_its_jobs(loss, tmp_path):
    def job(folder):
        if threading.current_thread().name.startswith("spare"):
            return "spare"
        (folder / "began").touch()
        time.sleep(0 if (folder / "back").exists() else 2)
        return "dask"

    with local_dask(n_workers=1, threads_per_worker=1, processes=False) as client:
        nodes = {"dask": client.get_executor(), "spare": ThreadPoolExecutor(1, "spare")}
        with Dispatcher(nodes, policy=lambda features: 0) as dispatcher:
            futures = [dispatcher.submit(job, tmp_path) for _ in range(3)]
            until((tmp_path / "began").exists)
            client.cluster.scale(0) if loss == "workers" else client.close()
            assert [future.result(60) for future in futures][1:] == ["spare"] * 2
            assert not dispatcher.status()["dask"].up
            if loss == "workers":
                (tmp_path / "back").touch()
                client.cluster.scale(1)
                until(lambda: dispatcher.submit(job, tmp_path).result(60) == "dask")


def survives_a_killed_worker(executor, folder):
    def dies_once(mark):
        if not mark.exists():
            mark.touch()
            os._exit(1)
        return "again"

    with Dispatcher({"cluster": executor}, policy=RULE, attempts=2) as dispatcher:
        assert dispatcher.submit(dies_once, folder / "mark").result(120) == "again"
        assert isinstance(dispatcher.submit(os._exit, 1).exception(120), BrokenExecutor)
        assert dispatcher.submit(abs, -1).result(120) == 1


@pytest.mark.slow
def test_a_killed_dask_worker_loses_no_job(tmp_path):
    with local_dask(n_workers=1, threads_per_worker=1) as client:
        survives_a_killed_worker(client.get_executor(), tmp_path)
        with Dispatcher({"dask": client.get_executor()}, policy=RULE) as dispatcher:
            assert isinstance(dispatcher.submit(lambda: threading.Lock()).exception(60), TypeError)


@pytest.fixture
def ray_cluster(monkeypatch):
    for name, value in servers.LOOPBACK.items():
        monkeypatch.setenv(name, value)
    import ray

    with servers.ray_cluster({}, {}) as address:
        ray.init(address, log_to_driver=False)
        yield ray
        ray.shutdown()


@pytest.mark.slow
def test_ray_is_a_node_whose_workers_and_machines_may_die(ray_cluster, tmp_path):
    with Dispatcher({"ray": RayExecutor(num_cpus=0.5)}, policy=RULE) as dispatcher:
        assert dispatcher.status()["ray"].slots == 4
        behaves_as_an_executor(dispatcher)
    survives_a_killed_worker(RayExecutor(), tmp_path)

    def kills_its_machine(mark):
        if not mark.exists():
            mark.touch()
            raylet = next(each for each in psutil.Process().parents() if each.name() == "raylet")
            raylet.kill()
            time.sleep(600)
        return "moved"

    doomed = next(node for node in ray_cluster.nodes() if "node:__internal_head__" not in node["Resources"])
    nodes = {"doomed": RayExecutor(node_id=doomed["NodeID"]), "spare": ThreadPoolExecutor(1)}
    with Dispatcher(nodes, policy=lambda features: 0) as dispatcher:
        assert dispatcher.submit(kills_its_machine, tmp_path / "began").result(120) == "moved"
        assert dispatcher.status()["doomed"].deaths


def test_a_ray_executor_starts_no_cluster():
    with pytest.raises(InputError, match=r"ray\.init"):
        RayExecutor()
