import json

import numpy as np
import pytest
import torch

import proctor
from proctor.runs.metrics import read_metrics
from proctor.runs.serialization import load_data
from tests.conftest import ROOT
from tests.toys import small_recipe

EXAMPLE = ROOT / "examples" / "couriers.yaml"


def share_of_the_gap(exam):
    """How far the policy is from random play towards the nearest-courier rule."""
    ours, random, nearest = (exam.results[name]["reward"].mean for name in ("grpo", "random", "nearest"))
    return (ours - random) / (nearest - random)


@pytest.mark.slow
def test_the_example_learns_by_grpo_alone(tmp_path):
    exam = proctor.train(EXAMPLE, tmp_path, overrides={"grpo.steps": 80}).exam
    assert share_of_the_gap(exam) > 0.85
    assert exam.differences["untrained"]["reward"].low > 2


@pytest.mark.slow
def test_the_example_does_not_learn_with_shuffled_rewards(tmp_path):
    exam = proctor.train(EXAMPLE, tmp_path, overrides={"grpo.steps": 80, "grpo.shuffle_rewards": True}).exam
    assert share_of_the_gap(exam) < 0.25


def test_cloning_learns_a_choice_with_a_continuous_part_from_a_clumsy_expert(tmp_path):
    recipe = {
        "task": {"name": "tests.toys:Aim", "clumsiness": 0.3},
        "demonstrations": {"problems": 400, "validation_problems": 60},
        "cloning": {"epochs": 20, "learning_rate": 0.004, "decay": 0.9, "batch_size": 32},
        "exam": {"episodes": 200},
    }
    results = proctor.train(recipe, tmp_path).exam.results
    assert results["cloning"]["success"].low > 0.9 > 0.6 > results["expert"]["success"].mean
    action = proctor.load(tmp_path).act({"targets": np.array([[-1, 0.9], [1, -0.5]]), "wind": [0]})
    assert action["target"] == 1
    assert action["aim"] == pytest.approx([0.5], abs=0.5)
    stored = load_data(tmp_path / "data" / "demonstrations" / "validation-00000.safetensors")
    assert {record["success"] for record in stored} == {True, False}


def test_grpo_learns_a_choice_with_a_continuous_part(tmp_path):
    recipe = {
        "task": "tests.toys:Aim",
        "grpo": {"steps": 80, "learning_rate": 0.003},
        "exam": {"episodes": 200},
    }
    results = proctor.train(recipe, tmp_path).exam.results
    assert results["grpo"]["success"].low > 0.8
    assert results["untrained"]["success"].high < 0.15


def test_a_stage_stops_early_and_keeps_its_best_epoch(tmp_path):
    stage = {"problems": 60, "validation_problems": 20, "epochs": 200, "patience": 2, "learning_rate": 0.1}
    proctor.train({"task": "tests.toys:Aim", "stages": {"guesser": stage}}, tmp_path)
    losses = [row.values["validation/loss"] for row in read_metrics(tmp_path)]
    best = load_data(tmp_path / "checkpoints" / "guesser" / "best.safetensors")["position"]["step"]
    assert best == 1 + np.argmin(losses) == len(losses) - 2
    assert min(losses) < losses[0] / 5


def test_a_stage_stays_frozen_while_the_policy_trains(tmp_path):
    whole = proctor.train(small_recipe(), tmp_path / "whole").run
    off = dict.fromkeys(["demonstrations", "cloning", "grpo", "exam"], False)
    alone = proctor.train(small_recipe(), tmp_path / "alone", overrides=off).run
    path = "checkpoints/guesser/best.safetensors"
    assert (whole / path).read_bytes() == (alone / path).read_bytes()


def test_an_expert_that_always_fails_is_reported(tmp_path):
    with pytest.raises(proctor.InputError, match="passed the quality check"):
        proctor.train(small_recipe(), tmp_path, overrides={"task.clumsiness": 1})


def test_a_second_exam_repeats_the_first_and_one_of_another_size_goes_beside_it(tmp_path):
    first = proctor.train(small_recipe(), tmp_path).exam
    assert list(first.scores) == ["grpo", "cloning", "expert", "random"]
    assert proctor.examine(tmp_path).exam == first
    assert proctor.examine(tmp_path, 30).report.name == "report-30.html"
    assert json.loads((tmp_path / "exam.json").read_text())["problems"] == 20


def test_training_leaves_torchs_global_state_alone(tmp_path):
    before = torch.get_rng_state(), torch.get_num_threads()
    proctor.train(small_recipe(), tmp_path, device="cpu")
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_on_a_gpu_opens_on_the_cpu(tmp_path, workers):
    on_gpu = proctor.train(small_recipe(), tmp_path, device="cuda", workers=workers).exam
    on_cpu = proctor.examine(tmp_path, device="cpu").exam
    assert on_cpu.results["grpo"]["reward"].mean == pytest.approx(
        on_gpu.results["grpo"]["reward"].mean, abs=0.1
    )
