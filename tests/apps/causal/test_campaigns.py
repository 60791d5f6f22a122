import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import proctor
from proctor.apps.causal.acquisition.acquisition_rules import Recommendation
from proctor.apps.causal.acquisition.features import features
from proctor.apps.causal.scm import literature
from proctor.apps.causal.training.loading import load_policy
from proctor.apps.causal.training.task import CausalTask
from proctor.core.errors import InputError
from proctor.core.rollouts.collect import collect_rollouts, mean_scores
from proctor.core.splits import sample_problems
from proctor.runs.metrics import read_metrics
from proctor.runs.serialization import load_data


def scores(task, policy, problems):
    return mean_scores([group.episodes[0] for group in collect_rollouts(task, policy, problems)])


def test_rewards_by_hand():
    env, paid = CausalTask("shipped").env(literature.toygraph()), []
    script = iter(
        [[np.nan, 3.125, np.nan]] * 4 + [[np.nan, -3.125, np.nan], [-5, np.nan, np.nan], [0, 0, np.nan]]
    )
    env.reset(seed=0)
    for _ in range(6):
        info = env.step(
            lambda *_: lambda dataset: Recommendation(setting := np.array(next(script)), setting)
        )[4]
        paid.append(list(info["rewards"].values()))
    improved, parent, explored = np.transpose(paid)
    assert (
        improved[0] > 0
        and not improved[[1, 2, 3, 5]].any()
        and improved.sum() == pytest.approx(np.log(101), abs=0.1)
    )
    assert parent.tolist() == [1, 1, 1, 1, 1, 0] and explored.tolist() == [1, 1, 1, 0, 0, 1]
    assert info["metrics"]["tried_regret"] == pytest.approx(0, abs=1e-3)


def test_the_observation_is_made_without_the_world():
    task = CausalTask("shipped")
    env = task.env(sample_problems("exam", ["medium"], 1)[0].draw(task))
    seen, state = env.reset(seed=3)[0], env.state
    blind = replace(state, problem=replace(state.problem, scm=None))
    assert (features(blind.candidates, 20) == seen).all()


def test_the_shipped_policy_has_less_regret_than_parent_scale():
    task, problems = (
        CausalTask("shipped", experiments=2),
        sample_problems("validation", ["linear-10"], 6),
    )
    ours, theirs = (
        scores(task, each, problems) for each in (load_policy("shipped"), task.baselines()["parent-scale"])
    )
    assert ours["regret"] < 0.2 and ours["regret"] + 0.1 < theirs["regret"] < 0.8


@pytest.mark.slow
def test_grpo_raises_the_reward_and_shuffled_rewards_do_not(tmp_path):
    grpo = {
        "steps": 7,
        "groups": 4,
        "group_size": 64,
        "epochs": 3,
        "learning_rate": 0.01,
        "validation_problems": 1,
    }
    recipe = {
        "task": {"name": "causal", "surrogate": "shipped", "experiments": 2},
        "levels": ["tiny-choice"],
        "monitor": False,
    }
    gains = []
    for shuffle in (False, True):
        run = proctor.train(
            recipe | {"grpo": grpo | {"shuffle_rewards": shuffle}}, tmp_path / str(shuffle)
        ).run
        gains.append(np.mean([row.values["reward"] for row in read_metrics(run)[-4:]]))
    assert gains[0] > gains[1] + 0.2


def test_stages_run_one_at_a_time_and_the_run_gives_advice(proctor_command, tmp_path):
    def train(stage):
        return proctor_command("train", "causal", "--debug", "--out", "run", "--only", stage)

    early = train("cloning")
    assert early.returncode == 2 and "run --only surrogate first" in early.stderr
    assert train("surrogate").returncode == train("transfer_1").returncode == 0
    assert {row.stage for row in read_metrics(tmp_path / "run")} == {"surrogate", "transfer_1"}
    before, after = (
        load_data(tmp_path / f"run/checkpoints/{each}/best.safetensors")["weights"]
        for each in ("surrogate", "transfer_1")
    )
    still = {name for name in before if torch.equal(before[name], after[name])}
    assert still == {name for name in before if name.split(".")[-2] in ("opening", "send", "pool")}

    result = proctor_command("train", "causal", "--debug", "--out", "run", "--resume", "--json")
    assert "regret" in json.loads(result.stdout)["differences"]["parent-scale"]
    shown = load_data(tmp_path / "run/data/demonstrations/train-00000.safetensors")[0]
    assert {"expert_f1", "expert_attempts", "expert_rows"} <= shown["metrics"].keys()
    frame = literature.psa().scm.observe(50, 5, np.random.default_rng(0)).values
    np.savetxt("t.csv", frame, delimiter=",", header="a,b,c,d,e,y", comments="")
    ours, shipped = (
        proctor_command("causal", "suggest", "t.csv", "--target", "y", "--minimize", "--policy", each)
        for each in ("run", "shipped")
    )
    assert ours.returncode == 0 and ours.stdout != shipped.stdout


@pytest.mark.slow
def test_the_surrogate_learns_from_the_experts_accurate_studies(tmp_path):
    stages = {
        "surrogate": {
            "problems": 40,
            "validation_problems": 8,
            "epochs": 3,
            "batch_size": 2,
            "optimiser": "muon",
        }
    }
    run = proctor.train(
        {"task": {"name": "causal", "teacher": "expert"}, "levels": ["tiny"], "stages": stages}, tmp_path
    ).run
    losses = [row.values["loss"] for row in read_metrics(run)]
    labelled_tables = [
        tables for each in load_data(run / "data/surrogate/train-00000.safetensors") for tables in each
    ]
    assert (
        losses[-1] < 0.85 * losses[0] and min(tables["accuracy"].min() for tables in labelled_tables) >= 0.7
    )


def test_the_benchmarks_families_are_not_for_training():
    with pytest.raises(InputError, match="kept for the exam"):
        sample_problems("train", ["psa"], 1)[0].draw(CausalTask())


@pytest.mark.slow
def test_every_baseline_sits_the_benchmark(proctor_command, tmp_path):
    flags = ("--problems", 2, "--experiments", 2, "--workers", 1, "--out", ".")
    result = proctor_command("causal", "bench", "--family", "toygraph", *flags, "--json")
    dataset = [json.loads(line) for line in result.stdout.splitlines()]
    assert len({each["player"] for each in dataset}) == 9 and (tmp_path / "regret.png").exists()
    assert {"grpo", "parent-scale", "dag-greedy", "botorch", "random"} <= {each["player"] for each in dataset}
    assert all(0 <= each["p"] <= 1 for each in dataset if each["player"] != "grpo")


@pytest.mark.parametrize("level", ["toygraph", "psa", "epidemiology", "ecoli70", "magic-niab"])
@pytest.mark.parametrize("split", ["train", "validation"])
def test_a_fixed_world_is_for_the_exam_alone(level, split):
    with pytest.raises(proctor.InputError, match="kept for the exam"):
        CausalTask().draw(level, split, np.random.default_rng(0))
