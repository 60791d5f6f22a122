"""This module holds the diagnosis of one infeasible model: its hypotheses, and the solves that check them."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import fields
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from proctor.apps.lp.causes.certificates import Certificates
from proctor.apps.lp.causes.data_hypotheses import DataHypotheses
from proctor.apps.lp.causes.features import CHECK_FEATURES, PRIOR_FEATURES, Check, Describer
from proctor.apps.lp.causes.formula_hypotheses import formula_hypotheses
from proctor.apps.lp.causes.hypothesis import DATA_KINDS, SHORTAGE, UNKNOWN, Hypothesis
from proctor.apps.lp.causes.patch import Patch
from proctor.apps.lp.model.model import Flags, Floats, Indices, Model
from proctor.apps.lp.solvers.highs import Budget, Solver, size_of
from proctor.apps.lp.structure.indexing import Indexing
from proctor.apps.lp.structure.tables import tables_of, uses_of
from proctor.apps.lp.structure.terms import Formulas

FEATURES = PRIOR_FEATURES + CHECK_FEATURES + 1
MOST_HYPOTHESES = 72
_FEWEST_HYPOTHESES = 16
_WORK = 20_000_000
_MOST_FAMILIES = 60
_KIND_SCORES = {
    "cell": 0.0, "slice": -0.5, "table": 1.0, "sense": 1.5, "sign": 1.0, "extra term": -0.5,
    "missing term": -1.0, "missing member": 0.0, "index": -0.5, "domain": -0.5,
    "big-M": 0.5, "rule": -1.0, "part of a rule": -1.5,
}  # fmt: skip


class Diagnosis:
    """The last two hypotheses are always a shortage and an unknown cause, which change nothing.

    Nothing here knows the true cause.
    """

    def __init__(self, model: Model, budget: Budget, protected: Flags | None = None) -> None:
        self.model = model
        self.budget = budget
        self.indexing = Indexing(model)
        self.formulas = Formulas(self.indexing)
        self.certificates = Certificates(self.indexing, budget.share(0.3))
        self._describer = Describer(self.indexing, self.certificates)
        self._checks: dict[int, Check] = {}
        self.hypotheses: list[Hypothesis] = []
        self.scores: list[float] = []
        """These are the scores of the hand-written heuristic."""
        self.is_refuted: list[bool] = []
        """This says of each hypothesis whether a certificate shows that it cannot be enough by itself."""
        rows = []
        places: list[int] = []
        most = int(
            np.clip(_WORK // (model.matrix.nnz + len(model.lower)), _FEWEST_HYPOTHESES, MOST_HYPOTHESES)
        )
        before = row_forms(model)
        keys: dict[Hashable, int] = {}
        for score, hypothesis, broken in sorted(self._proposed(protected), key=lambda each: -each[0])[:most]:
            patched = hypothesis.patch.applied(model)
            # Two patches that give the same model, but for the scale of its rows, are one cause.
            forms = row_forms(patched)
            rescaled = rescaled_rows(before, forms) if hypothesis.kind in DATA_KINDS else ()
            outcome = hash(np.asarray(rescaled if len(rescaled) else forms.round(7)).tobytes())
            places.append(keys.get(hypothesis.place, keys.get(outcome, len(places))))
            keys.setdefault(outcome, keys.setdefault(hypothesis.place, places[-1]))
            row, saner = self._describer.prior(hypothesis, patched, broken)
            rows.append(row)
            self.hypotheses.append(hypothesis)
            self.scores.append(score + 1.5 * saner)
            self.is_refuted.append(not broken.all())
        for hypothesis in (SHORTAGE, UNKNOWN):
            rows.append(self._describer.prior(hypothesis, None, np.ones(0, bool))[0])
            places.append(len(places))
            self.hypotheses.append(hypothesis)
        self.scores += [2.5 - self.certificates.depth, -8.0]
        self.is_refuted += [False, False]
        self.places: Indices = np.unique(places, return_inverse=True)[1]
        self._priors = np.nan_to_num(np.array(rows), posinf=3, neginf=-3).clip(-4, 4)

    @property
    def shortage(self) -> int:
        return len(self.hypotheses) - 2

    def needs_a_solve(self, index: int) -> bool:
        return index < self.shortage and not self.is_refuted[index]

    def switches_off(self, hypothesis: Hypothesis) -> bool:
        """Tell whether a patch that keeps its rows makes all of them redundant by their columns' bounds."""
        lines = hypothesis.patch.lines
        if hypothesis.kind in ("rule", "part of a rule") or lines.max() >= self.model.rows:
            return False
        return bool(self._describer.oddities.of(hypothesis.patch.applied(self.model))[lines, 0].all())

    def check(self, index: int) -> Check:
        """Solve the model with a hypothesis's patch. The LP relaxation serves, unless it was feasible
        before."""
        if index not in self._checks:
            self._checks[index] = self.checked(self.hypotheses[index])
        return self._checks[index]

    def checked(self, hypothesis: Hypothesis) -> Check:
        patched = hypothesis.patch.applied(self.model)
        solver = Solver(
            patched.relaxation(), self.budget.share(0.3), objective=True, presolve=size_of(patched) > 6000
        )
        # An absurd hypothesis can make the simplex method cycle, and is not worth a second start.
        solver.highs.setOptionValue("simplex_iteration_limit", 500 + 3 * len(patched.lower))
        status = solver.attempt()
        if self.certificates.is_integer and status != "infeasible":
            verdict = Solver(patched, self.budget.share(0.2), presolve=True).run()
            status = status if verdict in ("optimal", "feasible") else verdict
        is_solved = status == "optimal"
        ray = solver.ray() if status == "infeasible" else None
        features = self._describer.checked(
            hypothesis, patched, status, solver.point() if is_solved else None, ray
        )
        return Check(status, solver.objective if is_solved else None, features)

    def features(self, checked: Collection[int]) -> NDArray[np.float32]:
        """Return a row for each hypothesis, with the outcomes of the checks that have been made."""
        rows = np.zeros((len(self.hypotheses), FEATURES), np.float32)
        rows[:, :PRIOR_FEATURES] = self._priors
        for index in checked:
            rows[index, PRIOR_FEATURES:-1] = self.check(index).features
        rows[:, -1] = [self.needs_a_solve(index) and index not in checked for index in range(len(rows))]
        return rows

    def _proposed(self, protected: Flags | None) -> Iterator[tuple[float, Hypothesis, Flags]]:
        indexing = self.indexing
        certificates = self.certificates
        is_involved = np.bincount(indexing.family_of, certificates.involved) > 0
        # A table's other uses may lie outside the conflict, so those families are read too, as far as time
        # allows.
        order = np.argsort(~is_involved, kind="stable")[:_MOST_FAMILIES]
        uses = [use for number in np.sort(order) for use in uses_of(self.formulas, indexing.families[number])]
        seen = set()
        for hypothesis in chain(
            DataHypotheses(self.formulas, tables_of(uses), certificates),
            formula_hypotheses(self.formulas, certificates),
        ):
            patch = hypothesis.patch
            broken = certificates.broken_by(patch)
            if not broken[:1].all() or not len(lines := patch.lines) or (key := hash(_key(patch))) in seen:
                continue
            seen.add(key)
            if protected is None or not (protected[lines].any() or protected[patch.columns].any()):
                yield heuristic_score(hypothesis, broken), hypothesis, broken


def heuristic_score(hypothesis: Hypothesis, broken: Flags) -> float:
    """Score a hypothesis by hand: it should break every certificate, and make odd numbers ordinary and
    short."""

    def gain(name: str) -> float:
        return float(hypothesis.traits.get(f"old_{name}", 0.0) - hypothesis.traits.get(f"new_{name}", 0.0))

    traits = hypothesis.traits
    return float(
        _KIND_SCORES[hypothesis.kind]
        - 6 * (not broken.all())
        + 2.5 * gain("score")
        - 3 * gain("sign") * (hypothesis.kind == "cell")
        - 3 * gain("equal")
        + 1.5 * np.clip(gain("digits"), -0.3, 1.5)
        + 0.7 * traits.get("decade", 0.0)
        + 0.7 * traits.get("thousands", 0.0)
        - 1.2 * traits.get("least", 0.0)
        - 0.5 * traits.get("overshoot", 0.0)
        + 3 * (hypothesis.kind == "cell") * traits.get("blank", 0.0) * (1 - traits.get("zeros", 0.0))
        + 1.5 * traits.get("mirror", 0.0)
    )


def row_forms(model: Model) -> Floats:
    """Summarise each line by three numbers that stay the same when a row is multiplied through. [lines,
    3]."""
    rows = model.entry_rows()
    matrix = model.matrix
    lengths = np.diff(matrix.indptr)
    firsts = np.append(matrix.data, 1.0)[matrix.indptr[:-1]]
    scales = np.append(np.where(lengths > 0, firsts, 1.0), np.ones(model.columns))
    limits = np.sort([model.lower / scales, model.upper / scales], axis=0)
    marks = (
        np.sin(1.0 + matrix.indices)
        * np.log1p(np.abs(matrix.data / scales[rows]))
        * np.sign(matrix.data / scales[rows])
    )
    sums = np.append(np.bincount(rows, marks, model.rows), model.integer).astype(float)
    sums[: model.rows] *= np.isfinite(limits[:, : model.rows]).any(axis=0)
    forms: Floats = np.column_stack([*np.arcsinh(limits.clip(-1e30, 1e30) * 1e6), sums]) + 0.0
    return forms


def rescaled_rows(before: Floats, after: Floats) -> Indices:
    """Given two models' `row_forms`, return the lines that differ if only the sizes of limits do, or else
    none."""
    differs = np.abs(after - before) > 1e-6
    is_infinite = (np.abs(before[:, :2]) > 80) | (np.abs(after[:, :2]) > 80)
    is_reshaped = (
        differs[:, 2].any() or (differs[:, :2] & (is_infinite | (before[:, :2] * after[:, :2] < 0))).any()
    )
    return np.flatnonzero(differs.any(axis=1) & (not is_reshaped))


def _key(patch: Patch) -> bytes:
    return b"".join(getattr(patch, each.name).tobytes() + b"|" for each in fields(patch))
