"""Rewards that come late or never."""

import heapq
import json
import time
from itertools import groupby

import numpy as np
import pytest

from benchmarks.live_clicks import Traffic, serve
from proctor import Decider
from proctor.live.learners.ridge import RidgeRegression
from proctor.live.log_reader import read_log
from proctor.live.values.features import features_of


@pytest.fixture
def clock(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr("proctor.live.log.group_commit.GroupCommit.wait", lambda self: None)
    return now


def canary(path, **options):
    return Decider(path / "s.db", ["old", "new"], learner=lambda _: "new", default="old", seed=0, **options)


@pytest.mark.parametrize("options", [(), (("patience", 600),)])
def test_clicks_alone_teach_the_learner_and_status_and_evaluate_show_the_true_rate(
    tmp_path, proctor_command, options
):
    rates, status = serve(Traffic(0, 5000, delay=10, options=options), tmp_path / "s.db")
    assert rates[-1500:].mean() > 0.09
    assert status["arms"]["learner"]["mean"] == pytest.approx(rates.mean(), abs=0.02)
    assert status["unanswered"] == 5000 - status["rewards"] > 4000
    uniform = json.loads(proctor_command("live", "evaluate", "s.db", "--policy=uniform", "--json").stdout)
    assert uniform["logged_mean"] == pytest.approx(rates.mean(), abs=0.015)


@pytest.mark.parametrize(("rate", "stage"), [(0.02, "shadow"), (0.4, "full")])
@pytest.mark.parametrize("tick", [1, 0])
def test_clicks_alone_move_a_canary_the_right_way(tmp_path, clock, rate, stage, tick):
    decider = canary(tmp_path)
    for luck in np.random.default_rng(0).random(3000):
        clock[0] += tick
        decision = decider.choose()
        if luck < (rate if decision.action == "new" else 0.15):
            decider.reward(decision.id, 1)
    assert decider.status()["stage"] == stage


def test_an_arm_whose_failures_are_reported_later_gains_nothing(tmp_path, clock):
    decider = canary(tmp_path)
    failures = []
    for luck in np.random.default_rng(0).random(2500):
        clock[0] += 1
        decision = decider.choose()
        if luck < 0.3 or decision.action == "old":
            decider.reward(decision.id, luck < 0.3)
        else:
            failures.append((clock[0] + 300, decision.id))
        while failures and failures[0][0] <= clock[0]:
            decider.reward(failures.pop(0)[1], 0)
    assert decider.status()["stage"] == "canary"


@pytest.mark.parametrize(("meaning", "stage"), [(None, "canary"), ("ignore", "full"), (0, "shadow")])
def test_ambiguous_silence_blocks_a_promotion_until_its_meaning_is_given(tmp_path, clock, meaning, stage):
    """The learner is rated higher, and rated far less often."""
    decider = canary(tmp_path, missing_reward=meaning)
    rng = np.random.default_rng(0)
    for _ in range(2500):
        clock[0] += 1
        decision = decider.choose()
        new = decision.action == "new"
        if rng.random() < (0.3 if new else 0.9):
            decider.reward(decision.id, rng.random() < (0.9 if new else 0.5))
    status = decider.status()
    assert status["stage"] == stage
    assert ("missing_reward" in status["reason"]) == (meaning is None)


def test_a_reward_after_the_window_replaces_the_one_that_was_assumed(tmp_path, clock):
    decider = Decider(tmp_path / "s.db", ["a"], patience=10)
    ids = [decider.choose().id for _ in range(4)]
    clock[0] += 11
    assert decider.status()["arms"]["learner"]["mean"] == 0
    assert decider.reward(ids[1], 1)
    assert decider.status()["arms"]["learner"] == {"episodes": 4, "mean": 0.25, "recent_errors": 0}
    assert [each.reward for each in read_log(tmp_path / "s.db")] == [0, 1, 0, 0]
    # The prior is worth a quarter of an outcome.
    assert decider._replica.learner.bandit.predict(None, 1)[0] == pytest.approx(1 / 4.25)


def test_amending_a_reward_equals_having_learned_it_rightly():
    contexts = np.random.default_rng(0).normal(size=(30, 3)).tolist()
    right, amended = RidgeRegression(), RidgeRegression()
    for model, fifth in ((right, 2), (amended, 0)):
        model.add_actions(1)
        for at, context in enumerate(contexts):
            model.learn(model.row(features_of(context), learning=True), 0, fifth if at == 5 else at % 2, 0)
    amended.amend(amended.row(features_of(contexts[5])), 0, 2)
    assert amended.weights == pytest.approx(right.weights)


def test_estimated_rewards_promote_nothing(tmp_path, clock):
    decider = canary(tmp_path)
    for _ in range(600):
        decision = decider.choose()
        decider.reward(decision.id, decision.action == "new", estimated=True)
    assert decider.status()["stage"] == "canary"


def test_empty_cells_in_a_table_of_clicks_are_zeros(tmp_path):
    (tmp_path / "log.csv").write_text("action,click\n" + "a,1\nb,\na,\nb,\n" * 5)
    assert [each.reward for each in read_log(tmp_path / "log.csv")] == [1, 0, 0, 0] * 5


@pytest.mark.parametrize(
    ("rates", "delays", "moves"),
    [
        ({"old": 0.2, "new": 0.1}, {"old": 14_400, "new": 60}, ["canary", "shadow"]),
        ({"old": 0.15, "new": 0.3}, {"old": 60, "new": 7200}, ["canary", "shadow", "canary", "full"]),
    ],
)
def test_an_arm_whose_purchases_take_hours_is_judged_rightly_in_the_end(
    tmp_path, clock, rates, delays, moves
):
    decider = canary(tmp_path)
    purchases = []
    stages = []
    for luck in np.random.default_rng(0).random(7000):
        clock[0] += 10
        decision = decider.choose()
        if luck < rates[decision.action]:
            heapq.heappush(purchases, (clock[0] + delays[decision.action], decision.id))
        while purchases and purchases[0][0] <= clock[0]:
            decider.reward(heapq.heappop(purchases)[1], 1)
        stages.append(decider._replica.state.stage)
    assert [stage for stage, _ in groupby(stages)] == moves
