import csv
import json

import numpy as np
import pytest

import proctor
from proctor.exam import bootstrap
from proctor.exam.bootstrap import (
    contrast,
    holm,
    interquartile_mean,
    mean_of,
    probability_of_improvement,
)
from proctor.exam.report.table_formats import comma_separated, latex, markdown
from tests.conftest import ROOT
from tests.toys import results_of, small_recipe

LOCK = ROOT / "examples" / "lock.yaml"


def test_the_statistics_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])
    assert interquartile_mean(np.array([[0.0, 2, 3, 100], [-50, 4, 5, 6]]), "aaaa") == 3.5
    assert probability_of_improvement(np.array([[1.0, 5], [3, 5]]), np.array([[2.0, 5]])) == 0.5
    assert mean_of(np.ones((3, 20))).low < 0.85
    lucky = np.array([[0.0, 1, 2], [10, 11, 12], [30, 31, 32]])
    assert (
        contrast(lucky + 1, lucky).difference.low
        < 0
        < contrast(lucky + 1, lucky, same_seeds=True).difference.low
    )
    assert contrast(np.ones((3, 3)), np.zeros((3, 3))).p == 0.25


def test_with_three_seeds_chance_is_seldom_significant_and_a_real_gap_is(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 150)
    rng = np.random.default_rng(0)

    def found(gap):
        first, second = rng.normal(0, 3, 60) + rng.normal(0, 0.5, (2, 3, 1)) + rng.normal(0, 1, (2, 3, 60))
        return contrast(first + gap, second).p < 0.05

    assert np.mean([found(0) for _ in range(200)]) < 0.08
    assert np.mean([found(2.5) for _ in range(30)]) > 0.8


def test_names_stay_text_in_every_format():
    rows = [["name", "value"], ["=a|b_1 & 50%\n\\input{x} <i>", -1.5]]
    assert markdown(rows, 1).splitlines()[2] == r"| =a\|b\_1 \& 50% \\input{x} \<i\> | -1.5 |"
    assert r"b\_1 \& 50\% \textbackslash{}input\{x\}" in latex(rows, 1)
    assert comma_separated(rows).startswith("name,value\n\"'=a") and comma_separated(rows).endswith(",-1.5\n")


@pytest.mark.slow
def test_compare_pools_seeds_and_writes_tables_and_figures(proctor_command, tmp_path):
    for seed in range(3):
        quick = {"seed": seed, "grpo.steps": 24, "exam.episodes": 40}
        proctor.train(LOCK, f"all/taught-{seed}", overrides=quick)
        proctor.train(LOCK, f"all/alone-{seed}", overrides=quick | {"curriculum": None})
    record = json.loads(proctor_command("compare", "all", "--out", "paper", "--json").stdout)
    assert [(each["name"], each["seeds"]) for each in record["standings"][:2]] == [
        ("alone", 3),
        ("taught", 3),
    ]
    lead = record["differences"][0]
    assert (lead["first"], lead["second"], lead["significant"]) == ("taught", "alone", True)
    paper = tmp_path / "paper"
    assert float(list(csv.DictReader((paper / "results.csv").read_text().splitlines()))[1]["mean"]) > 0.9
    assert (paper / "curves.pdf").read_bytes()[:4] == b"%PDF" and (paper / "results.png").read_bytes()[
        1:4
    ] == b"PNG"
    assert "taught & alone" in (paper / "differences.tex").read_text()

    proctor.train(LOCK, "other", overrides={"grpo.steps": 1, "exam.seed": 1})
    for arguments, message in (
        (["all", "--out", "paper"], "is not empty"),
        (["all", "other"], "had different exams"),
        (["all", "--measure", "rewad"], "did you mean 'reward'"),
        (["nowhere"], "not a run folder"),
    ):
        result = proctor_command("compare", *arguments)
        assert result.returncode == 2 and message in result.stderr


def test_different_agents_can_be_compared(proctor_command):
    for agent in ("ppo", "dqn"):
        proctor_command("train", agent, "--env", "examples.rooms:Rooms", "--debug")
    printed = proctor_command("compare", "runs/ppo", "runs/dqn").stdout
    assert "ppo" in printed and "dqn" in printed and "fewer than three seeds" in printed


@pytest.mark.slow
def test_an_ablation_is_cumulative_resumable_and_equal_to_separate_runs(tmp_path, capsys):
    ladder = {"plain": None, "no KL": {"grpo.objective.kl": 0}, "clip": {"grpo.objective.clip_high": 0.3}}
    recipe, options = (
        small_recipe() | {"ladder": ladder},
        {"overrides": {"grpo.minibatches": 1}, "device": "cpu"},
    )
    proctor.ablate(recipe, tmp_path / "ladder", seeds=1, **options)
    assert "'clip' tests nothing" in capsys.readouterr().err
    with pytest.raises(proctor.InputError, match="--resume"):
        proctor.ablate(recipe, tmp_path / "ladder", seeds=2, **options)
    comparison = proctor.ablate(recipe, tmp_path / "ladder", seeds=2, resume=True, **options)
    assert "seed 0" not in capsys.readouterr().err
    pairs = [(each.first, each.second) for each in comparison.differences]
    assert pairs == [("no KL", "plain"), ("clip", "no KL"), ("clip", "plain"), ("clip", "expert")]
    overrides = options["overrides"] | ladder["no KL"] | ladder["clip"] | {"seed": 1}
    separate = proctor.train(recipe, tmp_path / "separate", overrides=overrides, device="cpu").run
    assert results_of(separate) == results_of(tmp_path / "ladder" / "3-clip" / "seed-1")


def test_the_interval_of_a_ratio_does_not_depend_on_the_unit_of_the_scores():
    rng = np.random.default_rng(0)
    ours, theirs = rng.uniform(1, 2, (3, 20)), rng.uniform(1, 2, (1, 20))
    small, large = (
        bootstrap.bootstrap(lambda a, b: a.mean() / b.mean(), k * ours, k * theirs)[0] for k in (1, 1000)
    )
    assert (small.low, small.high) == pytest.approx((large.low, large.high))
