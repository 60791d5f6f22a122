"""This module generates models of many kinds, in the many styles in which people write them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.problems import irregular, textbook
from proctor.apps.lp.problems.naming_styles import NAMINGS, anonymised, reformulated
from proctor.apps.lp.problems.side_constraints import with_extras

FAMILIES = {
    "transport": textbook.transport,
    "blending": textbook.blending,
    "production": textbook.production,
    "lot sizing": textbook.lot_sizing,
    "scheduling": textbook.scheduling,
    "flow": textbook.flow,
    "irregular": irregular.irregular,
}
_SHARES = (1, 1, 1, 1, 1, 1, 4)


class FeasibleModel(NamedTuple):
    """This is a model to plant faults in. `extras` are its families of optional side constraints."""

    model: Model
    extras: Sequence[Sequence[int]] = ()


def generate(
    rng: np.random.Generator,
    namings: Sequence[str] = tuple(NAMINGS),
    *,
    extras: bool = False,
    large: bool = False,
) -> FeasibleModel:
    """Generate a model, which the caller must check for an optimum. `extras` forces side constraints."""
    model = irregular.irregular(rng, 4) if large else FAMILIES[pick(rng, list(FAMILIES), _SHARES)](rng)
    model = reformulated(model, rng)
    added: list[range] = []
    if extras or rng.random() < 0.3:
        model, added = with_extras(model, rng)
    model, places = anonymised(model, rng, pick(rng, namings, [NAMINGS[naming] for naming in namings]))
    return FeasibleModel(model, [np.flatnonzero(np.isin(places, rows)).tolist() for rows in added])
