"""This module chooses the factors by which a place may be wrong: a unit, a slip, or merely too tight."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from proctor.apps.lp.causes.certificates import Certificates
from proctor.apps.lp.causes.hypothesis import Hypothesis
from proctor.apps.lp.causes.outliers import digit_counts, tidied
from proctor.apps.lp.causes.places import Place, number_traits
from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, Flags, Floats
from proctor.apps.lp.model.rounding import significant

_COMMON_UNITS = {60: "minutes and hours", 24: "hours and days", 7: "days and weeks", 12: "months and years"}
_RARE_UNITS = {
    **dict.fromkeys((2.20462, 2.205, 2.2), "pounds and kilograms"),
    **dict.fromkeys((1.60934, 1.609), "miles and kilometres"),
    **dict.fromkeys((3.78541, 3.785, 4.54609), "gallons and litres"),
    3.6: "megajoules and kilowatt-hours",
    4.184: "calories and joules",
    2.54: "inches and centimetres",
    3.28084: "feet and metres",
    2.47105: "acres and hectares",
    28.3495: "ounces and grams",
    42: "gallons and barrels",
    2000: "pounds and tons",
    30: "days and months",
    52: "weeks and years",
    168: "hours and weeks",
    365: "days and years",
    3600: "seconds and hours",
    8760: "hours and years",
}
_DECADES = {
    10: "",
    100: "fractions and percent",
    1e3: "units and thousands",
    1e4: "",
    1e6: "units and millions",
}
_UNITS = _DECADES | _COMMON_UNITS | _RARE_UNITS
_STEPS = (
    1.005, 1.015, 1.03, 1.06, 1.1, 1.15, 1.2, 1.3, 1.4, 1.6, 1.8, 2, 2.5, 3, 4, 5, 6.5, 8.5, 15, 20, 40, 200,
    500,
)  # fmt: skip
_SIZES = np.array([*_UNITS, *_STEPS])
_FACTORS = np.concatenate([_SIZES, 1 / _SIZES])
_DISTANCES = np.abs(np.log10(_FACTORS))
_IS_DECADE, _IS_COMMON, _IS_UNIT = (
    np.tile(np.isin(_SIZES, list(each)), 2) for each in (_DECADES, _COMMON_UNITS, _UNITS)
)


class Scalings:
    def __init__(self, certificates: Certificates) -> None:
        self.certificates = certificates
        self.indexing = certificates.indexing

    def of(self, place: Place) -> Iterator[Hypothesis]:
        """Propose the likeliest factors, among those that break as many certificates as any does."""
        sample = place.sample
        if not len(sample):
            return
        special = self._special_factors(place)
        factors = np.append(_FACTORS, list(special))
        if len(self.certificates.weights):
            broken = self.certificates.broken_by_scaling(place.parts, factors)
            counts = broken.sum(axis=1) * broken[:, 0]
            works = (counts == counts.max()) & (counts > 0)
        else:
            works = self._loosening(place) * (factors - 1) >= 0
        if not works.any():
            return
        is_usual = works[: len(_FACTORS)]
        needed = _DISTANCES[is_usual].min(initial=6.0)
        chosen: dict[float, str] = {}
        for index, reason in self._likeliest(place, is_usual, needed):
            chosen.setdefault(float(_FACTORS[index]), reason)
        chosen |= {
            factor: special[factor]
            for factor in factors[len(_FACTORS) :][works[len(_FACTORS) :]].tolist()
            if factor not in chosen
        }
        for factor, reason in chosen.items():
            yield self._scaled(place, reason, needed, factor)

    def _likeliest(self, place: Place, works: Flags, needed: float) -> Iterator[tuple[int, str]]:
        sample = place.sample
        shortening = digit_counts(sample).mean() - digit_counts(np.outer(_FACTORS, sample)).mean(axis=1)
        if place.outliers is None:
            misfit = _DISTANCES
        else:
            misfit = np.abs(
                place.outliers.sizes[place.index] + np.log10(_FACTORS) - place.outliers.expected[place.index]
            )

        def best(reason: str, allowed: Flags, scores: Floats, count: int) -> list[tuple[int, str]]:
            indices = np.flatnonzero(works & allowed)
            return [
                (int(index), reason) for index in indices[np.argsort(scores[indices], kind="stable")[:count]]
            ]

        is_table = int(place.kind == "table")
        is_near = (needed + 0.8 > _DISTANCES) if is_table else (misfit < 0.3)
        is_shorter = _IS_UNIT & (shortening > 0.4) & (is_near | (shortening > 1.5))
        yield from best("decade", _IS_DECADE, misfit, 1 + is_table)
        yield from best("decade", _DISTANCES == 3, misfit, int(is_table and needed > 0.9))
        yield from best("unit", is_shorter, 0.3 * misfit - shortening - 0.3 * _IS_COMMON, 2 + is_table)
        yield from best("unit", _IS_COMMON & is_near, misfit, 1 + is_table)
        if needed < 2.5:
            yield from best("least", ~_IS_UNIT, _DISTANCES, 1)
            yield from best("least", ~_IS_UNIT & (needed + 0.15 < _DISTANCES), _DISTANCES, is_table)

    def _special_factors(self, place: Place) -> dict[float, str]:
        """Return the factors that give a place the size of those beside it, or that undo a slip of the
        finger."""
        special = {}
        old = float(place.sample[0])
        if place.outliers is not None:
            typical = place.outliers.typical(place.index)
            if place.kind == "cell":
                special[place.rounded(typical) / old] = "typical"
            else:
                special[float(f"{typical / place.outliers.values[place.index]:.2g}")] = "typical"
        if len(place.cells) == 1:
            guesses = _retyped(old)
            if place.outliers is not None:
                guesses.sort(key=lambda guess: abs(np.log10(abs(guess / typical))))
            special |= {guess / old: "typo" for guess in guesses[:2]}
        if place.kind != "table" or len(place.cells) == 1:
            special[-1.0] = "sign"
        return {factor: reason for factor, reason in special.items() if factor not in (0, 1)}

    def _loosening(self, place: Place) -> float:
        """Return 1 if larger numbers loosen the model, -1 if smaller ones do, and 0 if that is not clear."""
        total = 0.0
        for use, places, power in place.parts:
            senses = self.indexing.senses[use.lines[places]]
            sides = {
                "lower": -1.0,
                "upper": 1.0,
                "coefficient": 1.0 * (senses == AT_LEAST) - (senses == AT_MOST),
            }
            total += power * float(np.sum(sides.get(use.change, 0.0) * np.sign(use.values[places])))
        return float(np.sign(total))

    def _scaled(self, place: Place, reason: str, needed: float, factor: float) -> Hypothesis:
        lead = place.table.lead
        old = lead.cell_values[place.cells]
        new = tidied(old * factor)
        is_whole = bool((lead.cell_values == lead.cell_values.round()).all())
        if reason == "least":
            new = significant(new, 4) if len(new) < 1000 else new
            if is_whole and np.abs(old * factor).max() >= 1:
                new = np.sign(new) * (np.ceil if factor > 1 else np.floor)(np.abs(new))
        before = place.sample
        after = before * factor
        traits = {
            reason: 1.0,
            "distance": abs(np.log10(abs(factor))) / 2,
            "grows": np.sign(abs(factor) - 1),
            "needed": np.log1p(10 * needed) / 2,
            "overshoot": np.log1p(5 * max(0.0, abs(np.log10(abs(factor))) - needed)),
            "thousands": abs(np.log10(abs(factor))) in (3, 6),
            "hundreds": abs(np.log10(abs(factor))) == 2,
            "rare_unit": reason == "unit" and not _IS_COMMON[factor == _FACTORS].any(),
            **number_traits("old", before),
            **number_traits("new", after),
        }
        if place.outliers is not None:
            traits |= place.outliers.traits(place.index, place.outliers.values[place.index] * factor)
        hypothesis = place.set_to(new, traits, _scaling_text(place, reason, factor, old, new))
        rescaled = partial(self._scaled, place, reason, needed) if reason == "least" else None
        return replace(hypothesis, factor=factor, rescaled=rescaled)


def _scaling_text(place: Place, reason: str, factor: float, old: Floats, new: Floats) -> str:
    size = max(abs(factor), 1 / abs(factor))
    largest = int(np.abs(old).argmax())
    unit = next((name for own, name in _UNITS.items() if abs(own / size - 1) < 1e-9), "")
    hint = f", as between {unit}" if unit and reason in ("unit", "decade") and place.kind != "cell" else ""
    if len(old) == 1:
        verbs = {"least": "which is too tight. It would work at", "typical": "and the others suggest about"}
        # A lone number has no others to show what it should be.
        verb = verbs.get(reason, "and should be" if place.outliers else "and may have been meant as")
        return f"{place.text} is {old[0]:.10g}, {verb} {new[0]:.10g}{hint}"
    example = f"{old[largest]:.6g} would be {new[largest]:.6g}"
    if reason == "sign":
        return f"{place.text} have the wrong sign: {example}"
    if reason == "least":
        return f"{place.text} are all too tight, and would work at {factor:.3g} times their size: {example}"
    return f"{place.text} look {size:.6g} times too {'small' if factor > 1 else 'large'}{hint}: {example}"


def _retyped(value: float) -> list[float]:
    """Return what a number may have been before its first two digits were swapped, or one was doubled."""
    mantissa, exponent = f"{abs(value):.9e}".split("e")
    digits = mantissa.replace(".", "").rstrip("0")
    options = (
        [(digits[1] + digits[0] + digits[2:], 0)]
        if len(digits) > 1 and digits[1] not in "0" + digits[0]
        else []
    )
    options += [
        (digits[:place] + digits[place + 1 :], -1)
        for place in range(len(digits) - 1)
        if digits[place] == digits[place + 1]
    ]
    return [
        float(np.sign(value)) * float(f"{typed[0]}.{typed[1:]}e{int(exponent) + shift}")
        for typed, shift in options
    ]
