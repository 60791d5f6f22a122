"""Approval, calls that must not be repeated, and keys that must not be ignored."""

import datetime
import itertools
import json
import threading
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import numpy as np
import pytest

from proctor.core.errors import InputError
from proctor.graphs.checking import flaws_of
from proctor.graphs.effects import NoEffect, effect_of_name, idempotent, read_only, writes
from proctor.graphs.journal import fingerprints
from proctor.graphs.plan import Plan
from tests.graphs.test_execution import plan_of, run


def made(**tasks):
    return Plan.of(plan_of(**tasks).record() | {"planner": "policy"})


def counting(calls, error=None):
    def tool():
        calls.append(1)
        if error:
            raise error

    return tool


LOOK_UPS = """get_commit listOrders github.search_issues customer-lookup jira_get_issue get_refund_status
count_votes check_balance list_directory mcp__slack__list_channels get_user_by_token web_search"""
NOT_PLAIN = """get_or_make_user list_add find_replace check_in query query_sql mark_read shuffle_list
list_item_for_sale list_items_on_ebay list_property get_refund getRefundForOrder get_new_api_key fetch_token
get_next_job get_paid count_vote show_notification check_box rebuild_search_index record_search git_fetch"""


@pytest.mark.parametrize("name", LOOK_UPS.split())
def test_plain_look_ups(name):
    assert effect_of_name(name) == "read_only"


@pytest.mark.parametrize("name", NOT_PLAIN.split())
def test_names_that_only_look_like_look_ups(name):
    with pytest.raises(InputError, match="needs approval"):
        run(made(a={"tool": name}), {name: lambda: pytest.fail("it ran unasked")})


def test_a_made_plan_runs_nothing_without_approval_unless_it_only_reads():
    calls = []
    with pytest.raises(InputError, match="tidy may write"):
        run(made(get_a={}, tidy={}), {"get_a": counting(calls), "tidy": counting(calls)})
    with pytest.raises(InputError, match="get_a may write"):
        run(made(get_a={}), {"get_a": writes(counting(calls))})
    assert not calls
    assert run(
        made(get_a={}, tidy={}), {"get_a": counting(calls), "tidy": read_only(counting(calls))}
    ).succeeded


@pytest.mark.parametrize("answer", [False, None, "no"])
def test_the_approver_sees_the_real_call_and_a_refusal_stops_what_waits(answer):
    asked = []
    plan = made(
        get_a={},
        drop={"depends_on": "get_a", "arguments": {"name": "${get_a}"}, "fallbacks": "wipe"},
        get_b={"depends_on": "drop"},
    )
    tools = {"get_a": lambda: "main", "get_b": lambda: 1} | dict.fromkeys(["drop", "wipe"], lambda name: 1)
    report = run(plan, tools, approve=lambda task: asked.append(task.arguments) or answer)
    assert asked == [{"name": "main"}]
    assert [each.status for each in report.tasks.values()] == ["done", "declined", "skipped"]


def test_replanning_cannot_shed_the_need_for_approval():
    calls = []
    tools = {"get_a": counting([], ValueError()), "wipe": counting(calls)}
    report = run(made(get_a={}), tools, replan=lambda *_: plan_of(wipe={}))
    assert not calls and "needs approval" in report.rolled_back[0]


def test_a_slow_payment_is_made_once_whatever_tries_to_repeat_it(tmp_path):
    calls, finish = [], threading.Event()

    def charge():
        calls.append(1)
        finish.wait(30)

    plan = plan_of(charge={"fallbacks": "spare", "timeout": 0.05, "retries": 2})
    options = {"journal": tmp_path / "j", "replan": lambda plan, *_: plan}
    reports = [run(plan, {"charge": charge, "spare": charge}, **options) for _ in range(2)]
    finish.set()
    assert calls == [1] and all(report.tasks["charge"].in_doubt for report in reports)
    assert run(plan, {"charge": charge, "spare": charge}, rerun=["charge"], **options).succeeded


@pytest.mark.parametrize(
    ("name", "error", "in_one_run", "after_resuming"),
    [
        ("charge", RuntimeError("no"), 1, 1),
        ("step", ConnectionResetError(), 1, 1),
        ("step", RuntimeError("HTTP 502"), 1, 1),
        ("step", ValueError("no"), 1, 2),
        ("charge", ConnectionRefusedError(), 1, 1),
        ("step", ConnectionRefusedError(), 1, 1),
        ("charge", NoEffect("busy"), 3, 6),
        ("get_a", TimeoutError(), 3, 6),
    ],
)
def test_which_failures_are_tried_again(tmp_path, name, error, in_one_run, after_resuming):
    calls = []
    for expected in (in_one_run, after_resuming):
        run(plan_of(**{name: {}}), {name: counting(calls, error)}, retries=2, journal=tmp_path / "j")
        assert len(calls) == expected


@pytest.mark.parametrize("cause", [ConnectionRefusedError(), NoEffect()])
def test_a_second_step_that_had_no_effect_does_not_undo_the_first(cause):
    calls = []

    def charge():
        calls.append(1)
        raise RuntimeError("the receipt was not sent") from cause

    report = run(plan_of(t={"fallbacks": "spare"}), {"t": writes(charge), "spare": charge}, retries=2)
    assert calls == [1] and report.tasks["t"].in_doubt


@pytest.mark.parametrize(
    ("annotation", "given", "received"),
    [
        (bool, "no", False),
        (bool, "${get_a}", False),
        (bool, " Yes", True),
        ("bool | None", "off", False),
        (Annotated[bool, "whether to, or not"], "FALSE", False),
        (list[bool], ["no", "true"], [False, True]),
        (dict[str, bool], {"mail": "no"}, {"mail": False}),
        (bool | str, "no", "no"),
        (None, "no", False),
    ],
)
def test_text_for_a_bool_parameter_becomes_a_bool(annotation, given, received):
    def tool(flag=True):
        return flag

    tool.__annotations__ = {"flag": annotation} if annotation else {}
    plan = plan_of(get_a={}, tool={"depends_on": "get_a", "arguments": {"flag": given}})
    assert run(plan, {"get_a": lambda: "false", "tool": tool}).results["tool"] == received


def test_text_that_is_no_bool_is_refused_before_the_call():
    def wipe(confirm: bool):
        pytest.fail("it was called")

    report = run(plan_of(wipe={"arguments": {"confirm": "never"}}), [wipe])
    assert "'confirm' should be true or false" in report.tasks["wipe"].error


def test_no_task_attempt_or_approver_changes_what_another_receives():
    @dataclass
    class Basket:
        items: list
        prices: np.ndarray
        connection: object

    own, seen = Basket([3, 1], np.ones(1), threading.Lock()), []

    def spoil(x, results):
        seen.append((list(x.items), x.prices[0], list(results["get_a"].items), x.connection))
        x.items.clear(), x.prices.fill(0), results["get_a"].items.clear(), own.items.clear()
        if len(seen) == 1:
            raise NoEffect

    use = {"tool": "spoil", "arguments": {"x": "${get_a}"}}
    plan = plan_of(get_a={}, b={"depends_on": "get_a", **use}, c={"depends_on": ["get_a", "b"], **use})
    tools = {"get_a": lambda: own, "spoil": spoil}
    report = run(plan, tools, retries=1, approve=lambda task: task.arguments["x"].items.pop() == 1)
    assert seen == [([3, 1], 1, [3, 1], own.connection)] * 3 and report.results["get_a"].items == [3, 1]


def test_a_tool_that_yields_is_run_to_its_end(monkeypatch):
    def plain():
        yield from (1, 2)

    async def awaited():
        for each in plain():
            yield each

    async def returned():
        return plain()

    def broken():
        yield 1
        raise ValueError("halfway")

    def endless():
        yield from itertools.count()

    monkeypatch.setattr("proctor.graphs.bindings.MAX_YIELDED", 5)
    good = {"plain": writes(plain), "awaited": writes(awaited), "returned": returned}
    good["mapped"] = lambda: map(abs, (-1, -2))
    tools = good | {"broken": broken, "endless": endless}
    report = run(plan_of(**{name: {} for name in tools}), tools)
    assert report.results == {name: [1, 2] for name in good}
    assert "halfway" in report.tasks["broken"].error and report.tasks["endless"].in_doubt


def test_an_idempotent_tool_is_retried():
    calls = []
    run(plan_of(charge={}), {"charge": idempotent(counting(calls, TimeoutError()))}, retries=2)
    assert len(calls) == 3


def test_a_new_plan_cannot_repeat_a_write_under_another_id():
    calls = []
    tools = {
        "charge": counting(calls),
        "get_a": counting([], ValueError()),
        "step": counting(calls, ValueError()),
    }
    again = plan_of(charge={}, second={"tool": "charge"})
    report = run(plan_of(charge={}, get_a={"depends_on": "charge"}), tools, replan=lambda *_: again)
    assert calls == [1] and "would repeat" in report.rolled_back[0]
    run(plan_of(step={}), tools, replan=lambda *_: plan_of(other={"tool": "step"}))
    assert calls == [1, 1]


def test_a_finished_write_is_not_repeated_because_the_plan_around_it_changed(tmp_path):
    calls = []
    tools = {"charge": counting(calls), "get_a": lambda: 1}
    run(plan_of(charge={}), tools, journal=tmp_path / "j")
    for plan in (plan_of(get_a={}, charge={"depends_on": "get_a"}), plan_of(renamed={"tool": "charge"})):
        assert not run(plan, tools, journal=tmp_path / "j").succeeded
    assert calls == [1]


def test_results_that_json_cannot_hold_are_restored_as_they_were(tmp_path):
    result = {"at": datetime.datetime(2027, 1, 5), 7: (Decimal("1.10"), b"\xff", {1}), "$type": "mine"}
    reports = [run(plan_of(book={}), {"book": lambda: result}, journal=tmp_path / "j") for _ in range(2)]
    assert [(each.tasks["book"].status, each.results["book"]) for each in reports] == [
        ("done", result),
        ("restored", result),
    ]


def test_a_result_that_cannot_be_kept_is_neither_made_again_nor_passed_on_wrongly(tmp_path):
    calls = []
    tools = {"book": lambda: calls.append(1) or {"id": 7, "socket": object()}, "get_a": lambda x: x}
    run(plan_of(book={}), tools, journal=tmp_path / "j")
    users = {
        key: {"tool": "get_a", "depends_on": "book", "arguments": {"x": f"${{book.{key}}}"}}
        for key in ("id", "socket")
    }
    report = run(plan_of(book={}, **users), tools, journal=tmp_path / "j")
    assert calls == [1] and report.results["id"] == 7 and "could not keep" in report.tasks["socket"].error


def test_a_journal_belongs_to_the_tools_that_wrote_it(tmp_path):
    plan, real = plan_of(send={}), {"send": lambda: "sent"}
    run(plan, {"send": lambda: "rehearsed"}, journal=tmp_path / "j")
    with pytest.raises(InputError, match="written by other tools"):
        run(plan, real, journal=tmp_path / "j")
    for same in (True, False):
        assert run(plan, real, journal=tmp_path / "j", same_tools=same).results == {"send": "rehearsed"}


def test_a_journal_of_format_1_goes_on(tmp_path):
    plan = plan_of(send={}, post={"depends_on": "send"})
    line = {"task": "send", "fingerprint": fingerprints(plan)["send"], "result": {"$type": 1}}
    (tmp_path / "j").write_text(f'{{"journal": 1}}\n{json.dumps(line)}\n')
    for status in ("done", "restored"):
        report = run(plan, {"send": lambda: 0, "post": lambda: 2}, journal=tmp_path / "j")
        assert report.results == {"send": {"$type": 1}, "post": 2} and report.tasks["post"].status == status


def test_values_stay_as_typed(tmp_path):
    values = {"zip": "02134", "country": "NO", "at": "12:30", "version": "1.10", "day": "2027-01-05"}
    lines = "".join(f"    {name}: {value}\n" for name, value in (values | {"price": "10.50"}).items())
    (tmp_path / "p.yaml").write_text(f"- id: 1.10\n  tool: show\n  seconds: 1.50\n  arguments:\n{lines}")

    def show(price: float, **others):
        return price, others

    assert run(Plan.read(tmp_path / "p.yaml"), [show]).results == {"1.10": (10.5, values)}


@pytest.mark.parametrize(
    ("key", "right"),
    [
        *[(key, "'depends_on'") for key in ("requires", "blockedBy", "wait-for", "run_after", "needs")],
        *[(key, "'arguments'") for key in ("params", "with", "tool_input", "dry_run")],
        *[(key, "in its 'when'") for key in ("if", "only_if", "loop", "enabled")],
        ("max_retries", "'retries'"),
        ("timeout_seconds", "'timeout'"),
        ("subtasks", "'parent'"),
    ],
)
def test_a_key_that_would_be_ignored_names_the_right_one(key, right):
    with pytest.raises(InputError, match=right):
        plan_of(a={}, b={"depends_on": [], key: ["a"]})


def test_other_ignored_keys_are_known_by_their_values_and_keys_of_ones_own_are_kept():
    tools = {"a": lambda: 1, "b": lambda force=False: 1}
    for own, right in (
        ({"once": ["a"]}, "depends_on"),
        ({"x": "${a}"}, "arguments"),
        ({"force": 1}, "under"),
    ):
        with pytest.raises(InputError, match=right):
            run(plan_of(a={}, b=own), tools)
    with pytest.raises(InputError, match="'depends_on', in each task"):
        Plan.of({"tasks": [{"id": "a"}], "edges": []})
    assert run(
        plan_of(a={}, b={"owner": "a", "priority": 1, "notes": "x", "next_review": 3}), tools
    ).succeeded


def test_a_stored_plan_with_such_a_key_opens_and_does_not_run():
    record = plan_of(a={}, b={}).record()
    record["tasks"][1]["requires"] = ["a"]
    assert Plan.of(record).record() == record
    assert "did you mean 'depends_on'" in flaws_of(Plan.of(record))[0].message
