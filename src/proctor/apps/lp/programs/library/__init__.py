"""This package holds the programs, a module to a field. Each function draws one program with fresh data."""

from collections.abc import Callable
from inspect import getmembers, isfunction

from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program
from proctor.apps.lp.programs.library import (
    blending,
    energy,
    finance,
    networks,
    rostering,
    scheduling,
    supply_chains,
)
from proctor.extend import Split

PROGRAMS: dict[str, Callable[[Draft], Program]] = {
    name: function
    for field in (blending, energy, finance, networks, rostering, scheduling, supply_chains)
    for name, function in getmembers(field, isfunction)
}
_EXAM = (
    "district_heating",
    "vehicle_charging",
    "maintenance",
    "call_centre",
    "water_supply",
    "alloys",
    "pension_fund",
    "procurement",
)
_VALIDATION = (
    "hydro_cascade",
    "workforce",
    "multicommodity_flow",
    "vegetable_oils",
    "assembly",
    "advertising",
)
SPLITS: dict[Split, tuple[str, ...]] = {
    "train": tuple(name for name in PROGRAMS if name not in _EXAM + _VALIDATION),
    "validation": _VALIDATION,
    "exam": _EXAM,
}
"""A whole program belongs to one split, so that evaluation is on formulas which training never saw."""
