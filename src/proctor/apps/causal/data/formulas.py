"""A linear constraint is read from text such as `water + oil + 2 * salt <= 100`. Nothing is evaluated."""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from proctor import InputError
from proctor.apps.causal.data.columns import resolve

_LONGEST = 2000
_CONSTANT = ""
_FORM = "write a sum of columns times numbers, with <=, >= or ==, such as a + 2 * b <= 10"


@dataclass(frozen=True)
class Formula:
    """The weighted sum of the named columns must lie from `low` to `high`."""

    weights: Mapping[str, float]
    low: float
    high: float
    text: str


def parse_constraint(text: str, columns: Sequence[str]) -> list[Formula]:
    """Return a formula for each comparison in the text. A name may be written without its unit."""
    where = f"constraint '{text:.60}'"
    if len(text) > _LONGEST:
        raise InputError(f"{where}: is over the limit of {_LONGEST:,} characters")
    short = [re.sub(r"\s*[(\[].*[)\]]$", "", name) for name in columns]
    spellings = sorted({name for name in (*columns, *short) if name}, key=len, reverse=True)
    pattern = "|".join(rf"[`'\"]?(?<![\w.]){re.escape(name)}(?!\w)[`'\"]?" for name in spellings)
    names: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        names[key := f"_{len(names)}_"] = match[0].strip("`'\"")
        return key

    plain = re.sub(pattern, placeholder, text, flags=re.IGNORECASE)
    plain = plain.translate(str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "×": "*", "·": "*"}))
    plain = re.sub(r"(?<=\d)\s+(?=_\d+_)", "*", re.sub(r"(?<![<>=!])=(?!=)", "==", plain))

    def terms(node: ast.expr) -> dict[str, float]:
        match node:
            case ast.Constant(value=int() | float() as number):
                return {_CONSTANT: float(number)}
            case ast.Name(id=name):
                return {resolve([names.get(name, name)], columns, where)[0]: 1.0}
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return _sum({}, terms(operand), -1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as sign, right=right):
                return _sum(terms(left), terms(right), -1 if isinstance(sign, ast.Sub) else 1)
            case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as operator, right=right):
                first = terms(left)
                second = terms(right)
                if second.keys() == {_CONSTANT}:
                    return _sum({}, first, second[_CONSTANT] ** (-1 if isinstance(operator, ast.Div) else 1))
                if first.keys() == {_CONSTANT} and isinstance(operator, ast.Mult):
                    return _sum({}, second, first[_CONSTANT])
        raise InputError(f"{where}: is not linear; {_FORM}")

    try:
        tree = ast.parse(plain.strip(), mode="eval").body
        if not isinstance(tree, ast.Compare):
            raise InputError(f"{where}: has no comparison; {_FORM}")
        sides = pairwise(map(terms, [tree.left, *tree.comparators]))
        return [_formula(_sum(*pair, -1), sign, text) for pair, sign in zip(sides, tree.ops, strict=True)]
    except (SyntaxError, ArithmeticError, RecursionError):
        raise InputError(f"{where}: cannot be read; check the columns' names, and {_FORM}") from None


def _sum(first: Mapping[str, float], second: Mapping[str, float], factor: float) -> dict[str, float]:
    total = defaultdict(float, first)
    for name, weight in second.items():
        total[name] += factor * weight
    return dict(total)


def _formula(difference: Mapping[str, float], sign: ast.cmpop, text: str) -> Formula:
    bound = -difference.get(_CONSTANT, 0.0)
    weights = {name: weight for name, weight in difference.items() if name != _CONSTANT and weight}
    ends = {
        ast.Eq: (bound, bound),
        ast.LtE: (-math.inf, bound),
        ast.GtE: (bound, math.inf),
        ast.Lt: (-math.inf, bound - 1e-6 * max(1, abs(bound))),
        ast.Gt: (bound + 1e-6 * max(1, abs(bound)), math.inf),
    }
    if not weights or type(sign) not in ends or not math.isfinite(sum(difference.values())):
        raise InputError(f"constraint '{text:.60}': {_FORM}")
    return Formula(weights, *ends[type(sign)], text)
