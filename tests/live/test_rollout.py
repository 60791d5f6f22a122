import json

import numpy as np
import pytest

from benchmarks.live_rollout import ending
from proctor import Decider
from proctor.live.deployment.canary import CanaryTest, Rules


@pytest.fixture(autouse=True)
def no_wait_for_the_disk(monkeypatch):
    monkeypatch.setattr("proctor.live.log.group_commit.GroupCommit.wait", lambda self: None)


def served(decider, chances, rounds, **options):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        decision = decider.choose([1])
        decider.reward(decision.id, rng.random() < chances[decision.action], **options)
    return decider.status()


def fixed(path, **options):
    return Decider(
        path / "s.db",
        ["old", "new"],
        **{"learner": lambda context: "new", "default": "old", "seed": 0, **options},
    )


def test_a_better_learner_is_promoted_and_is_rolled_back_when_it_goes_bad(tmp_path):
    status = served(decider := fixed(tmp_path), {"old": 0.3, "new": 0.8}, 400)
    assert (status["stage"], status["share"]) == ("full", 0.95) and status["reason"].startswith("promoted")
    assert served(decider, {"old": 0.8, "new": 0.1}, 2500)["stage"] == "shadow"
    assert fixed(tmp_path).status()["stage"] == "shadow", "a restart must not undo a rollback"
    assert fixed(tmp_path, rollout="off").status()["stage"] == "off"


def test_errors_roll_back_a_learner_unless_the_control_has_them_too(tmp_path):
    decider = fixed(tmp_path)
    assert served(decider, {"old": 0, "new": 0}, 400, error=True)["stage"] == "canary"
    for _ in range(400):
        decision = decider.choose()
        decider.reward(decision.id, 0, error=decision.arm == "learner")
    assert "failed" in decider.status()["reason"]


def test_a_learner_that_raises_gives_the_default_and_is_rolled_back(tmp_path):
    decider = fixed(tmp_path, learner=lambda context: 1 / 0, rollout="full")
    decisions = [decider.choose() for _ in range(10)]
    assert all(each.action == "old" and "ZeroDivisionError" in each.fallback for each in decisions)
    assert decider.status()["stage"] == "shadow"


def test_shadow_never_acts_and_off_never_asks(tmp_path):
    decider = fixed(tmp_path, rollout="shadow")
    assert served(decider, {"old": 0.5}, 100)["stage"] == "shadow"
    assert (decider.choose().proposed, decider.choose().propensity) == ("new", 1)
    decider.rollback()
    assert decider.choose().proposed is None


def test_a_key_keeps_its_arm_across_restarts_and_as_the_canary_grows(tmp_path):
    def learners(**options):
        decider = fixed(tmp_path, seed=None, **options)
        return {key for key in range(500) if decider.choose(key=key).arm == "learner"}

    first = learners()
    assert 70 < len(first) < 130 and first == learners() == learners(canary=0.5)
    fixed(tmp_path).promote("canary")
    assert first < learners()


@pytest.mark.parametrize(("chance", "expected"), [(0.4, "shadow"), (0.6, "full")])
def test_the_sequential_test_finds_a_real_difference(chance, expected):
    assert {ending((chance, seed), 8000) for seed in range(5)} == {expected}


def test_a_few_busy_keys_are_not_taken_for_many_decisions():
    moved = 0
    for seed in range(20):
        rng, test = np.random.default_rng(seed), CanaryTest()
        habits = rng.beta(1, 1, 300)
        for key in rng.integers(300, size=6000).tolist():
            test.add("learner" if key < 60 else "control", key, float(rng.random() < habits[key]), True)
        moved += test.verdict(Rules()) is not None
    assert moved <= 1


def test_the_commands_steer_a_running_decider(proctor_command, tmp_path):
    served(decider := fixed(tmp_path, name="checkout"), {"old": 0.5, "new": 0.5}, 200)
    assert "the learner's lead is from" in proctor_command("live", "status", "s.db").stdout
    assert json.loads(proctor_command("live", "promote", "s.db", "--json").stdout)["stage"] == "full"
    assert decider.choose().action == "new"
    assert proctor_command("live", "rollback", "s.db").returncode == 0
    assert decider.choose().action == "old"
    for wrong in (
        ["status", "none.db"],
        ["status", "s.db", "--name", "other"],
        ["rollback", "s.db", "--to", "full"],
    ):
        assert proctor_command("live", *wrong).returncode == 2
    assert not (tmp_path / "none.db").exists()


def test_exploring_is_no_reason_to_roll_back(tmp_path):
    decider = Decider(tmp_path / "s.db", range(4), default=0, exploration=0.5, canary=0.5, seed=0)
    status = served(decider, [0.9, 0.1, 0.1, 0.1], 1000)
    assert status["lead"][1] < 0 and status["stage"] == "canary" and not decider._replica.state.retries


def test_a_learner_that_was_rolled_back_earns_its_way_again_unless_a_person_did_it(tmp_path):
    decider = Decider(tmp_path / "s.db", ["old", "new"], default="old", seed=0)
    for _ in range(200):
        decision = decider.choose([1])
        decider.reward(decision.id, 0.2, error=decision.arm == "learner")
    assert decider.status()["retry_after"]
    assert served(decider, {"old": 0.2, "new": 0.9}, 1500)["stage"] == "full"
    decider.rollback()
    assert served(decider, {"old": 0.2}, 700)["stage"] == "shadow"


@pytest.mark.parametrize(("chance", "stage"), [(0.8, "full"), (0.5, "shadow")])
def test_a_margin_promotes_an_equal_learner_and_no_worse_one(tmp_path, chance, stage):
    decider = fixed(tmp_path)
    decider.set_rules(margin=0.15)
    assert served(decider, {"old": 0.8, "new": chance}, 700)["stage"] == stage
