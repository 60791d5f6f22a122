from dataclasses import replace

import numpy as np
import pytest
import torch

import proctor
from proctor.apps.lp.candidates.features import FEATURES, KINDS
from proctor.apps.lp.env.env import RepairEnv
from proctor.apps.lp.env.repair_state import CHECKED, MAX_EDITS, OBSERVATIONS, RepairSession, State
from proctor.apps.lp.env.verifier import WEIGHTS, Problem, efficiency, judge
from proctor.apps.lp.formats.files import read_model
from proctor.apps.lp.formats.mps_writer import mps_text
from proctor.apps.lp.model.faults import Fault
from proctor.apps.lp.model.model import AT_MOST, Edit
from proctor.apps.lp.policies.network import MoveScorer
from proctor.apps.lp.problems.generators import FAMILIES
from proctor.apps.lp.solvers.highs import Budget, screen
from proctor.apps.lp.task import RepairTask
from proctor.core.nets.observations import collate
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.rollouts.scripted import random_action
from proctor.core.splits import sample_problems

WEDNESDAY, OVEN = 2, 7


@pytest.fixture
def mistyped(bakery):
    fault = Fault("rhs", (Edit("lower", WEDNESDAY, 3000),), (Edit("lower", WEDNESDAY, 300),))
    return Problem(RepairSession(read_model(bakery), Budget()), (fault,))


def test_every_edit_offered_as_leaving_nothing_broken_does(problems):
    for problem in (problem for level in ("A-easy", "family", "D-medium") for problem in problems[level]):
        session = problem.session
        for move in session.moves(CHECKED):
            if move.proposal and not move.proposal.left.broken:
                assert screen(session.model.edited(move.step).relaxation(), Budget()).status != "infeasible"


def test_random_play_meets_every_move_and_stays_within_the_limits(problems, lp):
    parity = RepairSession(lp("a: 2 x + 2 y = 3", "general; x y"), Budget())
    seen, rng = {move.kind for move in parity.moves(CHECKED)}, np.random.default_rng(0)
    for problem in (problem for own in problems.values() for problem in own[:3]):
        env = RepairEnv(problem)
        observation, done = env.reset()[0], False
        while not done:
            assert np.isfinite(observation["moves"]).all()
            assert observation["moves"].shape == (len(env.moves), FEATURES)
            seen |= {move.kind for move in env.moves}
            observation, _, done, _, info = env.step(random_action(env, observation, rng))
        assert info["metrics"]["steps"] <= MAX_EDITS
        seen |= {move.kind for move in problem.session.moves(CHECKED)}
    assert seen == set(KINDS)


def test_observations_do_not_depend_on_what_the_verifier_knows(mistyped):
    fault = Fault("rhs", (Edit("upper", OVEN, 540),), (Edit("upper", OVEN, 5400),))
    other = Problem(RepairSession(mistyped.session.model, Budget()), (fault,))
    task, ref = RepairTask(), sample_problems("train", ["familiar"], 1)
    first, second = (
        collect_rollouts(task, task.expert(), ref, [each])[0].episodes[0] for each in (mistyped, other)
    )
    np.testing.assert_equal(
        [turn.observation for turn in first.turns], [turn.observation for turn in second.turns]
    )
    assert (first.success, second.success) == (True, False)


# The conflict has four lines, so naming one of them earns a quarter of the published diagnosis.
@pytest.mark.parametrize(
    ("edits", "default", "published"),
    [
        pytest.param([Edit("lower", WEDNESDAY, 300)], 50 + 6 + 2, 50 + 1.5 + 2, id="exact"),
        pytest.param([Edit("lower", WEDNESDAY, 400)], 50 + 6 + 2, 50 + 1.5 + 2, id="near"),
        pytest.param([Edit("lower", WEDNESDAY, 2000)], -25 + 6 + 2, -25 + 1.5 + 2, id="too little"),
        pytest.param([Edit("drop", WEDNESDAY)], -25 + 6 + 2, 50 + 1.5 + 2, id="dropped"),
        pytest.param([Edit("sense", WEDNESDAY, AT_MOST)], -25 + 6 + 2, 50 + 1.5 + 2, id="flipped idle"),
        pytest.param([Edit("lower", WEDNESDAY, -1000)], -25 + 6 + 2, 50 + 1.5 + 2, id="moved idle"),
        pytest.param([Edit("upper", OVEN, 5400)], -25 + 0 + 2, 50 + 1.5 + 2, id="wrong row"),
        pytest.param(
            [Edit("upper", OVEN, 541), Edit("upper", OVEN, 542), Edit("lower", WEDNESDAY, 300)],
            -25 + 6 * 2 / 3 + 1,
            50 + 3 + 1,
            id="a bystander too",
        ),
    ],
)
def test_both_rewards_worked_out_by_hand(mistyped, edits, default, published):
    state = State(steps=tuple((edit,) for edit in edits), taken=len(edits))
    for preset, reward in (("default", default), ("published", published)):
        info = judge(mistyped, state, preset)
        assert sum(WEIGHTS[name] * paid for name, paid in info["rewards"].items()) == pytest.approx(reward)
        assert info["success"] == (default > 0)


def test_efficiency_falls_with_the_steps():
    assert [efficiency(steps) for steps in range(1, 9)] == [10, 10, 5, 5, 5, -2, -4, -6]


def test_an_echo_has_all_the_published_diagnosis_and_little_f1(mistyped):
    echoed = State(named=tuple(mistyped.session.edited_model(()).iis.lines))
    metrics = judge(mistyped, echoed)["metrics"]
    assert (metrics["conflict_named"], metrics["diagnosis_f1"]) == pytest.approx((1, 0.4))


def test_sudden_death_ends_only_a_training_episode_and_only_at_a_wrong_edit(mistyped):
    for line, is_over in ((OVEN, True), (WEDNESDAY, False)):
        env = RepairEnv(replace(mistyped, sudden_death=True))
        assert env.step([(move.kind, move.line) for move in env.moves].index(("drop", line)))[2] == is_over
    task = RepairTask(sudden_death=True)
    assert not sample_problems("exam", ["easy"], 1)[0].draw(task).sudden_death


def test_a_reset_undoes_the_edits_and_still_counts_them(mistyped):
    env = RepairEnv(mistyped)
    env.reset()
    for kind in ("drop", "reset"):
        env.step([move.kind for move in env.moves].index(kind))
    assert env.state == replace(env.state, steps=(), taken=1, known="conflict")


def test_scores_follow_the_moves_whatever_their_order_or_padding(problems):
    torch.manual_seed(0)
    scorer = MoveScorer()
    small, large = sorted(
        (each.session.observe(CHECKED) for each in problems["family"][:2]),
        key=lambda seen: len(seen["lines"]),
    )
    order = np.random.default_rng(0).permutation(len(small["lines"]))
    shuffled = {"moves": small["moves"][order], "lines": small["lines"].max() - small["lines"][order]}
    alone, padded = (scorer(collate(OBSERVATIONS, batch, "cpu"))[0] for batch in ([small], [shuffled, large]))
    torch.testing.assert_close(padded[: len(order)], alone[order])


def test_a_users_models_are_split_by_file_and_train_through_every_stage(tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    for seed in range(30):
        (folder / f"{seed}.mps").write_text(mps_text(FAMILIES["transport"](np.random.default_rng(seed))))
    (folder / "copy.MPS").write_bytes((folder / "0.mps").read_bytes())
    (folder / "notes.txt").write_text("not a model")
    task = RepairTask(folder)
    bases = {
        split: {ref.draw(task).original.cost.tobytes() for ref in sample_problems(split, ["easy"], 30)}
        for split in ("train", "validation", "exam")
    }
    assert sum(map(len, task.library.splits.values())) == 30
    assert len(set.union(*bases.values())) == sum(map(len, bases.values()))
    outcome = proctor.train("lp-repair", tmp_path / "run", overrides={"task.models": str(folder)}, debug=True)
    assert list(outcome.exam.scores)[:4] == ["grpo", "cloning", "supervised", "heuristic"]


def test_an_infeasible_model_among_a_users_models_is_named(lp_file, tmp_path):
    lp_file("a: x <= -1", name="broken.lp")
    with pytest.raises(proctor.InputError, match=r"broken\.lp is infeasible"):
        RepairTask(tmp_path)


def test_no_model_changes_its_split_when_the_folder_changes(lp_file, tmp_path):
    def splits_with(numbers):
        for path in tmp_path.glob("*.lp"):
            path.unlink()
        for number in numbers:
            lp_file(f"a: x >= {number + 1}", name=f"{number}.lp")
        splits = RepairTask(tmp_path).library.splits
        return {model.lower[0]: split for split, models in splits.items() for model in models}

    before, after = splits_with(range(40)), splits_with(range(10, 80))
    assert [before[key] for key in range(11, 41)] == [after[key] for key in range(11, 41)]
    with pytest.raises(proctor.InputError, match=r"1 distinct .* none falls in the"):
        splits_with(range(1))


def test_with_no_model_for_validation_it_never_borrows_one_from_the_exam(lp_file, tmp_path):
    for number in range(40):
        lp_file(f"a: x >= {number + 1}", name=f"{number}.lp")
    for model in RepairTask(tmp_path).library.splits["validation"]:
        (tmp_path / f"{model.lower[0] - 1:.0f}.lp").unlink()
    library, rng = RepairTask(tmp_path).library, np.random.default_rng(0)
    drawn = {library.draw("validation", rng).model.lower[0] for _ in range(100)}
    assert drawn <= {model.lower[0] for model in library.splits["train"]}
