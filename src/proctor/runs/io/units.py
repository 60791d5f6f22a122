"""The usual units of measurement are recognised here, as people spell them in a table."""

from typing import NamedTuple


class Unit(NamedTuple):
    """Two units can be converted if they have the same `dimension`, by the ratio of their sizes."""

    dimension: str
    size: float


_PREFIXES = {
    ("n", "nano"): 1e-9,
    ("u", "micro"): 1e-6,
    ("\N{GREEK SMALL LETTER MU}", "micro"): 1e-6,
    ("m", "milli"): 1e-3,
    ("c", "centi"): 1e-2,
    ("", ""): 1.0,
    ("k", "kilo"): 1e3,
}
_METRIC = {
    "g": "gram gramme",
    "l": "litre liter",
    "m": "metre meter",
    "s": "second sec",
    "M": "molar",
    "mol": "mole",
    "Pa": "pascal",
    "V": "volt",
    "W": "watt",
    "Hz": "hertz",
}
# Temperatures differ by more than a ratio, and a kilobyte has two sizes, so these are never converted.
_OTHERS = {
    "mcg": Unit("g", 1e-6),
    "gr": Unit("g", 1),
    "t tonne": Unit("g", 1e6),
    "oz ounce": Unit("g", 28.349523125),
    "lb pound": Unit("g", 453.59237),
    "dl": Unit("l", 0.1),
    "millis": Unit("s", 1e-3),
    "min minute": Unit("s", 60),
    "h hr hour": Unit("s", 3600),
    "d day": Unit("s", 86_400),
    "wk week": Unit("s", 604_800),
    "bar": Unit("Pa", 1e5),
    "mbar": Unit("Pa", 100),
    "MPa": Unit("Pa", 1e6),
    "MW": Unit("W", 1e6),
    "MHz": Unit("Hz", 1e6),
    "°c C ° deg degc degree": Unit("celsius", 1),
    "°f F degf": Unit("fahrenheit", 1),
    **{name: Unit(name, 1) for name in ("kb", "mb", "gb", "tb")},
}
_UNITS = {
    spelling: Unit(symbol, size)
    for (short, long), size in _PREFIXES.items()
    for symbol, names in _METRIC.items()
    for spelling in (short + symbol, *(long + name for name in names.split()), short + names.split()[-1])
}
_UNITS |= {spelling: unit for spellings, unit in _OTHERS.items() for spelling in spellings.split()}


def find_unit(spelling: str) -> Unit | None:
    """Return the unit that is spelled so, such as mg, Hours or g/L, or None if it is not a usual one."""
    top, slash, bottom = spelling.strip().removesuffix(".").partition("/")
    if slash:
        above = find_unit(top)
        below = find_unit(bottom)
        return above and below and Unit(f"{above.dimension}/{below.dimension}", above.size / below.size)
    # The exact spelling comes first, because mM is not mm.
    return _UNITS.get(top) or _UNITS.get(top.lower()) or _UNITS.get(top.lower().removesuffix("s"))
