"""Numbers as a modeller would write them."""

import math

import numpy as np

from proctor.apps.lp.model.model import Floats


def significant(values: Floats, digits: int) -> Floats:
    """Each value to so many significant digits, as the float that its decimal spelling would give."""
    return np.array([float(f"{value:.{digits}g}") for value in values.ravel().tolist()]).reshape(values.shape)


def digits_of(value: float) -> int:
    """How many significant digits the value has, up to twelve."""
    return len(f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0")) or 1


def outwards(limit: float, *, up: bool, step: float) -> float:
    """A short number at or just beyond a limit that was moved by `step`. It adds at most 1% to the move."""
    scale = min(abs(step), abs(limit)) if abs(limit) > 1e-9 else abs(step)
    places = 2 - math.floor(math.log10(max(scale, 1e-12)))
    # The solver's last digits are noise, and must not push 299.99999999997 down to 299.
    units = round(limit * 10.0**places, 6)
    return round((math.ceil(units) if up else math.floor(units)) / 10.0**places, places) + 0.0
