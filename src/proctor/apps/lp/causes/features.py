"""This module describes a hypothesis by numbers that do not depend on a model's size or its order of
lines."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from proctor.apps.lp.causes.certificates import LOOSENINGS, Certificates
from proctor.apps.lp.causes.hypothesis import KINDS, Hypothesis
from proctor.apps.lp.causes.oddities import FLAGS, HINTS, Oddities
from proctor.apps.lp.model.model import Flags, Floats, Indices, Model
from proctor.apps.lp.structure.indexing import Indexing

_PAIRED = (
    "equal",
    "sign",
    "apart",
    "score",
    "outside",
    "digits",
    "size",
    "whole",
    "fraction",
    "one",
    "offset",
)
TRAITS = (
    "decade", "unit", "rare_unit", "least", "typical", "typo", "sign", "blank", "thousands", "hundreds",
    "distance", "grows", "needed", "overshoot", "siblings", "spread", "zeros", "oddest", "other_oddness",
    "uses", "cells", "share_of_table", "repeats", "switch", "big_m", "was_equal", "share_of_term", "is_part",
    "is_end", "is_short", "mirror", "overlaps", "unused", "is_new", "summed", "unlinked", "binary", "integer",
    "relaxes", *(f"{when}_{name}" for name in _PAIRED for when in ("old", "new")),
)  # fmt: skip
_FAMILY_FEATURES = 11 + len(HINTS)
MODEL_FEATURES = 10
PRIOR_FEATURES = len(KINDS) + len(TRAITS) + 4 + _FAMILY_FEATURES + 4 * FLAGS + MODEL_FEATURES
CHECK_FEATURES = 23


class Check(NamedTuple):
    """A check is one solve of the model with a hypothesis's patch applied."""

    status: str
    objective: float | None = None
    features: tuple[float, ...] = (0.0,) * CHECK_FEATURES

    @property
    def is_feasible(self) -> bool:
        return self.status in ("optimal", "feasible", "unbounded")


class Describer:
    def __init__(self, indexing: Indexing, certificates: Certificates) -> None:
        self.indexing = indexing
        self.certificates = certificates
        self.model = model = indexing.model
        self._sizes = np.bincount(indexing.family_of)
        self._is_row = np.array([family.is_row for family in indexing.families])
        self.oddities = Oddities(indexing)
        self._before = self.oddities.of(model)
        self._before_by_family = self._by_family(self._before)
        totals = np.abs(certificates.terms).sum(axis=1)
        gap = (certificates.contradictions / np.maximum(totals, 1e-12)).max(initial=0)
        named = [family for family in indexing.families if family.is_named and len(family.lines) > 1]
        self.overall = [
            certificates.is_integer,
            certificates.depth / len(LOOSENINGS),
            certificates.depth == len(LOOSENINGS),
            certificates.disjoint / 3,
            gap,
            np.log10(gap + 1e-3) / 2,
            min(int(certificates.suffices.sum()), 6) / 4,
            min(np.log(np.count_nonzero(certificates.involved)), 5) / 3,
            sum(len(family.lines) for family in named if family.is_row) / max(1, model.rows),
            sum(len(family.lines) for family in named if not family.is_row) / model.columns,
        ]

    def prior(self, hypothesis: Hypothesis, patched: Model | None, broken: Flags) -> tuple[Floats, float]:
        """Describe a hypothesis before any solve, and count the families that it makes less strange.

        One that changes nothing has no `patched`.
        """
        own = [*(kind == hypothesis.kind for kind in KINDS), *_listed(hypothesis.traits)]
        if patched is None:
            blank = np.zeros((4, FLAGS))
            blank[0] = self._before_by_family.max(axis=0)
            return np.concatenate([own, np.zeros(4 + _FAMILY_FEATURES), blank.ravel(), self.overall]), 0.0
        patch = hypothesis.patch
        lines = patch.lines
        touched = np.union1d(lines, patch.columns)
        after = self.oddities.of(patched)
        changes = self._by_family(after) - self._before_by_family
        flags = [
            self._before[touched].mean(axis=0),
            after[touched].mean(axis=0),
            changes.clip(min=0).sum(axis=0).clip(max=2),
            -changes.clip(max=0).sum(axis=0).clip(min=-2),
        ]
        proofs = [
            broken.all(),
            broken.mean() if len(broken) else 1.0,
            len(patch.rows) > 0,
            lines[0] >= self.model.rows,
        ]
        row = np.concatenate([own, proofs, self._family_features(lines), *flags, self.overall])
        return row, float((flags[3] - flags[2])[:-1].sum())

    def checked(
        self, hypothesis: Hypothesis, patched: Model, status: str, point: Floats | None, ray: Floats | None
    ) -> tuple[float, ...]:
        """Describe a solve's outcome. At an optimum, say how much of each limit is used."""
        lines = hypothesis.patch.lines
        own_rows = lines[lines < patched.rows]
        is_elsewhere = ray is not None and not np.abs(ray[own_rows]).max(initial=0) > 1e-9
        head = [
            1.0,
            status == "infeasible",
            status in ("optimal", "feasible"),
            status == "unbounded",
            is_elsewhere,
        ]
        if point is None:
            return (*head, *[0.0] * (CHECK_FEATURES - len(head)))
        values = np.concatenate([patched.matrix @ point, point])
        volumes = np.concatenate([abs(patched.matrix) @ np.abs(point), np.abs(point)])
        # The slack is measured against the larger of the limit and the line's activity.
        slacks = np.ones(len(values))
        for limits in (patched.lower, patched.upper):
            is_set = (
                np.isfinite(limits)
                & (patched.lower != patched.upper)
                & ((limits != 0) | (np.arange(len(values)) < patched.rows))
            )
            scale = np.maximum(np.abs(limits[is_set]), volumes[is_set]) + 1e-9
            slacks[is_set] = np.minimum(slacks[is_set], np.abs(values - limits)[is_set] / scale)
        has_limit = (patched.lower != patched.upper) & (
            np.isfinite(patched.lower) | np.isfinite(patched.upper)
        )
        has_limit[patched.rows :] &= (
            np.isfinite(patched.upper) | (np.isfinite(patched.lower) & (patched.lower != 0))
        )[patched.rows :]
        has_limit[patched.rows :] &= ~(patched.integer & (patched.upper[patched.rows :] == 1))
        use = np.log10(np.maximum(1 - slacks, 1e-4)) / 2
        family_of = self.indexing.family_of
        best = np.full(len(self._sizes), -np.inf)
        np.maximum.at(best, family_of[has_limit], use[has_limit])
        best = best[np.isfinite(best)] if has_limit.any() else np.zeros(1)
        own = use[lines[has_limit[lines]]]
        own = own if len(own) else np.zeros(1)
        active = np.bincount(family_of, np.abs(values) > 1e-7)[~self._is_row] / self._sizes[~self._is_row]
        # An equality's constant, and each term of a row, should not be negligible beside the rest of the row.
        constants = np.where(patched.lower == patched.upper, np.abs(patched.lower), 0.0)
        faintness = [
            self._faintness(family_of, constants, volumes * (constants > 0)),
            self._faintness(
                self._blocks(patched),
                np.abs(patched.matrix.data * point[patched.matrix.indices]),
                volumes[patched.entry_rows()],
            ),
        ]
        return (
            *head,
            1.0,
            *(feature for each in faintness for feature in (each.sum() / 3, each.max(initial=0) / 2)),
            best.sum() / 2,
            (active == 0).sum() / 2,
            own.max(),
            own.mean(),
            np.expm1(np.log(10) * 2 * own).mean(),
            (own > -1e-6).mean(),
            best.mean(),
            best.min(),
            (best > -1e-6).mean(),
            (best < -0.4).sum() / 2,
            (active == 0).mean(),
            active.mean(),
            float(abs(patched.cost @ point) < 1e-9),
        )

    def _blocks(self, model: Model) -> Indices:
        family_of = self.indexing.family_of
        return np.unique(
            family_of[model.entry_rows()] * len(self._sizes) + family_of[model.rows + model.matrix.indices],
            return_inverse=True,
        )[1]

    @staticmethod
    def _faintness(groups: Indices, parts: Floats, wholes: Floats) -> Floats:
        """Return by how many powers of ten each group's parts fall short of a tenth of their wholes, up to
        3."""
        own, total = (np.bincount(groups, each) for each in (parts, wholes))
        faintness: Floats = np.log10(total[own > 1e-9] / own[own > 1e-9] / 10 + 1e-9).clip(0, 3)
        return faintness

    def _family_features(self, lines: Indices) -> list[float]:
        indexing = self.indexing
        certificates = self.certificates
        numbers = np.unique(indexing.family_of[lines])
        number = indexing.family_of[lines[0]]
        family = indexing.families[number]
        involved = certificates.involved[family.lines]
        model = self.model
        is_ever = (
            certificates.weights[:, lines].any(axis=0)
            if len(certificates.weights)
            else np.ones(len(lines), bool)
        )
        return [
            bool(certificates.suffices[numbers].any()),
            min(np.log(len(lines)), 5) / 3,
            min(np.log(self._sizes[number]), 5) / 3,
            len(lines) / self._sizes[numbers].sum(),
            involved.mean(),
            certificates.involved[lines].mean(),
            is_ever.mean(),
            min(len(numbers) - 1, 3) / 2,
            (model.lower[lines] == model.upper[lines]).mean(),
            np.mean((np.abs(model.lower[lines]) == 0) | (np.abs(model.upper[lines]) == 0)),
            min(np.log1p(np.diff(model.matrix.indptr)[lines[lines < model.rows]].max(initial=0)), 3) / 2,
            *self.oddities.hints[number],
        ]

    def _by_family(self, flags: Floats) -> Floats:
        sums = [np.bincount(self.indexing.family_of, column, len(self._sizes)) for column in flags.T]
        means: Floats = np.array(sums).T / self._sizes[:, None]
        return means


def _listed(traits: Mapping[str, float]) -> list[float]:
    assert traits.keys() <= set(TRAITS), traits.keys() - set(TRAITS)
    return [traits.get(name, 0.0) for name in TRAITS]
