"""Sizes in the builder's language, and how PyTorch's symbolic integers are spelled in it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import sympy
import torch

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclass(frozen=True)
class Formula:
    """A size that a call decides. Those that the builder gives are equal if their texts are."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: Size) -> Size:
        return self if other == 0 else Formula(f"({self}) + ({other})")

    def __sub__(self, other: Size) -> Size:
        return 0 if self == other else Formula(f"({self}) - ({other})")

    def __rsub__(self, other: Size) -> Size:
        return Formula(f"({other}) - ({self})")

    def __mul__(self, other: Size) -> Size:
        return self if other == 1 else Formula(f"({self}) * ({other})")

    def __floordiv__(self, other: Size) -> Size:
        return Formula(f"floordiv({self}, {other})")

    def __rfloordiv__(self, other: Size) -> Size:
        return Formula(f"floordiv({other}, {self})")

    __radd__ = __add__
    __rmul__ = __mul__


Size: TypeAlias = int | Formula


def _function(name: str, on_numbers: Callable[[int, int], int]) -> Callable[[Size, Size], Size]:
    def apply(a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return on_numbers(a, b)
        return Formula(f"{name}({a}, {b})")

    return apply


least = _function("min", min)
greatest = _function("max", max)
_modulo = _function("mod", operator.mod)


def product(sizes: Iterable[Size]) -> Size:
    return reduce(operator.mul, sizes, 1)


def from_end(index: Size, size: Size) -> Size:
    """`index`, which counts back from `size` if it is negative."""
    if isinstance(index, int):
        return index if index >= 0 else size + index
    return Formula(f"select({index}, {index}, {index + size})")


# By the name of the class in SymPy or PyTorch. Each folds over the operands.
_OPERATORS: dict[str, Callable[[Size, Size], Size]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": _modulo,
    "PythonMod": _modulo,
    "Max": greatest,
    "Min": least,
}


def expression_of(value: Any) -> sympy.Basic:
    """A number of Python's or a symbolic one of PyTorch's, in SymPy."""
    if isinstance(value, SYMBOLIC):
        return value.node.expr
    return value if isinstance(value, sympy.Basic) else sympy.sympify(value)


def translate(e: sympy.Basic, translate_part: Callable[[sympy.Basic], Size]) -> Size | None:
    """None if the builder has no word for the outermost operation."""
    kind = type(e).__name__
    if e.is_Integer:
        return int(e)
    if kind in _OPERATORS and all(part.is_integer for part in e.args):
        return reduce(_OPERATORS[kind], map(translate_part, e.args))
    if kind in ("Pow", "PowByNatural") and e.args[1].is_Integer and 0 <= e.args[1] <= 16:
        return product([translate_part(e.args[0])] * int(e.args[1]))
    if kind in ("CeilToInt", "FloorToInt") and type(e.args[0]).__name__ == "IntTrueDiv":
        a, b = map(translate_part, e.args[0].args)
        return a // b if kind == "FloorToInt" else 0 - (0 - a) // b
    if kind in ("TruncToInt", "FloorToInt"):
        return _scaled(e.args[0], translate_part)
    return None


# Each is at least 0 if, and only if, the relation holds.
_MARGINS: dict[str, Callable[[Size, Size], Size]] = {
    "==": lambda a, b: least(a - b, b - a),
    "!=": lambda a, b: greatest(a - b, b - a) - 1,
    "<=": lambda a, b: b - a,
    "<": lambda a, b: b - a - 1,
    ">=": lambda a, b: a - b,
    ">": lambda a, b: a - b - 1,
}


def margin(test: sympy.Basic, translate_part: Callable[[sympy.Basic], Size]) -> Size | None:
    """A size that is at least 0 where `test` holds. None unless it compares integers."""
    if test.is_Relational and all(side.is_integer for side in test.args):
        return _MARGINS[test.rel_op](*map(translate_part, test.args))
    if not isinstance(test, sympy.And | sympy.Or):
        return None
    parts = [m for part in test.args if (m := margin(part, translate_part)) is not None]
    join = least if isinstance(test, sympy.And) else greatest
    return reduce(join, parts) if len(parts) == len(test.args) else None


def _scaled(e: sympy.Basic, translate_part: Callable[[sympy.Basic], Size]) -> Size | None:
    """A size times a float such as 2.0 or 0.5, which is exact, as in `interpolate`."""
    factor, rest = e.as_coeff_Mul()
    if type(rest).__name__ != "ToFloat" or not rest.args[0].is_nonnegative:
        return None
    if not (math.isfinite(factor) and factor > 0):
        return None
    above, below = float(factor).as_integer_ratio()
    return translate_part(rest.args[0]) * above // below if max(above, below) <= 1024 else None
