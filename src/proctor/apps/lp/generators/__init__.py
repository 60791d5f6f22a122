"""Feasible-looking models of many shapes, in the many styles in which people write them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proctor.apps.lp.chance import pick
from proctor.apps.lp.generators import classic, irregular
from proctor.apps.lp.generators.extras import with_extras
from proctor.apps.lp.generators.styles import NAMINGS, disguised, reworked
from proctor.apps.lp.model import Model

FAMILIES = {
    "transport": classic.transport,
    "blending": classic.blending,
    "production": classic.production,
    "lot sizing": classic.lot_sizing,
    "scheduling": classic.scheduling,
    "flow": classic.flow,
    "irregular": irregular.irregular,
}
_SHARES = (1, 1, 1, 1, 1, 1, 4)


class Base(NamedTuple):
    """A model to plant faults in. `extras` are its families of side constraints, which it can do without."""

    model: Model
    extras: Sequence[Sequence[int]] = ()


def generate(
    rng: np.random.Generator,
    namings: Sequence[str] = tuple(NAMINGS),
    *,
    extras: bool = False,
    large: bool = False,
) -> Base:
    """A model that usually has an optimum. The caller checks. Some have extras even if none are asked for."""
    model = irregular.irregular(rng, 4) if large else FAMILIES[pick(rng, list(FAMILIES), _SHARES)](rng)
    model = reworked(model, rng)
    added: list[range] = []
    if extras or rng.random() < 0.3:
        model, added = with_extras(model, rng)
    model, places = disguised(model, rng, pick(rng, namings, [NAMINGS[naming] for naming in namings]))
    return Base(model, [np.flatnonzero(np.isin(places, rows)).tolist() for rows in added])
