import gzip
import json
import re
from itertools import permutations

import networkx as nx
import numpy as np
import pytest

from proctor.apps.planning.plans import drawing
from proctor.apps.planning.plans.scheduling import schedule
from proctor.core.errors import InputError
from proctor.graphs.checking import Signature, flaws_of
from proctor.graphs.plan import Plan


def plan_of(**tasks):
    return Plan.of([{"id": name, **task} for name, task in tasks.items()])


def grouped():
    return plan_of(
        first={"seconds": 2},
        group={"depends_on": "first", "seconds": 99},
        slow={"parent": "group", "seconds": 5},
        quick={"parent": "group", "seconds": 1},
        aside={"depends_on": ["quick"], "seconds": 3},
        last={"depends_on": ["group"], "seconds": 1},
    )


def test_groups_pass_on_their_dependencies_and_are_waited_for_whole():
    times = schedule(grouped())
    assert {name: slot.start for name, slot in times.slots.items()} == {
        "first": 0,
        "slow": 2,
        "quick": 2,
        "aside": 3,
        "last": 7,
    }
    assert (times.makespan, times.critical_path, times.parallelism) == (8, ["first", "slow", "last"], 1.5)
    assert schedule(grouped(), 1).makespan == 12


def test_the_search_beats_longest_first():
    times = schedule(
        Plan.of([{"id": place, "seconds": each} for place, each in enumerate([3, 3, 2, 2, 2])]), 2
    )
    assert (times.makespan, times.optimal) == (6, True)


@pytest.mark.parametrize("seed", range(25))
def test_a_limited_schedule_is_valid_and_as_short_as_any_order_gives(seed):
    rng, workers = np.random.default_rng(seed), 2 + seed % 2
    seconds, before = (
        rng.integers(0, 9, 6).tolist(),
        [np.flatnonzero(rng.random(each) < 0.25).tolist() for each in range(6)],
    )
    times = schedule(
        Plan.of([{"id": at, "seconds": seconds[at], "depends_on": before[at]} for at in range(6)]), workers
    )

    def span(order):
        free, ends = [0] * workers, {}
        for task in order:
            start = max(ends.get(each, np.inf) for each in before[task]) if before[task] else 0
            ends[task] = max(start, free[0]) + seconds[task] if seconds[task] else start
            free = sorted([*free[1:], ends[task]]) if seconds[task] else free
        return max(ends.values())

    slots = list(times.slots.values())
    assert times.makespan == min(map(span, permutations(range(6))))
    assert all(slots[each].end <= slots[at].start for at in range(6) for each in before[at])
    assert all(sum(other.start <= slot.start < other.end for other in slots) <= workers for slot in slots)


def test_every_optimal_time_of_asynchow(data):
    with gzip.open(data / "planning" / "asynchow_async.jsonl.gz") as file:
        cases = list(map(json.loads, file))
    for case in cases:
        tasks = [
            {
                "id": at,
                "seconds": seconds[1],
                "depends_on": [first for first, then in case["edges"] if str(then) == at],
            }
            for at, seconds in case["seconds"].items()
        ]
        assert schedule(Plan.of(tasks)).makespan == pytest.approx(case["optimal_seconds"][1]), case["id"]
    assert len(cases) == 1598


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ({"a": {"depends_on": "b"}, "b": {"depends_on": "c"}, "c": {"depends_on": "a"}}, "a → b → c → a"),
        ({"a": {"depends_on": "a"}}, "a → a"),
        ({"g": {}, "a": {"parent": "g", "depends_on": "g"}}, "cycle.*g → a"),
        ({"g": {"parent": "h"}, "h": {"parent": "g"}}, "cycle"),
        ({"a": {"depends_on": "gone"}}, "'a' depends on 'gone'"),
        ({"a": {"parent": "gone"}}, "group 'gone'"),
        ({"a": {}, "b": {"arguments": {"x": ["${a.y}"]}}}, "result of 'a', and does not wait"),
        ({"a": {"tool": "serch"}}, "did you mean 'search'"),
        ({"a": {"tool": "search"}}, "lacks the argument 'query'"),
        ({"a": {"tool": "search", "arguments": {"query": 1, "q": 2}}}, "'q', which search does not take"),
        ({str(at): {"parent": str(at - 1) if at else None} for at in range(6)}, "deeper than 5"),
    ],
)
def test_a_flaw_is_named(tasks, message):
    assert re.search(
        message, flaws_of(plan_of(**tasks), {"search": Signature(["query"], ["query"])})[0].message
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"version": 3, "tasks": []}, "upgrade"),
        ([{"id": 1, "dependencies": [2]}], "did you mean 'depends_on'"),
        ([{"id": 1, "seconds": -1}], "tasks.0.seconds"),
        ([{"id": each} for each in range(1001)], "limit is 1,000"),
    ],
)
def test_a_malformed_plan_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        Plan.of(content)


def test_a_plan_comes_back_whole_from_its_file_and_from_networkx(tmp_path):
    plan = Plan.of(
        {
            "request": "é",
            "owner": "me",
            "tasks": [*grouped().record()["tasks"], {"id": 9, "DependsOn": ["last"], "note": 1}],
        }
    )
    plan.write(tmp_path / "p.json")
    graph = nx.node_link_graph(json.loads(drawing.node_link(plan, schedule(plan))))
    for again in (Plan.read(tmp_path / "p.json"), Plan.of(nx.node_link_data(graph, edges="links"))):
        assert again.record() == plan.record()
    assert plan.by_id["9"].depends_on == ("last",)


def test_titles_stay_text_in_diagrams():
    plan = plan_of(end={"title": 'a"] --> x\n<b>$\\y$'})
    times = schedule(plan)
    assert drawing.mermaid(plan, times).splitlines()[1] == '  t0["a#34;#93; --#62; x #60;b#62;#36;#92;y#36;"]'
    assert r'label="a\"] --> x <b>$\\y$"' in drawing.dot(plan, times)
    assert drawing.gantt(plan, times, "png").startswith(b"\x89PNG")
