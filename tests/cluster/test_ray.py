import pytest

import proctor
from proctor.runs.metrics import read_metrics
from tests import servers
from tests.toys import results_of, small_recipe

RECIPE = small_recipe("tests.toys:Doomed") | {"imports": str(servers.ROOT)}


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_though_a_worker_and_then_a_node_die(tmp_path, monkeypatch):
    for name, value in servers.LOOPBACK.items():
        monkeypatch.setenv(name, value)
    alone = proctor.train(RECIPE, tmp_path / "alone", device="cpu").run
    agents = {"agent": "ppo", "env": "CartPole-v1", "ladder": {"plain": {}}}
    with servers.ray_cluster({}, {"GRAVES": str(tmp_path)}) as address:
        assert results_of(
            proctor.train(RECIPE, tmp_path / "spread", device="cpu", ray=address).run
        ) == results_of(alone)
        assert (tmp_path / "worker").exists() and (tmp_path / "node").exists()
        with pytest.raises(proctor.InputError, match="2 ranks need a CPU each, and the cluster has 1"):
            proctor.train(RECIPE, tmp_path / "ranks", ray=address, ranks=2)
        proctor.ablate(agents, tmp_path / "there", seeds=1, debug=True, device="cpu", ray=address)
    proctor.ablate(agents, tmp_path / "here", seeds=1, debug=True, device="cpu")
    here, there = ((tmp_path / each / "1-plain/seed-0/exam.json").read_text() for each in ("here", "there"))
    assert here == there


@pytest.mark.slow
def test_ray_train_learns_as_one_process_does(tmp_path, monkeypatch):
    for name, value in servers.LOOPBACK.items():
        monkeypatch.setenv(name, value)
    recipe = RECIPE | {"stages": {}, "exam": False}
    alone = proctor.train(recipe, tmp_path / "alone", device="cpu", debug=True).run
    with servers.ray_cluster({}, {}) as address:
        spread = proctor.train(recipe, tmp_path / "ranks", debug=True, ray=address, ranks=2).run
    for ours, theirs in zip(read_metrics(spread), read_metrics(alone), strict=True):
        assert ours.values == pytest.approx(theirs.values, abs=1e-4)
