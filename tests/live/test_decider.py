import multiprocessing
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from prometheus_client import REGISTRY

from benchmarks.live_durability import killed
from proctor import Decider, InputError
from proctor.live import event_replay
from proctor.live.learners.ridge import RidgeRegression
from proctor.live.log_reader import read_log
from proctor.live.values.features import features_of, hashed

NAMES = count()


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """The arguments that open one store."""
    store = tmp_path / "store.db" if request.param == "sqlite" else request.getfixturevalue("postgres")
    return {"store": store, "name": f"test_{next(NAMES)}"}


def played(decider, rounds, rng, right=lambda x: "ab"[int(x > 0)], context=lambda x: [x]):
    rewards = []
    for x in rng.normal(size=rounds).tolist():
        decision = decider.choose(context(x))
        rewards.append(float(decision.action == right(x)))
        assert decider.reward(decision.id, rewards[-1])
    return rewards


def test_updates_one_at_a_time_equal_ridge_regression_on_all():
    rng, model = np.random.default_rng(0), RidgeRegression()
    model.add_actions(1)
    x, y = rng.normal(size=(200, 3)), rng.normal(5, size=200)
    for row, reward in zip(x.tolist(), y, strict=True):
        model.learn(model.row(features_of(row), learning=True), 0, reward, 0)
    design = np.column_stack([np.ones(200), x])
    weights = np.linalg.solve(design.T @ design + np.diag([0.25, 1, 1, 1]), design.T @ (y - 2))
    assert model.means(model.row(features_of([1, 2, 3])), 2) == pytest.approx(2 + weights @ [1, 1, 2, 3])


@pytest.mark.parametrize("learner", ["linucb", "thompson", "squarecb"])
@pytest.mark.parametrize(
    "context",
    [
        lambda x: np.array([x]),
        lambda x: {"plan": "pro" if x > 0 else "free", "missing": None, "nan": float("nan"), "at": 1.7e9},
        lambda x: {"text": f"please {'refund my order' if x > 0 else 'reset my password'} today"},
    ],
    ids=["numbers", "categories", "text"],
)
def test_each_bandit_learns_from_each_kind_of_context(tmp_path, learner, context):
    decider = Decider(tmp_path / "s.db", ["a", "b"], learner=learner, seed=0)
    assert np.mean(played(decider, 400, np.random.default_rng(0), context=context)[-150:]) > 0.85


def test_hashed_text_reads_as_the_text_does():
    terms = features_of({"q": "one two three"}).terms
    assert len(terms) == 5 and features_of({"q": hashed("one two three")}).terms == terms


def test_choices_do_not_depend_on_the_units_of_the_reward(tmp_path):
    def actions(name, shift, scale):
        decider, rng, chosen = Decider(tmp_path / name, range(3), seed=0), np.random.default_rng(0), []
        for _ in range(200):
            decision = decider.choose([rng.normal()])
            decider.reward(decision.id, shift + scale * (rng.random() < 0.3 * decision.action))
            chosen.append(decision.action)
        return chosen

    assert actions("a", 0, 1) == actions("b", -4096, 256)


@pytest.mark.parametrize("learner", ["linucb", "thompson", "squarecb"])
def test_logged_propensities_are_the_frequencies_of_the_actions(tmp_path, learner):
    decider = Decider(tmp_path / "s.db", ["a", "b", "c"], learner=learner, default="c", canary=0.6, seed=0)
    played(decider, 25, np.random.default_rng(0))
    decisions = [decider.choose([0.1]) for _ in range(3000)]
    chances = {each.action: each.propensity for each in decisions}
    assert sum(chances.values()) == pytest.approx(1) and min(chances.values()) >= 0.01 / 3
    for action, times in Counter(each.action for each in decisions).items():
        assert times / 3000 == pytest.approx(chances[action], abs=0.03)


def test_rewards_may_be_late_out_of_order_repeated_or_missing(place):
    with Decider(**place, actions=["a", "b"]) as decider:
        ids = [decider.choose([1]).id for _ in range(5)]
    with Decider(**place) as later:
        assert [later.reward(ids[at], at) for at in (3, 0, 3, 1)] == [True, True, False, True]
        assert [each.reward for each in read_log(place["store"], place["name"])] == [0, 1, 3]
        assert (later.status()["rewards"], later.status()["unanswered"]) == (3, 2)
        for id, value in ((ids[2][:-1], 1), ("nonsense", 1), (ids[2], float("nan")), (ids[2], "1")):
            with pytest.raises(InputError, match=r"no decision|finite number"):
                later.reward(id, value)


@pytest.mark.parametrize("learner", ["linucb", "thompson"])
def test_a_restart_goes_on_exactly_as_an_unbroken_run(tmp_path, monkeypatch, learner):
    monkeypatch.setattr(event_replay, "SNAPSHOT_EVERY", 40)

    def run(name, parts):
        rng, text = np.random.default_rng(0), lambda x: {"x": x, "note": f"it is {x > 1} today"}
        for rounds in parts:
            played(Decider(tmp_path / name, ["a", "b"], learner=learner, seed=3), rounds, rng, context=text)
        return [(each.action, each.propensity) for each in read_log(tmp_path / name)]

    assert run("whole", [150]) == run("parts", [30, 65, 55])


def test_threads_and_other_deciders_share_one_learner(place):
    deciders = [Decider(**place, actions=["a", "b"]) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: played(deciders[at % 2], 50, np.random.default_rng(at)), range(4)))
    assert [each.status()["rewards"] for each in deciders] == [200, 200]
    assert len({each._replica.learner.dump() for each in deciders}) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_decider_works_on_both_sides_of_a_fork(place):
    decider = Decider(**place, actions=["a", "b"])
    child = multiprocessing.get_context("fork").Process(
        target=played, args=(decider, 30, np.random.default_rng(1))
    )
    child.start()
    played(decider, 30, np.random.default_rng(0))
    child.join()
    assert (child.exitcode, decider.status()["rewards"]) == (0, 60)


def test_killed_processes_lose_no_acknowledged_reward(place, tmp_path):
    found = killed(place["store"], tmp_path, processes=3, kills=5, name=place["name"])
    assert found["acknowledged"] > 5 and (found["lost"], found["miscounted"]) == (0, 0)


def test_actions_are_added_retired_and_masked_and_that_outlives_a_restart(place):
    decider = Decider(**place, actions=["a", "b"], seed=0)
    late = decider.choose(allowed=["b"])
    assert (late.action, late.propensity) == ("b", 1)
    decider.add_action("c")
    decider.retire_action("b")
    assert decider.reward(late.id, 1)
    assert np.mean(played(decider, 150, np.random.default_rng(0), lambda x: "c")[-50:]) > 0.85
    assert Decider(**place, actions=["a", "b"]).status()["actions"] == ["a", "c"]
    assert Decider(**place, actions=["b", "d"]).status()["actions"] == ["c", "d"]
    with pytest.raises(InputError, match="unknown"):
        decider.choose(allowed=["c", "z"])


def test_an_action_whose_rewards_never_come_does_not_take_over(tmp_path):
    decider, chosen = Decider(tmp_path / "s.db", ["a", "silent"], seed=0), []
    for _ in range(300):
        chosen.append((decision := decider.choose()).action)
        decision.action == "a" and decider.reward(decision.id, 1)
    assert chosen.count("a") > 170


def test_retention_shortens_the_log_and_a_process_that_slept_still_catches_up(place, monkeypatch):
    monkeypatch.setattr(event_replay, "SNAPSHOT_EVERY", 20)
    busy, asleep = (Decider(**place, actions=["a", "b"], retention=0) for _ in range(2))
    old = busy.choose([0])
    played(busy, 100, np.random.default_rng(0))
    assert len(read_log(place["store"], place["name"])) < 25 and not busy.reward(old.id, 1)
    assert asleep.status()["rewards"] == 100
    assert asleep._replica.learner.dump() == busy._replica.learner.dump()


def test_a_decision_that_waits_too_long_gets_the_missing_reward(place):
    first = Decider(**place, actions=["a", "b"])
    ids = [first.choose().id for _ in range(3)]
    first.reward(ids[1], 1)
    time.sleep(0.02)
    Decider(**place, patience=0.01, missing_reward=-1)
    assert [each.reward for each in read_log(place["store"], place["name"])] == [-1, 1, -1]


def test_a_broken_store_gives_the_default_and_says_so_and_recovers(tmp_path, caplog):
    decider = Decider(path := tmp_path / "s.db", ["a", "b"], default="b", rollout="full", name="broken")
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("ALTER TABLE proctor_broken_decisions RENAME TO away")
        decision = decider.choose([1])
        other.execute("ALTER TABLE away RENAME TO proctor_broken_decisions")
    assert (decision.action, decision.arm) == ("b", "control") and "the store failed" in decision.fallback
    assert not decider.reward(decision.id, 1) and "chose the default" in caplog.text
    assert REGISTRY.get_sample_value("proctor_fallbacks_total", {"decider": "broken", "cause": "store"}) == 1
    time.sleep(1.05)
    assert decider.choose([1]).fallback is None


def test_a_server_that_refuses_gives_the_default_and_no_password_is_shown(postgres, caplog):
    decision = Decider(postgres.replace("s3cret", "wr0ng"), ["a", "b"], default="b").choose()
    assert decision.action == "b" and "wr0ng" not in decision.fallback + caplog.text


def test_bad_arguments_are_named_and_no_other_file_is_touched(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("my notes, which are no database at all\n" * 9)
    for options, message in (
        ({"store": notes}, "not a decision store"),
        ({"learner": "linucbb"}, "did you mean 'linucb'"),
        ({"canery": 0.1}, "did you mean 'canary'"),
        ({"default": "z"}, "not one of the actions"),
        ({"rollout": "canary"}, "needs a default"),
        ({"actions": ["a", "a"]}, "all different"),
        ({"name": "x; DROP"}, "small letters"),
    ):
        with pytest.raises(InputError, match=message):
            Decider(**{"store": tmp_path / "s.db", "actions": ["a"], **options})
    assert notes.read_text().count("my notes") == 9
    with pytest.raises(InputError, match="should hold numbers"):
        Decider(tmp_path / "s.db", ["a"]).choose({"when": object()})


def test_a_warm_start_from_a_store_or_a_table_is_learned_once(tmp_path):
    played(
        Decider(old := tmp_path / "old.db", ["a", "b"], exploration=1),
        200,
        np.random.default_rng(0),
        context=lambda x: {"x": x},
    )
    rows = "".join(f"{each.context['x']};{each.action.upper()};{each.reward}\n" for each in read_log(old))
    (table := tmp_path / "old.csv").write_text(f"Last month\n\nx;Action;Reward\n{rows}")
    for log in (old, table):
        decider = Decider(tmp_path / f"{log.suffix}.db", ["a", "b"], seed=0, exploration=0)
        assert (decider.warm_start(log), decider.warm_start(log)) == (200, 0)
        assert [decider.choose({"x": x}).action for x in (-1, 1)] == ["a", "b"]


def test_a_decider_does_not_import_torch(tmp_path):
    code = f"import proctor, sys; proctor.Decider({str(tmp_path / 's')!r}, [1]).choose()"
    code += "; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert Decider(tmp_path / "s").status()["decisions"] == 1
