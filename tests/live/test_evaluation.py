import json

import numpy as np
import pytest

from proctor import Decider


def evaluated(proctor_command, *arguments):
    done = proctor_command("live", "evaluate", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return {each["policy"]: each for each in map(json.loads, done.stdout.splitlines())}


def test_estimates_worked_out_by_hand(proctor_command, tmp_path):
    (tmp_path / "log.csv").write_text(
        "Arm;Reward;Propensity;next\na;1;50%;a\nb;0;25%;b\na;0;25%;b\nb;1;50%;b\nb;;50%;a\n"
    )
    found = evaluated(proctor_command, "log.csv", "--policy", "always:a", "--policy", "column:next")
    # The weights are 2, 0, 4, 0, and then 2, 4, 0, 2.
    assert (found["always:a"]["ips"]["mean"], found["column:next"]["ips"]["mean"]) == (0.5, 1)
    assert found["always:a"]["snips"]["mean"] == pytest.approx(1 / 3)
    assert found["always:a"]["effective_sample_size"] == pytest.approx(36 / 20)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("action,reward\na,1\nb,0\n", "no propensities"),
        ("action,reward,propensity\na,1,0\nb,0,0.5\n", "row 2"),
        ("action,reward,propensity\na,1,0.5\nb,good,0.5\n", "row 3: 'reward' is not a number"),
    ],
)
def test_a_bad_table_is_named(proctor_command, tmp_path, content, message):
    (tmp_path / "log.csv").write_text(content)
    done = proctor_command("live", "evaluate", "log.csv")
    assert done.returncode == 2 and message in done.stderr


def test_a_deciders_own_log_gives_the_true_values_and_doubly_robust_is_tightest(proctor_command, tmp_path):
    decider, rng = (
        Decider(tmp_path / "s.db", ["a", "b"], default="a", exploration=0.5, seed=0),
        np.random.default_rng(0),
    )
    for x in rng.uniform(-1, 1, 1500).tolist():
        decision = decider.choose({"x": x})
        decider.reward(decision.id, 2 + (x if decision.action == "b" else 0) + rng.normal(0, 0.1))
    found = evaluated(proctor_command, "s.db")
    for policy, truth in (("uniform", 2), ("greedy", 2.25), ("always:b", 2)):
        ips, robust = found[policy]["ips"], found[policy]["doubly_robust"]
        assert ips["low"] < truth < ips["high"] and robust["mean"] == pytest.approx(truth, abs=0.04)
        assert robust["high"] - robust["low"] < (ips["high"] - ips["low"]) / 2


def test_the_open_bandit_sample(proctor_command, data):
    log = data / "live" / "obd" / "bts_men.csv.gz"
    found = evaluated(proctor_command, log, "--policy", "uniform", "--context", "position")["uniform"]
    assert (round(found["ips"]["mean"], 5), round(found["snips"]["mean"], 5)) == (0.00301, 0.00319)
    assert round(found["effective_sample_size"]) == 656
