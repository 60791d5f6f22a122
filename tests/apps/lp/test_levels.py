"""The benchmark's problems: what each level holds, and that nothing but the numbers gives a fault away."""

import json
from collections import Counter

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from proctor.apps.lp.bench.evaluate import problems_of
from proctor.apps.lp.env.repair_state import MAX_EDITS
from proctor.apps.lp.formats.files import read_model
from proctor.apps.lp.model.model import joined
from proctor.apps.lp.model.rounding import digits_of
from proctor.apps.lp.problems.generators import FAMILIES
from proctor.apps.lp.problems.levels import BENCHMARK
from proctor.apps.lp.solvers.highs import Budget, screen, solve
from proctor.apps.lp.task import RepairTask
from proctor.core.splits import sample_problems
from tests.apps.lp.oracle import solved

SIZES = {
    "A": [(1, 1), (2, 3), (4, 1000)],
    "B": [(1, 1), (3, 3), (5, 1000)],
    "C": [(1, 1), (2, 1000), (3, 1000)],
    "D": [(1, 1), (2, 1000), (3, 1000)],
}
KINDS = {"A": {"sense", "stale"}, "B": {"bound"}, "C": {"coefficient", "missing"}, "D": {"rhs"}}


@pytest.fixture(scope="module")
def singles():
    task = RepairTask()
    return [ref.draw(task) for ref in sample_problems("train", ["easy", "unfamiliar"], 400)]


@pytest.mark.parametrize("family", FAMILIES)
def test_most_generated_models_solve_and_their_names_are_unique(family):
    models = [FAMILIES[family](np.random.default_rng(seed)) for seed in range(20)]
    assert sum(solve(model, Budget()).status == "optimal" for model in models) >= 16
    assert all(len(set(model.names)) == len(model.names) for model in models)


def test_every_problem_is_infeasible_and_truly_repaired_within_five_steps(problems):
    for problem in (problem for own in problems.values() for problem in own):
        assert screen(problem.session.model, Budget()).status == "infeasible"
        assert len(problem.faults) <= MAX_EDITS
        assert problem.is_recovered(tuple(fault.undo for fault in problem.faults))


@pytest.mark.parametrize("letter", SIZES)
def test_each_type_has_its_own_kinds_and_grows_with_the_grade(problems, letter):
    for grade, (fewest, most) in zip(("easy", "medium", "hard"), SIZES[letter], strict=True):
        own = problems[f"{letter}-{grade}"]
        assert all(fewest <= len(problem.lines) <= most for problem in own)
        assert {fault.kind for problem in own for fault in problem.faults} <= KINDS[letter]
    assert not any("(" in name for problem in problems["A-hard"] for name in problem.session.model.names)


def test_the_expert_level_mixes_types_and_hides_a_pair_of_faults(problems):
    for problem in problems["expert"]:
        first, second = problem.faults[:2]
        steps = (first.step, second.step, joined([first.step, second.step]))
        relaxed = (problem.original.edited(step).relaxation() for step in steps)
        assert [screen(each, Budget()).status == "infeasible" for each in relaxed] == [False, False, True]
    assert len({fault.kind for problem in problems["expert"] for fault in problem.faults}) >= 5


def place_of(problem, key, rng):
    """Where the fault comes among the rows, or the columns, sorted by the key. From 0 to 1."""
    model, (line,) = problem.session.model, problem.lines
    peers = range(model.rows) if line < model.rows else range(model.rows, len(model.names))
    keys = [key(model, other) for other in peers]
    own = key(model, line)
    return (sum(each < own for each in keys) + keys.count(own) * rng.random()) / len(keys)


@pytest.mark.parametrize(
    "key",
    [
        lambda model, line: line,
        lambda model, line: len(model.names[line]),
        lambda model, line: model.names[line],
        lambda model, line: model.names[line][::-1],
    ],
    ids=["position", "length of name", "name", "end of name"],
)
def test_neither_position_nor_name_gives_a_fault_away(singles, key):
    rng = np.random.default_rng(0)
    places = [place_of(problem, key, rng) for problem in singles]
    assert np.mean(places) == pytest.approx(0.5, abs=0.06)
    assert max(np.histogram(places, 5, (0, 1))[0]) < 0.28 * len(places)


def test_a_wrong_number_is_as_round_as_the_right_one_and_may_have_any_size(singles):
    pairs = [
        (fault.step[0].new, fault.undo[0].new)
        for problem in singles
        for fault in problem.faults
        if fault.kind in ("bound", "rhs", "coefficient")
    ]
    pairs = [(wrong, right) for wrong, right in pairs if 0 < abs(wrong * right) < np.inf]
    wrong, right = ([digits_of(value) for value in side] for side in zip(*pairs, strict=True))
    assert mannwhitneyu(wrong, right).statistic / len(pairs) ** 2 == pytest.approx(0.5, abs=0.06)
    decades = Counter(min(3, int(abs(np.log10(abs(wrong / right))) + 1e-9)) for wrong, right in pairs)
    assert min(decades[each] for each in range(4)) >= 8


def test_generate_writes_the_same_files_for_a_seed_and_other_models_for_another_split(
    proctor_command, tmp_path
):
    def written(folder, *flags):
        proctor_command("lp", "generate", "--out", folder, "--problems", 2, "--level", "medium", *flags)
        return {path.read_bytes() for path in (tmp_path / folder).glob("original/*/*")}

    first = written("first")
    assert len(first) == 8 and written("again") == first
    assert not first & (written("other", "--seed", 1) | written("train", "--split", "train"))
    for record in map(json.loads, (tmp_path / "first" / "problems.jsonl").read_text().splitlines()):
        broken, original = (tmp_path / "first" / record[key] for key in ("model", "original"))
        assert (solved(broken)[0], solved(original)[0]) == ("Infeasible", "Optimal")
        assert record["faults"][0]["repair"][0]["name"] in read_model(broken).names
    assert "is not empty" in proctor_command("lp", "generate", "--out", "first").stderr


def test_the_benchmark_has_two_hundred_problems_of_thirteen_levels():
    assert Counter(ref.level for ref in problems_of((), 200, 0)) == dict.fromkeys(BENCHMARK, 200)
    assert len(BENCHMARK) == 13


def test_bench_scores_every_player_and_echoing_names_the_whole_conflict(proctor_command, tmp_path):
    result = proctor_command(
        "lp", "bench", "--level", "D-easy", "--problems", 20, "--out", "curves", "--json"
    )
    rows = {
        row["player"]: row for row in map(json.loads, result.stdout.splitlines()) if row["level"] == "easy"
    }
    assert list(rows) == [
        "combined",
        "grpo",
        "cloning",
        "supervised",
        "heuristic",
        "elastic",
        "random",
        "echo",
    ]
    assert (rows["echo"]["DA"]["mean"], rows["echo"]["TR@5"]["mean"]) == (1, 0)
    assert rows["grpo"]["TR@k"] == sorted(rows["grpo"]["TR@k"]) and rows["grpo"]["TR@k"][-1] >= 0.7
    assert len(list(tmp_path.glob("curves/*.png"))) == 2
    assert "did you mean 'medium'" in proctor_command("lp", "bench", "--level", "medum").stderr
