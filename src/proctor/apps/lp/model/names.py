"""This module recovers names as the modeller wrote them, and matches `--protect` patterns to them."""

import re
from collections.abc import Iterable

import numpy as np

from proctor import InputError
from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import Flags, Model
from proctor.extend import did_you_mean

_PYOMO = re.compile(r"(?:c_[elu]|r_[lu])_(.+)_")
# Pyomo, PuLP and Gurobi hold an objective's constant in a fixed column.
_PLACEHOLDERS = ("ONE_VAR_CONSTANT", "c_e_ONE_VAR_CONSTANT", "__dummy", "_dummy", "Constant")
_ALIKE = str.maketrans("[], ", "()__")


def unwrapped(name: str) -> str:
    """Turn Pyomo's `c_l_demand(3)_` back into `demand(3)`. The two rows of a range get the same name."""
    return match[1] if (match := _PYOMO.fullmatch(name)) else name


def plain_name(name: str) -> str:
    """Keep only the words and numbers of a name, on which a tool and its files agree."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[)\]])#\d+$", "", name)))


def protected_lines(model: Model, patterns: Iterable[str], label: str) -> Flags:
    """Flag the lines that match a pattern, and those that a modelling tool added for its own ends."""
    is_placeholder = np.array([name in _PLACEHOLDERS for name in model.names]) & (model.lower == model.upper)
    protected: Flags = is_placeholder | matching_lines(model, patterns, label, "--protect")
    return protected


def matching_lines(model: Model, patterns: Iterable[str], label: str, flag: str) -> Flags:
    """Flag the lines that match a pattern. `*` and `?` are wildcards, and a family's name matches it all."""
    patterns = set(patterns)
    matched = np.array([name in patterns for name in model.names])
    if not patterns:
        return matched
    stems = [name.around[0].rstrip("([_") for name in families_of(model).names]
    for pattern in sorted(patterns - (set(model.names) - set(stems))):
        found = _matching(pattern, model.names, stems, re.NOFLAG)
        # PuLP's names have no brackets, so a family such as `max_hours` is only the start of a name.
        found = found if found.any() else _matching(f"{pattern}_*", model.names, stems, re.NOFLAG)
        if not found.any() and not (found := _matching(pattern, model.names, stems, re.IGNORECASE)).any():
            known = sorted(set(stems) - {""})
            hint = did_you_mean(pattern, [*known, *model.names[:5000]])
            hint = hint if len(hint) < 200 else f"its names begin with {', '.join(known[:8])}"
            raise InputError(f"{flag} {pattern}: matches no row or column of {label}; {hint}")
        matched |= found
    return matched


def _matching(pattern: str, names: Iterable[str], stems: Iterable[str], flags: int) -> Flags:
    """Flag the names that match, allowing for writers that turn `x[a,b]` into `x(a_b)` or `x_a_b_`."""
    plain = (
        re.sub(r"^(?:c_[elu]|r_[lu])_(?=.+\*$)", "", unwrapped(pattern.strip()))
        .replace(", ", ",")
        .translate(_ALIKE)
    )
    wildcards = {"?": "[^)]", "(": "[(_]", ")": r"(?:[)_]|$)"}
    # An atomic group after each star keeps a pattern of many stars linear.
    first, *rest = (
        "".join(wildcards.get(each) or re.escape(each) for each in part) for part in plain.split("*")
    )
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    matches = re.compile(first + middle + "".join(f".*{part}" for part in rest[-1:]), flags).fullmatch
    return np.array(
        [
            bool(matches(name.translate(_ALIKE)) or matches(stem))
            for name, stem in zip(names, stems, strict=True)
        ]
    )
