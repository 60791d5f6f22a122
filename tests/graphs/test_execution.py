import asyncio
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import pytest

from proctor.core.errors import InputError
from proctor.graphs.effects import idempotent
from proctor.graphs.execution import run_plan
from proctor.graphs.plan import Plan


def plan_of(**tasks):
    return Plan.of([{"id": name, "tool": name, **task} for name, task in tasks.items()])


def run(plan, tools, **options):
    return asyncio.run(asyncio.wait_for(run_plan(plan, tools, pause=0, **options), 60))


def fail():
    raise ValueError("no")


def test_a_slow_sibling_holds_up_no_other_branch():
    reached = threading.Event()
    tools = {"slow": lambda: reached.wait(30), "quick": lambda: 1, "next": reached.set}
    assert run(plan_of(slow={}, quick={}, next={"depends_on": "quick"}), tools).results["slow"] is True


@pytest.mark.parametrize("seed", range(5))
def test_each_task_runs_once_after_all_it_waits_for_and_within_the_limits(seed):
    rng, ended, live, peaks = np.random.default_rng(seed), [], Counter(), Counter()
    before = [np.flatnonzero(rng.random(at) < 0.06).tolist() for at in range(60)]

    async def work(at, kind, results):
        assert results == {str(each): each for each in before[at]} and set(before[at]) <= set(ended)
        live[kind] += 1
        peaks[kind], peaks["all"] = max(peaks[kind], live[kind]), max(peaks["all"], live.total())
        await asyncio.sleep(rng.random() / 1000)
        live[kind] -= 1
        ended.append(at)
        return at

    tasks = [
        {
            "id": at,
            "tool": "ab"[at % 2],
            "depends_on": before[at],
            "arguments": {"at": at, "kind": "ab"[at % 2]},
        }
        for at in range(60)
    ]
    assert run(Plan.of(tasks), {"a": work, "b": work}, workers=5, limits={"a": 2}).succeeded
    assert sorted(ended) == list(range(60)) and (peaks["a"], peaks["all"]) == (2, 5)


def test_arguments_refer_to_several_results_their_parts_and_groups():
    arguments = {"x": "${1.2.rows.0}", "y": ["${g}", "sum ${b} $${b}"]}
    plan = Plan.of(
        [
            {"id": "g"},
            {"id": "1.2", "tool": "a", "parent": "g"},
            {"id": "b", "tool": "b"},
            {"id": "c", "tool": "c", "depends_on": ["g", "b"], "arguments": arguments},
        ]
    )
    report = run(plan, {"a": lambda: {"rows": [7]}, "b": lambda: 2, "c": lambda x, y: (x, y)})
    assert report.results["c"] == (7, [{"1.2": {"rows": [7]}}, "sum 2 ${b}"])
    report = run(plan, {"a": dict, "b": lambda: 2, "c": lambda x, y: 0})
    assert "has no 'rows'" in report.tasks["c"].error


def test_a_missing_argument_is_named_before_anything_runs():
    calls = []
    with pytest.raises(InputError, match="'b' lacks the argument 'city'"):
        run(plan_of(a={}, b={"depends_on": "a"}), {"a": lambda: calls.append(1), "b": lambda city: 0})
    assert not calls


def test_timeouts_retries_and_fallbacks():
    never, answers = threading.Event(), iter([fail, fail, lambda: "third"])
    tools = {
        "stuck": lambda: never.wait(),
        "flaky": lambda: next(answers)(),
        "bad": idempotent(fail),
        "spare": lambda: "spare",
    }
    tools |= {"after": lambda: 0, "quits": sys.exit}
    plan = plan_of(
        stuck={"timeout": 0.02, "idempotent": True},
        flaky={"retries": 2, "idempotent": True},
        bad={"fallbacks": "spare"},
        after={"depends_on": "stuck"},
        quits={"idempotent": True},
    )
    report = run(plan, tools, retries=1)
    never.set()
    assert report.results == {"flaky": "third", "bad": "spare"} and not report.succeeded
    assert [(each.status, each.attempts) for each in report.tasks.values()] == [
        *[("failed", 2), ("done", 3), ("done", 3), ("skipped", 0), ("failed", 2)]
    ]
    assert report.tasks["stuck"].error == "timed out after 0.02 s"


def test_replanning_keeps_finished_work_and_rolls_back_bad_changes(tmp_path):
    calls = []
    tools = {"a": lambda: calls.append(1) or 5, "b": fail, "c": lambda results: results["a"] + 1}
    answers = iter(
        [
            plan_of(a={"depends_on": "b"}, b={"depends_on": "a"}),
            plan_of(a={"tool": "c"}),
            plan_of(a={}, b={"tool": "c", "depends_on": "a"}),
        ]
    )
    plan, journal = plan_of(a={}, b={"depends_on": "a"}), tmp_path / "j"
    report = run(plan, tools, replan=lambda *_: next(answers), journal=journal)
    assert report.results == {"a": 5, "b": 6} and calls == [1] and report.replans == 1
    assert "cycle" in report.rolled_back[0] and "'a' has finished" in report.rolled_back[1]
    assert {each.status for each in run(plan, tools, journal=journal).tasks.values()} == {"restored"}


def test_replanning_ends_after_ten():
    async def again(plan, failure, results):
        return plan

    report = run(plan_of(a={}), {"a": fail}, replan=again)
    assert (report.replans, report.tasks["a"].status) == (10, "failed")


def test_a_killed_run_goes_on_without_redoing_finished_tasks(tmp_path):
    (tmp_path / "kit.py").write_text(
        "import os\n"
        "def step(at):\n"
        "    print(at, file=open('calls', 'a'), flush=True)\n"
        "    if at == 2 and not os.path.exists('killed'):\n"
        "        open('killed', 'w').close(), os.kill(os.getpid(), 9)\n"
        "    return at\n"
    )
    tasks = [
        {"id": at, "tool": "step", "depends_on": [at - 1] * bool(at), "arguments": {"at": at}}
        for at in range(4)
    ]
    Plan.of(tasks).write(tmp_path / "p.json")
    command = [
        sys.executable,
        "-c",
        "from proctor.cli.main import main; main()",
        "plan",
        "run",
        "p.json",
        "--bind",
        "kit",
        "--journal",
        "j",
    ]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == -9
    with (tmp_path / "j").open("a") as file:
        file.write('{"task": "2", "fing')
    stopped = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert stopped.returncode == 1 and "--rerun 2" in stopped.stdout
    assert (tmp_path / "calls").read_text().split() == ["0", "1", "2"]
    assert subprocess.run([*command, "--rerun", "2"], cwd=tmp_path, capture_output=True).returncode == 0
    assert (tmp_path / "calls").read_text().split() == ["0", "1", "2", "2", "3"]


def test_a_changed_task_runs_again_with_all_after_it(tmp_path):
    tools = dict.fromkeys("abc", idempotent(lambda x=0: x))
    for value, statuses in ((1, ["done"] * 3), (2, ["restored", "done", "done"])):
        plan = plan_of(a={}, b={"depends_on": "a", "arguments": {"x": value}}, c={"depends_on": "b"})
        assert [each.status for each in run(plan, tools, journal=tmp_path / "j").tasks.values()] == statuses


def test_another_file_is_never_taken_for_a_journal(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a plan's journal"):
        run(plan_of(a={}), {"a": lambda: 0}, journal=path)
    assert path.read_text() == "mine"
