import asyncio
import json
import threading
import time

import pytest

from proctor.apps.orchestration import Orchestrator, Request, sample
from proctor.apps.orchestration.execution import run_route
from proctor.apps.orchestration.routes import PATTERNS, Route
from proctor.core.errors import InputError
from proctor.graphs.effects import writes

BOTH = ["double", "add"]


def fail(numbers):
    raise OSError("no")


async def add_later(numbers):
    await asyncio.sleep(0.3)
    return [number + 1 for number in numbers]


@pytest.fixture
def sums():
    made = Orchestrator(
        check=lambda request, result: result == [2 * number + 1 for number in request.payload],
        split=lambda numbers: [[number] for number in numbers],
        merge=lambda parts: [number for (number,) in parts],
    )
    made.register(fail, "double")
    made.register(lambda numbers: [2 * number for number in numbers], "double", name="double")
    made.register(lambda numbers: numbers, "double", name="wrong")
    made.register(lambda numbers: [number + 1 for number in numbers], "add", name="add")
    made.register(add_later, "add", name="slow")
    made.register(add_later, "add", name="late", timeout=0.01)
    made.register(
        lambda numbers, needs: [2 * each + (needs == tuple(BOTH)) for each in numbers], BOTH, name="all"
    )
    return made


@pytest.mark.parametrize(
    ("route", "error", "calls"),
    [
        (Route("direct", ("all",)), None, ["all"]),
        (Route("sequential", ("all", "add")), None, ["all", "add"]),
        (Route("sequential", ("fail", "add")), None, ["fail!", "double", "add"]),
        (
            Route("sequential", ("wrong", "add")),
            None,
            ["wrong", "add", "wrong", "add!", "slow!", "late!", "all!", "fail!", "double", "add"],
        ),
        (Route("hierarchical", ("fail", "add")), None, ["fail!", "fail!", "fail!", "double", "add"]),
        (Route("adaptive", ("fail", "late"), ("double", "add")), None, ["fail!", "double", "late!", "add"]),
        (Route("parallel", ("wrong", "add"), ("double", "slow")), None, ["wrong", "add", "double", "slow"]),
        (Route("hierarchical", ("double", "slow")), None, ["double", "slow"] * 3),
    ],
)
def test_each_pattern_runs_as_it_replays(sums, route, error, calls):
    request = Request([1, 2, 3], BOTH)
    real, replayed = (
        asyncio.run(run_route(sums._registry, request, route)),
        sums._cache.replay(request, route),
    )
    assert (real.result, real.error) == (None if error else [3, 5, 7], error)
    for outcome in (real, replayed):
        assert outcome.success == (error is None)
        assert sorted(name + "!" * failed for name, failed in outcome.calls) == sorted(calls)
        charges = 0.01 * len(calls) + 0.1 * "".join(calls).count("!")
        assert outcome.reward == pytest.approx(outcome.success - 1 + 1 / (1 + outcome.seconds) - charges)


def test_parts_run_together_and_a_race_does_not_wait_for_its_loser(sums):
    meeting, never = threading.Barrier(3), threading.Event()
    sums.register(lambda part: [part[0] + 1] if meeting.wait(20) >= 0 else None, "add", name="meet")
    sums.register(lambda numbers: never.wait(20), "double", name="stuck")
    together, race = (
        Route("hierarchical", ("double", "meet")),
        Route("parallel", ("stuck", "add"), ("double", "add")),
    )
    outcomes = [
        asyncio.run(run_route(sums._registry, Request([1, 2, 3], BOTH), each)) for each in (together, race)
    ]
    never.set()
    assert all(each.success for each in outcomes)
    assert ("stuck", None) in outcomes[1].calls


def test_before_learning_a_rule_falls_back_and_then_avoids_a_failing_module(sums):
    outcomes = [sums.run(Request([number], BOTH)) for number in range(5)]
    assert [each.result for each in outcomes] == [[1], [3], [5], [7], [9]]
    assert ("fail", True) in outcomes[0].calls
    assert ("fail", True) not in outcomes[-1].calls


def echoes(broken, names=("far", "near")):
    def echo(name):
        def call(items):
            if name in broken:
                raise ConnectionError
            time.sleep(len(items) * (0.02 if name == "far" else 0.01))
            return items

        return call

    made = Orchestrator(
        split=lambda items: [items[: len(items) // 2], items[len(items) // 2 :]] if len(items) > 1 else [],
        merge=lambda parts: parts[0] + parts[1],
        patience=0.1,
        error_cost=0.3,
    )
    for name in names:
        made.register(echo(name), "echo", name=name, cost=0.01 if name == "near" else 0.1)
    return made


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("echoes") / "run"
    echoes(set()).learn([Request([1] * size, "echo") for size in (1, 10)], 25_000).save(folder)
    return folder


def test_it_learns_to_divide_large_requests_among_the_better_module(learned):
    orchestrator = echoes(set(), ("near", "far")).load(learned)
    assert orchestrator.route(Request([1] * 10, "echo")) == Route("hierarchical", ("near",))
    assert orchestrator.route(Request([1], "echo")).modules == ("near",)


def test_it_routes_round_a_module_that_starts_to_fail_and_comes_back_to_it(learned):
    broken, request = {"near"}, Request([1], "echo")
    orchestrator = echoes(broken).load(learned)
    outcomes = [orchestrator.run(request) for _ in range(20)]
    assert sum(("near", True) in each.calls for each in outcomes) <= 5
    assert all(each.success for each in outcomes[-5:])
    broken.clear()
    assert any(("near", False) in orchestrator.run(request).calls for _ in range(200))


def test_a_rollout_in_shadow_uses_the_rule_until_it_is_promoted(learned, tmp_path):
    orchestrator, request = echoes(set()).load(learned), Request([1], "echo")
    # Learning times real calls, so on a busy machine it may choose to race the module against itself.
    learned_calls = [name for name, _ in orchestrator.run(request).calls]
    assert set(learned_calls) == {"near"}
    with orchestrator.roll_out(tmp_path / "store.db", "shadow") as decider:
        assert orchestrator.run(request).calls == [("far", False)]
        decider.promote("full")
        assert learned_calls in [[name for name, _ in orchestrator.run(request).calls] for _ in range(5)]


def test_mistakes_are_named(learned, sums):
    with pytest.raises(InputError, match="not trained to pick a module of far, other"):
        echoes(set(), ("far", "other")).load(learned)
    with pytest.raises(InputError, match="did you mean 'double'"):
        sums.run(Request([1], "duoble"))
    with pytest.raises(InputError, match="'fail' already"):
        sums.register(fail, "add")


def test_the_recipe_is_examined_beside_each_fixed_pattern(proctor_command):
    trained = json.loads(proctor_command("train", "orchestration", "--debug", "--steps", 64, "--json").stdout)
    assert next(iter(trained["results"])) == "options" and trained["results"].keys() >= set(PATTERNS)
    assert sample.build().load(trained["run"]).route(sample.requests[0]).pattern in PATTERNS


def test_the_example_runs(capsys):
    from examples.orchestrate import main

    main(steps=0, requests=4)
    assert capsys.readouterr().out.count(" of 4 answered") == 3


def test_a_module_that_writes_is_refused_because_modules_are_called_again():
    with pytest.raises(InputError, match="marked as writing"):
        Orchestrator().register(writes(fail), "add")


def refusing(value):
    raise ValueError("no")


def test_the_rule_tries_every_capable_module_once_whether_they_raise_or_are_wrong():
    orchestrator = Orchestrator(check=lambda request, result: result == request.payload)
    for number in range(5):
        orchestrator.register(refusing if number % 2 else lambda value: None, "echo", name=f"bad {number}")
    orchestrator.register(lambda value: value, "echo", name="good")
    request = Request("hello", "echo")
    route = orchestrator.route(request)
    outcome = orchestrator.run(request)
    assert outcome.result == "hello"
    assert outcome.calls == [*((f"bad {number}", True) for number in range(5)), ("good", False)]
    assert orchestrator._cache.replay(request, route).calls == outcome.calls


def test_the_rule_goes_back_a_step_when_no_module_can_use_its_result():
    orchestrator = Orchestrator()
    orchestrator.register(str.upper, "read")
    orchestrator.register(int, "read")
    orchestrator.register(lambda number: number + 1, "add", name="plus")
    outcome = orchestrator.run(Request("41", ["read", "add"]))
    assert outcome.result == 42
    assert [name for name, _ in outcome.calls] == ["upper", "plus", "plus", "int", "plus"]


def test_a_request_fails_at_its_deadline_and_blames_the_module_that_was_running():
    async def slow(value):
        await asyncio.sleep(value)

    orchestrator = Orchestrator()
    orchestrator.register(slow, "wait")
    outcome = orchestrator.run(Request(60, "wait", deadline=0.01))
    assert (outcome.success, outcome.error, outcome.calls) == (False, "the deadline passed", [("slow", None)])
    assert orchestrator.alarms == {"slow": 1}
    replayed = orchestrator._cache.replay(Request(0.05, "wait", deadline=0.01), outcome.route)
    assert (replayed.success, replayed.seconds, replayed.calls) == (False, 0.01, outcome.calls)


def test_while_serving_it_learns_to_prefer_a_cheaper_module_and_remembers_after_a_restart(tmp_path):
    def made():
        orchestrator = Orchestrator(patience=100)
        orchestrator.register(str.upper, "shout", name="dear", cost=0.5)
        orchestrator.register(str.upper, "shout", name="cheap")
        return orchestrator

    first = made()
    with first.keep_learning(tmp_path / "store", seed=0, canary=0.5) as decider:
        for number in range(300):
            first.run(Request(f"word {number}", "shout"))
        assert decider.status()["stage"] == "full"
    second = made()
    with second.keep_learning(tmp_path / "store"):
        outcomes = [second.run(Request("again", "shout")) for _ in range(40)]
    assert sum(each.calls == [("cheap", False)] for each in outcomes) >= 32


def test_an_async_check_is_refused_and_an_error_in_a_check_is_named():
    async def check(request, result):
        return False

    with pytest.raises(InputError, match="only modules may be async"):
        Orchestrator(check=check)
    orchestrator = Orchestrator(check=lambda request, result: result.missing)
    orchestrator.register(len, "count")
    assert "the check raised AttributeError" in orchestrator.run(Request("abc", "count")).error


def test_a_module_that_is_cancelled_from_within_hands_over():
    async def cancelled(value):
        raise asyncio.CancelledError

    orchestrator = Orchestrator()
    orchestrator.register(cancelled, "count")
    orchestrator.register(len, "count")
    assert orchestrator.run(Request("abc", "count")).result == 3


def test_learning_while_serving_fails_no_request_that_the_rule_would_answer(tmp_path):
    orchestrator = Orchestrator(check=lambda request, result: result == request.payload % 3)
    for rest in range(3):
        orchestrator.register(lambda value, rest=rest: rest, "guess", name=f"always {rest}")
    with orchestrator.keep_learning(tmp_path / "store", "full", seed=0, exploration=0.5):
        assert all(orchestrator.run(Request(number, "guess")).success for number in range(60))


def test_missed_deadlines_do_not_stop_the_learning(tmp_path):
    async def slow(value):
        await asyncio.sleep(60)

    orchestrator = Orchestrator()
    orchestrator.register(slow, "wait")
    with orchestrator.keep_learning(tmp_path / "store", "full", seed=0) as decider:
        assert not any(orchestrator.run(Request(0, "wait", deadline=0.001)).success for _ in range(30))
        assert decider.status()["stage"] == "full"
