"""Candidates with features, rankings, embeddings, other languages and the kernel learner."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from benchmarks.live_catalogues import ours, visits
from proctor import Decider, InputError
from proctor.live import arguments, event_replay, state
from proctor.live.log_reader import read_log
from proctor.live.values.features import words_of
from tests.live.test_decider import place, played  # noqa: F401
from tests.live.test_evaluation import evaluated


@pytest.fixture(autouse=True)
def no_wait_for_the_disk(monkeypatch):
    monkeypatch.setattr("proctor.live.log.group_commit.GroupCommit.wait", lambda self: None)


@pytest.mark.parametrize("learner", ["linucb", "thompson", "squarecb", "kernel"])
def test_each_learner_finds_the_right_news(learner):
    assert np.mean(ours(visits("news", 7, 600), 0, learner=learner)[-200:]) > 0.35


def test_an_item_that_was_never_shown_is_judged_at_once_and_after_a_restart(place):  # noqa: F811
    with Decider(**place) as decider:
        for at in range(120):
            kinds = {f"{kind}-{at}": {"kind": kind, "note": "x" * 90} for kind in ("book", "film", "game")}
            likes = ("book", "film")[at % 2]
            decision = decider.choose({"likes": likes}, candidates=kinds)
            decider.reward(decision.id, decision.action.startswith(likes))
    new = {1: {"kind": "game"}, 2: {"kind": "film"}, 3: {"kind": "book"}}
    decider = Decider(**place, exploration=0)
    assert [decider.choose({"likes": likes}, new).action for likes in ("book", "film")] == [3, 2]
    assert len(decider.rank(None, new, k=5)) == 3
    assert sorted(read_log(place["store"], place["name"])[119].offered) == [
        list(each) for each in kinds.items()
    ]


def test_a_worker_with_a_mistyped_path_makes_no_store_and_bad_candidates_are_named(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        Decider(tmp_path / "typo.db").reward("1-abc", 1)
    assert not list(tmp_path.iterdir())
    for candidates, message in (
        ({}, "from 1 to"),
        ("ab", "a dict"),
        (["a", "a"], "all different"),
        (None, "needs actions"),
    ):
        with pytest.raises(InputError, match=message):
            Decider(tmp_path / "s.db", seed=0).choose(None, candidates)


@pytest.mark.parametrize("learner", ["linucb", "kernel"])
def test_a_restart_among_candidates_goes_on_exactly(tmp_path, monkeypatch, learner):
    monkeypatch.setattr(event_replay, "SNAPSHOT_EVERY", 40)

    def run(name, restarts):
        for at, visit in enumerate(visits("shop", 7, 100)):
            if at in restarts:
                decider = Decider(tmp_path / name, learner=learner, seed=1)
            decision = decider.choose(visit.context, visit.candidates)
            decider.reward(decision.id, visit.rates[decision.action])
        return [(each.action, each.propensity) for each in read_log(tmp_path / name)]

    assert run("whole", [0]) == run("parts", [0, 10, 55])


@pytest.mark.parametrize("learner", ["linucb", "thompson", "squarecb"])
def test_a_rankings_propensities_are_the_frequencies_at_each_place(tmp_path, learner):
    offer = {"a": {"x": 1}, "b": {"x": 1}, "c": {"x": 0}, "d": {"x": -1}}
    options = {"default": ["d", "c"], "canary": 0.7, "exploration": 0.2, "automatic": False}
    decider = Decider(tmp_path / "s.db", learner=learner, seed=0, **options)
    for at in range(6):
        decider.reward(decider.choose(None, {"z": {"x": at % 2}}).id, at % 3)
    rankings = [decider.rank(None, offer, k=2) for _ in range(1500)]
    assert all(first.action != second.action and first.arm == second.arm for first, second in rankings)
    for decisions in zip(*rankings, strict=True):
        chances = {each.action: each.propensity for each in decisions}
        assert sum(chances.values()) == pytest.approx(1)
        for action, times in Counter(each.action for each in decisions).items():
            assert times / 1500 == pytest.approx(chances[action], abs=0.04)


def test_other_rankings_are_evaluated_from_the_log(tmp_path, proctor_command):
    decider = Decider(tmp_path / "s.db", seed=0, exploration=0.5)
    rng = np.random.default_rng(0)
    for at in range(500):
        offer = {f"{at}-{x}": {"x": x, "note": "y" * 50} for x in rng.permutation(4).tolist()}
        for decision in decider.rank(None, offer, k=2):
            decider.reward(
                decision.id, offer[decision.action]["x"] / (1 + decision.place) + rng.normal(0, 0.1)
            )
    (tmp_path / "mine.py").write_text("def worst(context, offer):\n    return sorted(offer)\n")
    truths = {"uniform": (1.5 + 0.75) / 2, "greedy": (3 + 1) / 2, "python:mine:worst": (0 + 0.5) / 2}
    found = evaluated(proctor_command, "s.db", *(f"--policy={each}" for each in truths))
    for policy, truth in truths.items():
        assert found[policy]["doubly_robust"]["mean"] == pytest.approx(truth, abs=0.12)
        assert found[policy]["snips"]["mean"] == pytest.approx(truth, abs=0.12)


@pytest.mark.parametrize("kind", ["actions", "allowed", "candidates"])
def test_the_log_does_not_grow_with_a_thousand_on_offer_and_still_holds_them(tmp_path, kind):
    names = [f"article-{at:05}" for at in range(1100)]
    rng = np.random.default_rng(0)
    with Decider(tmp_path / "s.db", None if kind == "candidates" else names[:1000], seed=0) as decider:
        for at in range(200):
            offer = {"actions": names[:1000], "candidates": names[at // 2 :][:1000]}.get(kind)
            offer = offer or rng.choice(names[:1000], 500, replace=False).tolist()
            decision = decider.choose([1], **{} if kind == "actions" else {kind: offer})
        decider.reward(decision.id, 0)
        sizes = ["SUM(LENGTH(offered)) FROM {0}_decisions", "SUM(LENGTH(content)) FROM {0}_catalogues"]
        assert sum(decider._store.run(f"SELECT {each}")[0][0] for each in sizes) / 200 < 700
    logged = read_log(tmp_path / "s.db")[-1].offered
    assert sorted(each[0] if kind == "candidates" else each for each in logged) == sorted(offer)


def test_actions_turn_over_without_end_and_a_new_one_inherits_nothing(tmp_path, monkeypatch):
    for module in (arguments, state):
        monkeypatch.setattr(module, "MAX_ACTIONS", 6)
    decider = Decider(tmp_path / "s.db", [0, 1])
    for at in range(2, 30):
        decider.reward(decider.choose(allowed=[at - 2]).id, at)
        decider.add_action(at)
        decider.retire_action(at - 2)
    replica = decider._replica
    assert sorted(decider.status()["actions"]) == [28, 29] and len(replica.state.actions) == 7
    assert not replica.learner.bandit.regression.weights[replica.state.actions.index("29")].any()


def test_actions_that_are_dicts_share_what_is_learned(tmp_path):
    decider = Decider(tmp_path / "s.db", [{"id": at, "size": at} for at in (0, 1, 2)], seed=0, exploration=0)
    for _ in range(30):
        decision = decider.choose()
        decider.reward(decision.id, decision.action["size"])
    for size in (3, -3):
        decider.add_action({"id": 9, "size": size})
    assert decider.choose().action["size"] == 3


@pytest.mark.parametrize("actions", [2, 12])
def test_the_end_of_a_long_embedding_is_read_and_so_is_a_number_after_it(tmp_path, actions):
    decider = Decider(tmp_path / "s.db", range(actions), seed=0)
    rng = np.random.default_rng(0)
    right = []
    for sign, premium in rng.integers(2, size=(220, 2)).tolist():
        vector = rng.normal(size=768) * 0.02
        vector[-10:] += 0.5 * sign - 0.25
        decision = decider.choose({"text": vector, "premium": premium}, allowed=[0, 1])
        right.append(decision.action == (sign if premium else 0))
        decider.reward(decision.id, decision.action * (2 * sign + 2 * premium - 3))
    assert np.mean(right[-80:]) > 0.85


def test_candidates_are_matched_to_a_context_by_their_embeddings(tmp_path):
    decider = Decider(tmp_path / "s.db", seed=0)
    rng = np.random.default_rng(0)
    right = []
    for _ in range(200):
        offer = dict(enumerate(rng.normal(size=(5, 128)).round(2)))
        decision = decider.choose({"query": offer[3] + rng.normal(size=128)}, offer)
        right.append(decision.action == 3)
        decider.reward(decision.id, right[-1])
    assert np.mean(right[-80:]) > 0.85


@pytest.mark.parametrize("words", [("退款", "登录"), ("คืนเงิน", "รหัสผ่าน"), ("パスワード", "へんきん")])
def test_text_without_spaces_is_read(tmp_path, words):
    def context(x):
        return {"q": f"你好{words[x > 0]}" + "".join(chr(0x4E00 + int(x * 10**at) % 300) for at in (3, 5, 7))}

    decider = Decider(tmp_path / "s.db", ["a", "b"], seed=0)
    assert np.mean(played(decider, 300, np.random.default_rng(0), context=context)[-100:]) > 0.85
    assert words_of("पैसे वापस, Café 退款") == ["पैसे", "वापस", "café", "退", "款"]


def test_the_kernel_learner_fits_what_a_line_cannot(tmp_path):
    def reward(learner):
        decider = Decider(tmp_path / learner, ["a", "b"], learner=learner, seed=0)
        rewards = played(
            decider,
            400,
            np.random.default_rng(0),
            lambda x: "ab"[math.cos(3 * x) > 0],
            lambda x: {"x": 4 * x},
        )
        return np.mean(rewards[-150:])

    assert reward("kernel") > 0.85 > 0.7 > reward("linucb")
    with pytest.raises(InputError, match="warm_start"):
        Decider(tmp_path / "linucb", learner="kernel")


def test_a_table_warm_starts_candidates_by_their_keys(tmp_path):
    (tmp_path / "log.csv").write_text("item,click\n" + "a,0\nb,1\nb,0\nb,1\n" * 10)
    decider = Decider(tmp_path / "s.db", exploration=0)
    assert decider.warm_start(tmp_path / "log.csv") == 40
    assert decider.choose(None, ["a", "b"]).action == "b"


def test_a_data_frames_rows_are_the_candidates(tmp_path):
    frame = pd.DataFrame({"price": [1.0, 2.0], "kind": ["book", "film"]}, index=["a", "b"])
    with Decider(tmp_path / "frame.db", seed=0) as decider:
        assert {each.action for each in decider.rank({}, frame, k=2)} == {"a", "b"}


@pytest.mark.parametrize("learner", ["linucb", "thompson"])
def test_a_far_better_candidate_is_found_where_rewards_have_almost_no_noise(tmp_path, learner):
    offers = {"dear": {"kind": "dear"}, "cheap": {"kind": "cheap"}}
    with Decider(tmp_path / "s.db", learner=learner, default="dear", rollout="shadow", seed=0) as decider:
        for cold_start in (1e-4, 0, 0, 0, 0, 0):
            decider.reward(decider.choose(candidates=offers).id, 0.5 - cold_start)
        decider.promote("full")
        chosen = []
        for _ in range(30):
            chosen.append(decision := decider.choose(candidates=offers))
            decider.reward(decision.id, 1 if decision.action == "cheap" else 0.5)
    assert [each.action for each in chosen].count("cheap") > 20
