"""PyTorch's symbolic numbers within a program: as sizes, and as scalars to compute with."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import sympy
import torch

from .._errors import UnsupportedError
from ._sizes import Formula, Size, expression_of, margin, translate
from ._tensor import FAILURE, Builder, Tensor

_LARGEST_SIZE = 2**48

# By the name of the class in SymPy or PyTorch.
_ON_FLOATS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda *xs: reduce(operator.add, xs),
    "Mul": lambda *xs: reduce(operator.mul, xs),
    "ToFloat": lambda x: x,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "FloatPow": lambda x, y: x.map("power", y),
    "OpaqueUnaryFn_sqrt": lambda x: x.map("sqrt"),
    "Equality": Tensor.eq,
    "Unequality": Tensor.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "And": lambda *xs: reduce(operator.mul, xs),
    "Or": lambda *xs: reduce(Tensor.at_least, xs),
    "Not": lambda x: x.eq(0),
}


def _type_of(e: sympy.Basic) -> torch.dtype:
    if not isinstance(e, sympy.Expr):
        return torch.bool
    return torch.int64 if e.is_integer else torch.float64


class Numbers:
    """What the shapes of a program's tensors do not tell becomes a scalar argument, if it may."""

    def __init__(
        self, builder: Builder, ranges: Mapping[Any, Any], names: Mapping[Any, str], may_ask: bool
    ) -> None:
        self._builder, self._ranges, self._names, self._may_ask = builder, ranges, names, may_ask
        self._sizes: dict[sympy.Basic, Size] = {}
        self._scalars: dict[sympy.Basic, Tensor] = {}
        self._found: set[sympy.Basic] = set()  # by ops, in their data
        self.asked: list[sympy.Basic] = []  # in the order of the arguments

    def is_known(self, e: sympy.Basic) -> bool:
        return e in self._sizes or all(symbol in self._sizes for symbol in e.free_symbols)

    def can_tell(self, e: sympy.Basic) -> bool:
        """Whether it follows from sizes and scalars, with no further argument."""
        return all(s in self._sizes or s in self._scalars for s in e.free_symbols)

    def size(self, value: Any) -> Size:
        if isinstance(value, int):
            return value
        e = expression_of(value)
        if e not in self._sizes:
            size = translate(e, self.size)
            self._sizes[e] = self._name(e, self._argument(e)) if size is None else size
        return self._sizes[e]

    def shape(self, x: torch.Tensor) -> list[Size]:
        return self._builder.normalised([self.size(size) for size in x.shape])

    def scalar(self, value: Any) -> Tensor:
        e = expression_of(value)
        if e.is_number or e in (sympy.true, sympy.false):
            number = {torch.bool: bool, torch.int64: int, torch.float64: float}[_type_of(e)](e)
            return self._builder.tensor(number, _type_of(e))
        if e in self._scalars or not self.is_known(e):
            return self._argument(e) if self._may_ask or e.is_Atom else self._compute(e)
        if _type_of(e) == torch.int64:
            return self._builder.tensor(self.size(e), torch.int64)
        return self._compute(e)

    def declare(self, value: Any, stand_in: str) -> Size:
        """A dimension of a parameter. It may define a symbol; if it would have to define several,
        it is `stand_in` for now."""
        e = expression_of(value)
        if not self.is_known(e):
            symbol, *others = (s for s in e.free_symbols if s not in self._sizes)
            if others or not (e - e.coeff(symbol) * symbol).is_Integer or len(e.free_symbols) > 1:
                return Formula(stand_in)
            self._sizes[symbol] = self._name(symbol)
        return self.size(e)

    def require(self, test: sympy.Basic, message: str) -> None:
        """A test of sizes is made before anything runs, and a test of data by a kernel."""
        room = margin(test, self.size) if self.is_known(test) else None
        if room is None:
            self.scalar(test).check(FAILURE + message)
        else:
            self._builder.require(room, message)

    def take(self, e: sympy.Basic) -> None:
        """Makes a number the program's next argument."""
        self._scalars[e] = self._builder.op("parameter", dtype=_type_of(e), shape=[])

    def define(self, e: sympy.Basic, value: Size | Tensor) -> None:
        """Gives a symbol the value that an op has found."""
        if isinstance(value, Tensor):
            self._scalars[e] = value.reshape([]).to(_type_of(e))
            self._found.add(e)
        else:
            self._sizes[e] = value

    def _compute(self, e: sympy.Basic) -> Tensor:
        if type(e).__name__ in _ON_FLOATS:
            operands = (self.scalar(part).to(torch.float64) for part in e.args)
            return _ON_FLOATS[type(e).__name__](*operands).to(_type_of(e))
        if _type_of(e) == torch.int64 and not self._may_ask:
            return self._builder.tensor(self.size(e), torch.int64)
        return self._argument(e)

    def _argument(self, e: sympy.Basic) -> Tensor:
        if e not in self._scalars:
            if not self._may_ask:
                raise UnsupportedError(f"XRT cannot compute {e}")
            self.take(e)
            self.asked.append(e)
        return self._scalars[e]

    def _name(self, e: sympy.Basic, *source: Tensor) -> Size:
        name = self._names.get(e, str(e)) if e.is_Symbol else f"number_{len(self._sizes)}"
        if source and e in self._found:
            self._builder.ops("data_size", *source, name=name)
            return Formula(name)
        low, high = -_LARGEST_SIZE if source else 0, _LARGEST_SIZE
        if e in self._ranges:
            low, high = max(low, self._ranges[e].lower), min(high, self._ranges[e].upper)
        self._builder.ops("symbol", *source, name=name, min=int(low), max=int(high))
        return Formula(name)
