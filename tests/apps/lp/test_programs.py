"""The programs that training draws, what is recovered from their matrices, and what is learned."""

import numpy as np
import pytest

import proctor
from proctor.apps.lp.cause_task import CauseTask, draw_level
from proctor.apps.lp.causes.diagnosis import Diagnosis
from proctor.apps.lp.causes.truth import merits
from proctor.apps.lp.policies.cause_ranker import CauseRanker
from proctor.apps.lp.policies.loading import CauseFinder, find_repairer
from proctor.apps.lp.programs.cases import BUDGET, HELD_OUT_KINDS, KINDS, draw_case
from proctor.apps.lp.programs.language import Program, compile_program, parse
from proctor.apps.lp.programs.library import PROGRAMS, SPLITS
from proctor.apps.lp.solvers.highs import Solver
from proctor.apps.lp.structure.indexing import Indexing
from proctor.apps.lp.structure.tables import tables_of, uses_of
from proctor.apps.lp.structure.terms import Formulas
from proctor.core.nets.device import seeded


def test_a_program_expands_to_the_matrix_worked_out_by_hand():
    text = "x[t] in 0 .. cap\nwindow[t]: 2 x[t-0:1] >= need[t]\ntotal: /cap x[t] <= 1\nminimise: need[t] x[t]"
    tables = {"need": np.array([1.0, 2.0, 3.0]), "cap": np.array(4.0)}
    model = compile_program(Program({"t": "abc"}, tables, ["need"], **parse(text))).model
    assert model.matrix.toarray().tolist() == [[2, 0, 0], [2, 2, 0], [0, 2, 2], [0.25] * 3]
    assert (model.lower[:3].tolist(), model.upper[3:].tolist()) == ([1, 2, 3], [1, 4, 4, 4])


def test_each_program_is_in_one_split_and_the_held_out_kinds_are_only_in_the_exam():
    assert sorted(name for names in SPLITS.values() for name in names) == sorted(PROGRAMS)
    assert len(SPLITS["train"]) >= 25 and not KINDS.keys() & HELD_OUT_KINDS.keys()
    for split in SPLITS:
        assert draw_level("programs", split, np.random.default_rng(0)).program in SPLITS[split]
    with pytest.raises(proctor.InputError, match="kept for the exam"):
        draw_level("new-kinds", "validation", np.random.default_rng(0))


@pytest.mark.parametrize("kind", KINDS | HELD_OUT_KINDS)
def test_each_kind_of_mistake_makes_a_feasible_program_infeasible(kind):
    case = draw_case(SPLITS["train"], {kind: 1}, np.random.default_rng(1))
    assert [Solver(model, BUDGET, presolve=True).run() for model in (case.whole, case.broken)] == [
        "optimal",
        "infeasible",
    ]


@pytest.mark.parametrize("spelling", ["{}({}_{})", "{}[{},{}]", "{}_{}_{}"])
def test_terms_and_tables_are_recovered_however_names_are_spelt(lp, spelling):
    def name(family, *labels):
        return spelling.format(family, *labels)

    sizes, days = {"new_york": 40, "leeds": 70, "hull": 55}, ("mon", "tue", "wed", "thu")
    rows = []
    for site, size in sizes.items():
        for place, day in enumerate(days):
            before = f" + {name('stock', site, days[place - 1])}" * bool(place)
            rows.append(
                f"{name('balance', site, day)}: {name('make', site, day)}{before} "
                f"- {name('stock', site, day)} = {size / 2 + place}"
            )
            rows.append(f"{name('max_make', site, day)}: {name('make', site, day)} <= {size}")
            rows.append(f"{name('max_stock', site, day)}: {name('stock', site, day)} <= {3 * size}")
    indexing = Indexing(lp("; ".join(rows), objective=f"min\n obj: {name('make', 'hull', 'mon')}"))
    formulas, families = Formulas(indexing), {family.name: family for family in indexing.families}
    terms = {
        (term.sign, formulas.text(term.rows, term.columns, term.links))
        for term in formulas.terms(families["balance"])
    }
    assert terms == {(1, "make(i,t)"), (1, "stock(i,t-1)"), (-1, "stock(i,t)")}
    tables = tables_of([use for family in families.values() for use in uses_of(formulas, family)])
    assert {(len(table.lead.firsts), *(use.family.name for use in table.uses)) for table in tables} == {
        (12, "balance"),
        (3, "max_make", "max_stock"),
    }


@pytest.fixture(scope="module")
def diagnosed():
    cases = [draw_level("programs", "validation", np.random.default_rng(seed)) for seed in range(30)]
    return [(case, Diagnosis(case.broken, BUDGET)) for case in cases]


def test_a_hypothesis_that_a_certificate_refutes_really_is_infeasible(diagnosed):
    refuted = [
        (diagnosis, index) for _, diagnosis in diagnosed for index in np.flatnonzero(diagnosis.is_refuted)[:4]
    ]
    assert len(refuted) > 30 and not any(diagnosis.check(index).is_feasible for diagnosis, index in refuted)


def test_the_shipped_ranker_finds_causes_and_random_weights_do_not(diagnosed):
    truths = [
        merits(diagnosis, case.targets, is_shortage=case.kind == "shortage") for case, diagnosis in diagnosed
    ]

    def right(finder):
        return np.mean(
            [
                truth[finder.weigh(diagnosis, 6).argmax()] > 0
                for (_, diagnosis), truth in zip(diagnosed, truths, strict=True)
            ]
        )

    with seeded("untrained"):
        untrained = CauseFinder(CauseRanker(), None)
    assert right(find_repairer("shipped").cause_finder) > 0.55 > 0.3 > right(untrained)


@pytest.mark.slow
def test_a_run_of_the_task_serves_as_a_policy(tmp_path, bakery):
    run = proctor.train("lp-causes", tmp_path / "run", debug=True).run
    own, shipped = (proctor.apps.lp.repair(bakery, tmp_path, policy=each) for each in (run, "shipped"))
    assert own.status == "repaired" and own.causes != shipped.causes
    assert find_repairer(run).cause_finder.policy and CauseTask.success_name == "first cause right"
