from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from proctor.apps.causal.scm import literature
from proctor.apps.causal.scm.problems import random_problem
from proctor.apps.causal.scm.random_dags import GRAPHS
from proctor.apps.causal.scm.random_scm import KINDS, LEVELS, NOISES, Style, random_scm

NAN = np.nan


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("kind", KINDS)
def test_any_world_is_acyclic_finite_and_the_same_for_a_seed(graph, kind):
    first, second = (random_scm(20, Style(graph, kind), np.random.default_rng(1)) for _ in range(2))
    rows = [scm.observe(50, 0, np.random.default_rng(2)).values for scm in (first, second)]
    assert np.isfinite(rows[0]).all() and (rows[0] == rows[1]).all()
    assert not np.tril(first.edges()[np.ix_(first.order, first.order)]).any()
    with pytest.raises(FrozenInstanceError):
        first.nodes[0].parents = ()


def test_graphs_have_their_shapes():
    edges = {name: make(12, 20, np.random.default_rng(0)) for name, make in GRAPHS.items()}
    assert edges["random"].sum() == 20
    assert edges["chain"].sum(axis=0).max() == edges["chain"].sum(axis=1).max() == 1
    assert edges["fork"].sum(axis=0).max() == 1 < edges["fork"].sum(axis=1).max()
    assert edges["collider"].sum(axis=1).max() == 1 < edges["collider"].sum(axis=0).max()
    assert [level.variables for level in LEVELS.values()][::4] == [(3, 5), (20, 30)]


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_standard(name):
    noise = NOISES[name](np.random.default_rng(0), 200_000)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.02)


def test_setting_a_variable_cuts_it_from_its_causes_and_moves_only_its_effects():
    scm = literature.toygraph().scm
    seen, pushed = (
        scm.sample(np.tile(setting, (4000, 1)), 2, np.random.default_rng(0))
        for setting in ([NAN, NAN, NAN], [NAN, 0.0, NAN])
    )
    assert (pushed.values[:, 0] == seen.values[:, 0]).all() and not pushed.values[:, 1].any()
    assert pushed.values[:, 2].mean() == pytest.approx(0, abs=0.05)
    assert pushed.was_set.mean(axis=0).tolist() == [0, 1, 0]


@pytest.mark.parametrize(("name", "optimum"), [("toygraph", -2.172), ("psa", 5.155), ("epidemiology", -1.50)])
def test_the_classics_have_their_published_optima(name, optimum):
    assert literature.CLASSICS[name]().optimum == pytest.approx(optimum, abs=0.04)


def test_psa_has_its_published_means():
    settings = np.array([[NAN] * 6, [NAN, NAN, NAN, 1, NAN, NAN], [NAN, NAN, 0, 1, NAN, NAN]])
    assert literature.psa().expected(settings) == pytest.approx([5.806, 5.344, 5.155], abs=0.015)


@pytest.mark.parametrize(("name", "size", "edges"), [("ecoli70", 46, 70), ("magic-niab", 44, 66)])
def test_gaussian_networks_are_read_whole(data, name, size, edges):
    scm = literature.gaussian_network(data / "causal" / f"{name}.json")
    assert (len(scm.nodes), scm.edges().sum()) == (size, edges)


@pytest.mark.parametrize("seed", range(8))
def test_no_random_setting_beats_the_optimum(seed):
    rng = np.random.default_rng(seed)
    problem = random_problem(6, Style(kind=KINDS[seed % 4]), rng)
    best = problem.expected(problem.space.sample(500, rng)).min()
    assert problem.regret(best) > -0.02
    assert (problem.regret(problem.optimum), problem.regret(problem.usual)) == (0, 1)
