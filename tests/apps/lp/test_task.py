from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

import proctor
from proctor.apps.lp.env import WEIGHTS, Problem, RepairEnv, judge
from proctor.apps.lp.features import KINDS
from proctor.apps.lp.files import read_model, write_model
from proctor.apps.lp.generators import FAMILIES
from proctor.apps.lp.model import AT_MOST, Edit
from proctor.apps.lp.network import MoveScorer
from proctor.apps.lp.rounding import digits_of
from proctor.apps.lp.solver import Budget, solve
from proctor.apps.lp.task import RepairTask
from proctor.apps.lp.workbench import CHECKED, MAX_EDITS, OBSERVATIONS, State, Workbench
from proctor.core.observations import collate
from proctor.core.problems import tickets
from proctor.core.rules import random_action
from proctor.training.rollouts import play

WEDNESDAY = 2


@pytest.fixture(scope="module")
def problems():
    task = RepairTask()
    return [ticket.draw(task) for ticket in tickets("train", task.levels, 120)]


@pytest.fixture
def mistyped(bakery):
    broken = read_model(bakery)
    original = broken.edited([Edit("lower", WEDNESDAY, 300)])
    fault = Edit("lower", WEDNESDAY, 3000)
    return Problem(original, solve(original, Budget()).objective, fault, Workbench(broken, Budget()))


@pytest.mark.parametrize("family", FAMILIES)
def test_most_generated_models_solve_and_their_names_are_unique(family):
    models = [FAMILIES[family](np.random.default_rng(seed)) for seed in range(20)]
    assert sum(solve(model, Budget()).status == "optimal" for model in models) >= 16
    assert all(len(set(model.names)) == len(model.names) for model in models)


def test_each_problem_is_a_solvable_model_with_one_fault_that_makes_it_infeasible(problems):
    for problem in problems:
        assert solve(problem.original, Budget()).status == "optimal"
        assert solve(problem.bench.model, Budget()).status == "infeasible"
        assert problem.original.changed_lines(problem.bench.model) == [problem.fault.line]
    kinds = Counter(
        "bound" if problem.fault.line >= problem.original.rows else problem.fault.change
        for problem in problems
    )
    assert min(kinds["bound"], kinds["sense"], kinds["coefficient"], kinds["lower"] + kinds["upper"]) >= 8


def test_a_wrong_coefficient_is_about_as_round_as_the_right_one(problems):
    pairs = [
        (each.fault.new, each.original.matrix.data[each.fault.entry])
        for each in problems
        if each.fault.entry >= 0
    ]
    assert abs(np.mean([digits_of(wrong) - digits_of(right) for wrong, right in pairs])) < 0.3


def test_the_fault_is_always_among_the_lines_that_clear_the_conflict(problems):
    for problem in problems:
        assert problem.fault.line in {member.line for member in problem.bench.version(()).slack.reach}


def test_every_edit_offered_as_clearing_the_conflict_does(problems):
    for problem in problems[:25]:
        for move in problem.bench.moves(CHECKED):
            if move.proposal and move.proposal.member:
                edited = problem.bench.model.edited([move.edit]).relaxation()
                assert solve(edited, Budget()).status != "infeasible"


def test_random_play_meets_every_move_and_stays_within_the_limits(problems, lp):
    parity = Workbench(lp("a: 2 x + 2 y = 3", "general; x y"), Budget())
    seen = {move.kind for move in parity.moves(CHECKED)}
    for seed, problem in enumerate(problems[:40]):
        env, rng = RepairEnv(problem), np.random.default_rng(seed)
        observation, done = env.reset()[0], False
        while not done:
            assert np.isfinite(observation["moves"]).all()
            assert OBSERVATIONS.contains(observation)
            seen |= {move.kind for move in env.moves}
            observation, _, done, _, info = env.step(random_action(env, observation, rng))
        assert info["metrics"]["edits"] <= MAX_EDITS
    assert seen | {"rhs", "bound", "sense", "coefficient"} == set(KINDS)
    assert {move.kind for problem in problems for move in problem.bench.moves(CHECKED)} > {
        "rhs",
        "bound",
        "sense",
    }


def test_observations_do_not_depend_on_what_the_verifier_knows(mistyped):
    other = Problem(mistyped.bench.model, 0.0, Edit("upper", 7, 1), Workbench(mistyped.bench.model, Budget()))
    task, ticket = RepairTask(), tickets("train", ["familiar"], 1)
    first, second = (play(task, task.expert(), ticket, [each])[0].episodes[0] for each in (mistyped, other))
    np.testing.assert_equal(
        [turn.observation for turn in first.turns], [turn.observation for turn in second.turns]
    )
    assert (first.success, second.success) == (True, False)


@pytest.mark.parametrize(
    ("edits", "optimal", "recovered", "reward"),
    [
        ([Edit("lower", WEDNESDAY, 300)], True, True, 1.3),
        ([Edit("lower", WEDNESDAY, 400)], True, True, 1 + 0.3 * 0.5 * 0.75),
        ([Edit("lower", WEDNESDAY, 2000)], False, False, 0),
        ([Edit("drop", WEDNESDAY)], True, False, 0),
        ([Edit("sense", WEDNESDAY, AT_MOST)], True, False, 0),
        ([Edit("lower", WEDNESDAY, -1000)], True, False, 0),
        ([Edit("upper", 7, 5400)], True, False, 0),
        ([Edit("upper", 7, 541), Edit("lower", WEDNESDAY, 300)], True, False, -0.02),
    ],
    ids=[
        "exact",
        "near",
        "too little",
        "dropped",
        "flipped idle",
        "moved idle",
        "wrong row",
        "a bystander too",
    ],
)
def test_the_reward_pays_for_true_recovery_and_not_for_optimal(mistyped, edits, optimal, recovered, reward):
    info = judge(mistyped, State(edits=tuple(edits), steps=len(edits)))
    assert (info["rewards"]["optimal"], info["success"]) == (optimal, recovered)
    assert sum(WEIGHTS[name] * paid for name, paid in info["rewards"].items()) == pytest.approx(reward)


def test_naming_every_suspect_pays_less_than_naming_the_right_one(mistyped):
    right, all_four = (judge(mistyped, State(suspects=named))["rewards"] for named in [(2,), (2, 0, 1, 7)])
    assert (right["diagnosis"], all_four["diagnosis"]) == pytest.approx((1, 0.4))


def test_a_reset_undoes_the_edits_and_still_counts_them(mistyped):
    env = RepairEnv(mistyped)
    env.reset()
    for kind in ("drop", "reset"):
        env.step([move.kind for move in env.moves].index(kind))
    assert env.state == replace(env.state, edits=(), steps=1, known="conflict")


def test_scores_follow_the_moves_whatever_their_order_or_padding(problems):
    torch.manual_seed(0)
    scorer = MoveScorer()
    small, large = sorted(
        (each.bench.observe(CHECKED) for each in problems[:2]), key=lambda seen: len(seen["lines"])
    )
    order = np.random.default_rng(0).permutation(len(small["lines"]))
    shuffled = {"moves": small["moves"][order], "lines": small["lines"].max() - small["lines"][order]}
    alone, padded = (scorer(collate(OBSERVATIONS, batch, "cpu"))[0] for batch in ([small], [shuffled, large]))
    torch.testing.assert_close(padded[: len(order)], alone[order])


def test_a_users_models_are_split_by_file_and_train_through_every_stage(tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    for seed in range(6):
        write_model(FAMILIES["transport"](np.random.default_rng(seed)), folder / f"{seed}.lp")
    (folder / "copy.LP").write_bytes((folder / "0.lp").read_bytes())
    (folder / "notes.txt").write_text("not a model")
    task = RepairTask(folder)
    bases = {
        split: {id(ticket.draw(task).original) for ticket in tickets(split, task.levels, 30)}
        for split in ("train", "validation", "exam")
    }
    assert [len(each) for each in bases.values()] == [4, 1, 1]
    assert len(set.union(*bases.values())) == 6
    outcome = proctor.train("lp-repair", tmp_path / "run", overrides={"task.models": str(folder)}, debug=True)
    assert list(outcome.exam.scores) == ["grpo", "cloning", "supervised", "heuristic", "elastic", "random"]


def test_an_infeasible_model_among_a_users_models_is_named(lp_file, tmp_path):
    lp_file("a: x <= -1", name="broken.lp")
    with pytest.raises(proctor.InputError, match=r"broken\.lp is infeasible"):
        RepairTask(tmp_path)
