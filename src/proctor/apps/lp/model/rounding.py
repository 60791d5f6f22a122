"""This module rounds numbers to values that a modeller would write."""

import math

import numpy as np

from proctor.apps.lp.model.model import Floats


def significant(values: Floats, digits: int) -> Floats:
    """Round each value to a number of significant digits, exactly as its decimal spelling would."""
    return np.array([float(f"{value:.{digits}g}") for value in values.ravel().tolist()]).reshape(values.shape)


def digits_of(value: float) -> int:
    """Count a value's significant digits, up to twelve."""
    return len(f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0")) or 1


def outwards(limit: float, *, up: bool, step: float) -> float:
    """Round a limit that moved by `step` to a short number, moving it at most 1% further the same way."""
    scale = min(abs(step), abs(limit)) if abs(limit) > 1e-9 else abs(step)
    places = 2 - math.floor(math.log10(max(scale, 1e-12)))
    # The solver's last digits are noise, and must not push 299.99999999997 down to 299.
    units = round(limit * 10.0**places, 6)
    return round((math.ceil(units) if up else math.floor(units)) / 10.0**places, places) + 0.0
