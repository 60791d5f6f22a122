import json
from statistics import fmean

import numpy as np
import pytest
import torch

import proctor
from proctor.apps.dispatch import replay
from proctor.apps.dispatch.env import Cluster
from proctor.apps.dispatch.heuristics import RULES
from proctor.apps.dispatch.network import NodeScorer, as_policy, load_policy
from proctor.apps.dispatch.placement import find_policy
from proctor.apps.dispatch.scheduling.node_stats import FEATURES
from proctor.apps.dispatch.simulation.marginal_cost import marginal_reward
from proctor.apps.dispatch.simulation.pipelines import draw_pipelines
from proctor.apps.dispatch.simulation.scenarios import (
    Arrival,
    Machine,
    Needs,
    Scenario,
    draw_scenario,
    draw_trace,
)
from proctor.apps.dispatch.simulation.simulator import Simulation, completion_times
from proctor.apps.dispatch.simulation.traces import read_trace
from proctor.core.errors import InputError
from proctor.core.splits import seeds_for
from tests.conftest import ROOT


def world_of(jobs, *machines):
    return Scenario([Arrival(time, size, "") for time, size in jobs], [size for _, size in jobs], machines)


def drawn(seed, nodes, jobs=150):
    rng = np.random.default_rng(seed)
    return draw_scenario(rng, draw_trace(rng, jobs), nodes)


def test_jobs_queue_for_slots():
    scenario = world_of([(0, 4), (0, 8), (1, 2)], Machine(2, {"": 2.0}))
    assert completion_times(scenario, lambda features: 0) == [2, 4, 2]


def test_a_dead_nodes_jobs_begin_again_elsewhere_or_wait_for_it():
    dying = Machine(1, {"": 1.0}, outages=[(3, 10)])
    assert completion_times(world_of([(0, 4), (1, 2)], dying, Machine(1, {"": 2.0})), lambda _: 0) == [5, 5]
    assert completion_times(world_of([(0, 4), (1, 2)], dying), lambda _: 0) == [14, 15]


def test_true_speeds_reach_the_features_only_through_finished_jobs():
    jobs = [(0, 5), (1, 5), (2, 5)]
    plays = [
        Simulation(world_of(jobs, Machine(1, {"": speed}), Machine(1, {"": 1.0}))) for speed in (0.1, 2.0)
    ]
    for row in (0, 1, 0):
        assert np.array_equal(plays[0].features, plays[1].features)
        for each in plays:
            each.place(row)


def test_the_units_of_time_and_size_change_no_choice():
    jobs = [(job.time, job.size) for job in drawn(0, 2).jobs]

    def times(second, byte):
        machines = [Machine(1, {"": speed * byte / second}) for speed in (0.5, 1.0, 2.0)]
        scenario = world_of([(time * second, size * byte) for time, size in jobs], *machines)
        return np.array(completion_times(scenario, load_policy())) / second

    assert times(2**-10, 2**20) == pytest.approx(times(1, 1))


def test_a_score_depends_neither_on_the_order_of_nodes_nor_on_padding():
    scorer, nodes = NodeScorer(), torch.rand(1, 5, len(FEATURES))
    torch.nn.init.normal_(scorer.score.weight)
    padded = torch.cat([nodes.flip(1), torch.zeros(1, 3, len(FEATURES))], dim=1)
    assert torch.allclose(scorer(padded)[0][:, :5].flip(1), scorer(nodes)[0], atol=1e-4)


def test_the_shipped_policy_beats_each_rule_on_pipelines():
    scenarios = [draw_pipelines(np.random.default_rng(seed), 200, 3 + seed % 6) for seed in range(18)]
    means = {
        name: fmean(fmean(completion_times(scenario, rule)) for scenario in scenarios)
        for name, rule in {"learned": load_policy(), **RULES}.items()
    }
    assert min(means, key=means.get) == "learned"
    assert means["learned"] < 0.95 * means["shortest-delay"]


def test_a_run_of_the_release_places_as_it_did_and_loads_as_an_agent():
    run = ROOT / "tests" / "apps" / "dispatch" / "released_run"
    stored = json.loads((run / "choices.json").read_text())
    policy = load_policy(run)
    for features, row in zip(stored["features"], stored["rows"], strict=True):
        widened = np.pad(np.float32(features), ((0, 0), (0, len(FEATURES) - 17)), constant_values=1)
        assert policy(widened) == row
    observation, info = Cluster().reset(seed=0)
    assert info["action_mask"][proctor.load(run).act(observation, action_mask=info["action_mask"])]


def test_marginal_costs_reward_training_only_and_count_a_cold_start_against_a_node():
    def total(env, seed):
        observation, over, rewards = env.reset(seed=seed)[0], False, []
        while not over:
            observation, reward, over, _, _ = env.step(env.baselines()["least-loaded"](observation))
            rewards.append(reward)
        return sum(rewards)

    shaped, true = (Cluster(jobs=60, pipelines=1, marginal_cost=each) for each in (True, False))
    exam = seeds_for("exam", 1)[0]
    assert total(shaped, exam) == total(true, exam) and total(shaped, 0) != total(true, 0)
    jobs = [Arrival(time, 1, "") for time in (0, 10)]
    needs = dict.fromkeys((0, 1), Needs(key=0))
    simulation = Simulation(Scenario(jobs, [1, 1], [Machine(1, {"": 1.0})] * 2, needs, cold_starts={0: 2}))
    simulation.place(0)
    assert marginal_reward(simulation, 0) == 0 > marginal_reward(simulation, 1)


def test_an_episodes_reward_is_the_share_of_time_saved():
    env, total, over = Cluster(jobs=80), 0.0, False
    observation, _ = env.reset(seed=4)
    while not over:
        observation, reward, over, _, info = env.step(env.baselines()["least-loaded"](observation))
        total += reward
    baseline = fmean(completion_times(env.scenario, RULES["shortest-delay"]))
    assert total == pytest.approx(1 - info["metrics"]["completion_time"] / baseline)


def test_the_exam_has_the_end_of_a_trace_to_itself(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "arrival,size,kind\n" + "".join(f"{n},1,{n}\n" for n in range(200))
    )
    env = Cluster(str(path), jobs=20)

    def seen(seeds):
        return {int(job.kind) for seed in seeds if env.reset(seed=seed) for job in env.scenario.jobs}

    assert max(seen(range(20))) < 120 <= min(seen(seeds_for("validation", 9)))
    assert max(seen(seeds_for("validation", 9))) < 150 <= min(seen(seeds_for("exam", 9)))


def test_the_recipe_trains_on_a_trace_and_its_run_is_a_policy(proctor_command):
    trace = ROOT / "examples" / "jobs.csv"
    train = ["train", "dispatch", "--debug", "--workers", 1, "--json", "--set", f"env_kwargs.trace={trace}"]
    trained = json.loads(proctor_command(*train).stdout)
    assert trained["results"]["least-loaded"]["completion_time"]["mean"] > 0
    assert replay(trace, {"a": 1e6}, policies=[trained["run"]])[trained["run"]] < 1e-3


@pytest.mark.parametrize(
    "text",
    [
        "arrival,size,kind\n100,1.5,get\n130,2,Parse\n",
        "arrival (ms),size,kind\n0,1.5,get\n30000,2,parse\n",
        "arrival,size,kind\n1741132785,1.5,get\n1741132815,2,parse\n",
        "arrival,size,kind\n1741132785000,1.5,get\n1741132815000,2,parse\n",
        "arrival,size,kind\n1741132785000000,1.5,get\n1741132815000000,2,parse\n",
        "arrival,size,kind\n1741132785000000000,1.5,get\n1741132815000000000,2,parse\n",
        "arrival (\u00b5s),size,kind\n0,1.5,get\n30000000,2,parse\n",
        "Jobs\n\nKind;Arrival (s);Size\nparse;30;2\n\nGET;0;1,5\n",
        "arrival,size,kind\n2025-03-04T23:59:45Z,1.5 MB,get\n2025-03-05 01:00:15+01:00,2 MB,parse\n",
        "arrival,size,kind\n12/03/2025 23:59:45,1.5,get\n13/03/2025 00:00:15,2,parse\n",
        "arrival,size,kind\n03/12/2025 11:59:45 PM,1.5,get\n03/13/2025 12:00:15 AM,2,parse\n",
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(text, tmp_path):
    (path := tmp_path / "t.csv").write_text(text)
    assert read_trace(path) == [(0, 1.5, "get"), (pytest.approx(30), 2, "parse")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("arrival,size,kind\n01/02/2025 10:00,1,a\n02/02/2025 10:00,1,a\n", "day and month"),
        ("arrival,size,kind\n0,1,a\n1,-2,a\n", "row 3: size '-2'"),
        ("arrival,size,kind\n0,1 MB,a\n1,2 MB,a\n2,300 kB,a\n", "row 4: size '300 kB'"),
        ("arrival,size,kind\n0,1,a\n1,1,a\nsoon,1,a\n", "row 4: arrival 'soon'"),
        ("arrival,size,kind\n45730.41,1,a\n45730.42,1,a\n", "spreadsheet's dates"),
        ("arrival,size,kind\n1741132785,1,a\n1741132786000,1,a\n1741132787000,1,a\n", "row 2.*same unit"),
        ("arrival (s),size,kind\n1741132785000,1,a\n1741132786000,1,a\n", "not a time in s"),
        ("arrival,size,kind\n20250304235945,1,a\n20250305000015,1,a\n", "too large for seconds"),
        ("arrival,sise,kind\n0,1,a\n", "did you mean 'sise'"),
    ],
)
def test_a_bad_trace_is_refused_with_its_cause(text, cause, tmp_path):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_trace(path)


def test_kinds_stay_as_typed_and_a_skipped_total_is_named(tmp_path, capsys):
    rows = ["arrival,size,kind", "0,3,1.1", "1,5,1.10", "2,7,01", "3,11,NA", "4,17,1", "All jobs,43,"]
    (path := tmp_path / "t.csv").write_text("\n".join(rows), "utf-16")
    assert [job.kind for job in read_trace(path)] == ["1.1", "1.10", "01", "na", "1"]
    assert "skipped row 7" in capsys.readouterr().err


def test_the_default_is_shortest_delay_for_plain_jobs_and_learned_for_jobs_with_keys():
    plain, keyed = drawn(1, 4), draw_pipelines(np.random.default_rng(1), 100, 4)
    default = find_policy("auto")
    assert completion_times(plain, default) == completion_times(plain, RULES["shortest-delay"])
    assert completion_times(keyed, default) != completion_times(keyed, RULES["shortest-delay"])


def test_the_dispatcher_picks_the_node_that_the_trained_network_scores_best():
    scorer = NodeScorer()
    torch.nn.init.normal_(scorer.score.weight)
    batch = torch.rand(30, 6, len(FEATURES), generator=torch.Generator().manual_seed(0))
    batch[..., 0] = 1
    assert list(map(as_policy(scorer), batch.numpy())) == scorer(batch)[0].argmax(dim=1).tolist()
