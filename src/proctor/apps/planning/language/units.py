"""This module knows the units in which requests and parameters state quantities other than time."""

import re

_QUANTITIES = (
    "kg kilo kilogram, g gram, mg milligram, lb pound, oz ounce, ton tonne",
    "km kilometer kilometre, meter metre m, cm centimeter centimetre, mm millimeter millimetre, mile, ft foot"
    " feet, inch inches, yard",
    "liter litre, ml milliliter millilitre, gallon, pint",
    "celsius centigrade c, fahrenheit f, kelvin",
    "byte, kb kilobyte, mb megabyte, gb gigabyte, tb terabyte",
    "dollar usd $, cent, euro eur €, pound gbp £, yen jpy ¥, rupee inr ₹, % percent percentage",
)
_UNITS = [[frozenset(unit.split()) for unit in quantity.split(",")] for quantity in _QUANTITIES]
_AFTER = re.compile(r"[ -]?(?:°|degrees? )? ?([a-z]+|[€£%])", re.IGNORECASE)


def unit_at(text: str, start: int, end: int) -> str:
    """Return the unit that is written with the number from `start` up to `end`, or nothing."""
    after = _AFTER.match(text, end)
    said = [text[start - 1 : start].strip("cfgCFG"), *([after[1].lower()] if after else [])]
    forms = [form for each in said for form in (each, each.removesuffix("s"))]
    return next((form for form in forms if any(form in unit for own in _UNITS for unit in own)), "")


def spellings(unit: str) -> frozenset[str]:
    """Return all the ways in which a unit is written, or none if the word is not a unit."""
    forms = {unit.lower(), unit.lower().removesuffix("s")}
    return frozenset().union(*(each for own in _UNITS for each in own if each & forms))


def names_unit(unit: str, description: str) -> bool:
    found = re.findall(r"[a-z]{2,}", description.lower())
    return not spellings(unit).isdisjoint([*found, *(each.removesuffix("s") for each in found)])


def other_unit(said: str, description: str) -> str:
    """Return the unit that a description asks for instead of the one that was said, or nothing."""
    found = re.findall(r"[a-z]{2,}", description.lower())
    named = {*found, *(each.removesuffix("s") for each in found)}
    for units in _UNITS:
        wanted = [unit for unit in units if unit & named]
        if wanted and any(said in unit for unit in units) and not any(said in unit for unit in wanted):
            return min(wanted[0] & named)
    duration = re.search(r"(?:^|\bin )(second|minute|hour|day)s\b", description.lower())
    return duration[1] if duration and said not in named else ""
