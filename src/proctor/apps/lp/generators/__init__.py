"""Feasible-looking models of many shapes, in the many styles in which people write them."""

import numpy as np

from proctor.apps.lp.chance import pick
from proctor.apps.lp.generators import classic, irregular
from proctor.apps.lp.generators.styles import restyle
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


def generate(rng: np.random.Generator) -> Model:
    """A model that usually has an optimum. The caller checks."""
    family = FAMILIES[pick(rng, list(FAMILIES), _SHARES)]
    return restyle(family(rng), rng)
