"""A tensor of the graph under construction, with operators so that lowerings read like maths."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeAlias

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .._graph import Graph, Node, Text
from ._sizes import Formula, Size

Shape: TypeAlias = Sequence[Size]
Number: TypeAlias = bool | int | float | complex
Operand: TypeAlias = "Tensor | Number | Formula"

# NumPy and PyTorch have the same names for these.
_TYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
    float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz complex64 complex128"""
TYPE_NAMES = {getattr(torch, name): name for name in _TYPES.split()}

CPU = torch.device("cpu")

# Begins the message of a run-time check that is not about an index.
FAILURE = "check failed: "


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch computes: narrow floats are widened, and rounded once."""
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


@cache
def _rounds_once(dtype: torch.dtype, device: torch.device) -> bool:
    """Whether this release of PyTorch takes float64 straight to `dtype`. Older ones go by way of
    float32, which makes a tie of a number that lies just past one."""
    past_a_tie = 1 + torch.finfo(dtype).eps / 2 + 2**-30
    with _disable_current_modes():
        x = torch.tensor(past_a_tie, dtype=torch.float64, device=device)
        return bool(x.to(dtype).item() > 1)


def rounded(x: Tensor, dtype: torch.dtype, device: torch.device = CPU) -> Tensor:
    """`x.to(dtype)`, rounded as often as PyTorch rounds it on `device`."""
    direct = x.dtype == torch.float64 and wide(dtype) != dtype and _rounds_once(dtype, device)
    return x.to(dtype) if direct else x.to(wide(dtype)).to(dtype)


def lowest(dtype: torch.dtype) -> Number:
    if dtype.is_floating_point:
        return -math.inf
    return 0 if dtype == torch.bool else int(torch.iinfo(dtype).min)


def highest(dtype: torch.dtype) -> Number:
    if dtype.is_floating_point:
        return math.inf
    return 1 if dtype == torch.bool else int(torch.iinfo(dtype).max)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class Builder:
    """Makes tensors."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.graph, self.device = Graph(name), device
        self.label: Text | None = None  # of the op that is being lowered
        self._numbers: dict[tuple[str, torch.dtype], Node] = {}
        self._normal_forms: dict[Size, Size] = {}

    def ops(self, name: str, /, *operands: Tensor, **attributes: Any) -> list[Tensor]:
        if "dtype" in attributes:
            attributes["dtype"] = TYPE_NAMES[attributes["dtype"]]
        nodes = self.graph.op(name, [x.node for x in operands], label=self.label, **attributes)
        return [Tensor(self, node) for node in nodes]

    def op(self, name: str, /, *operands: Tensor, **attributes: Any) -> Tensor:
        return self.ops(name, *operands, **attributes)[0]

    def tensor(self, value: Operand, dtype: torch.dtype) -> Tensor:
        if isinstance(value, Tensor):
            return value.to(dtype)
        if isinstance(value, Formula):
            return self.op("size", value=value).to(dtype)
        key = repr(value), dtype
        if key not in self._numbers:
            self._numbers[key] = rounded(self.exactly(value), dtype).node
        number = Tensor(self, self._numbers[key])
        number.splat = value
        return number

    def full(self, shape: Shape, value: Operand, dtype: torch.dtype) -> Tensor:
        return self.tensor(value, dtype).expand(shape)

    def iota(self, shape: Shape, axis: int = 0) -> Tensor:
        return self.op("iota", shape=shape, axis=axis)

    def positions(self, size: Size, axis: int, rank: int) -> Tensor:
        """0, 1, ... along `axis`, in a shape that broadcasts along the others."""
        return self.iota([size if k == axis % rank else 1 for k in range(rank)], axis)

    def normalised(self, shape: Shape) -> list[Size]:
        """Spelled as the builder spells it, so that equal sizes compare equal."""
        for size in shape:
            if isinstance(size, Formula) and size not in self._normal_forms:
                self._normal_forms[size] = self.iota([size]).shape[0]
        return [self._normal_forms.get(size, size) for size in shape]

    def require(self, margin: Size, message: str) -> None:
        """Fails the call if `margin` is below 0."""
        self.ops("require", size=margin, at_least=0, message=Text(message))

    def exactly(self, value: Number) -> Tensor:
        if isinstance(value, complex):
            name, data = "complex128", struct.pack("dd", value.real, value.imag)
        elif isinstance(value, float):
            name, data = "float64", struct.pack("d", value)
        else:
            name, data = "int64" if value < 2**63 else "uint64", struct.pack("Q", value % 2**64)
        return Tensor(self, self.graph.scalar(name, data))


class Tensor:
    """Its elements are in row-major order, whatever PyTorch's strides are.

    It remembers the view that made it. PyTorch flattens a tensor before a product, and keeps
    channels first around a convolution; by looking through such views, a lowering keeps the work
    in the shape and the order in which the kernels are quickest.
    """

    def __init__(self, builder: Builder, node: Node) -> None:
        self.builder, self.node = builder, node
        name, sizes = builder.graph.type_of(node)
        self.dtype: torch.dtype = getattr(torch, name)
        self.shape: list[Size] = [s if isinstance(s, int) else Formula(s) for s in sizes]
        self.rank = len(sizes)
        self.splat: Number | None = None  # what every element was made from
        self.reshaped_from: Tensor | None = None
        self._permuted_from: tuple[Tensor, list[int]] | None = None

    def op(self, name: str, /, *others: Tensor, **attributes: Any) -> Tensor:
        return self.builder.op(name, self, *others, **attributes)

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def shape_with(self, axis: int, *sizes: Size) -> list[Size]:
        """Its shape, with `sizes` in the place of `axis`."""
        return [*self.shape[:axis], *sizes, *self.shape[axis + 1 :]]

    # Views

    def _view(self, name: str, **attributes: Any) -> Tensor:
        view = self.op(name, **attributes)
        view.splat = self.splat
        return view

    def reshape(self, shape: Shape) -> Tensor:
        if self.shape == list(shape):
            return self
        view = self._view("reshape", shape=shape)
        earlier: Tensor | None = self
        while earlier and earlier.shape != view.shape:
            earlier = earlier.reshaped_from
        view.reshaped_from = self
        return earlier or view

    def with_rank(self, rank: int) -> Tensor:
        """Adds leading axes, if it has fewer."""
        return self.reshape([1] * (rank - self.rank) + self.shape)

    def unsqueeze(self, axis: int) -> Tensor:
        axis %= self.rank + 1
        return self.reshape([*self.shape[:axis], 1, *self.shape[axis:]])

    def expand(self, shape: Shape) -> Tensor:
        if self.shape == list(shape):
            return self
        return self._view("broadcast", shape=shape, axes=range(len(shape) - self.rank, len(shape)))

    def unpermuted(self) -> tuple[Tensor, list[int]]:
        """The `base` and the `axes` for which this is `base.permute(axes)`."""
        return self._permuted_from or (self, list(range(self.rank)))

    def permute(self, axes: Iterable[int]) -> Tensor:
        base, earlier = self.unpermuted()
        both = [earlier[axis] for axis in axes]
        if both == sorted(both):
            return base
        view = base._view("transpose", axes=both)
        view._permuted_from = base, both
        return view

    def move(self, axis: int, to: int) -> Tensor:
        axes = [k for k in range(self.rank) if k != self.axis(axis)]
        axes.insert(self.axis(to), self.axis(axis))
        return self.permute(axes)

    def channels_last(self) -> Tensor:
        """The same tensor, marked as one whose axis 1 is best kept innermost."""
        moved = self.op("transpose", axes=[0, *range(2, self.rank), 1])
        return moved.move(-1, 1)

    def window(self, starts: Shape, shape: Shape, strides: Shape | None = None) -> Tensor:
        base, axes = self.unpermuted()
        order = inverse(axes)
        return base._view(
            "slice",
            starts=[starts[k] for k in order],
            shape=[shape[k] for k in order],
            strides=strides and [strides[k] for k in order],
        ).permute(axes)

    def corner(self, shape: Shape) -> Tensor:
        return self if self.shape == list(shape) else self.window([0] * self.rank, shape)

    def narrow(self, axis: int, start: Size, length: Size, step: Size = 1) -> Tensor:
        starts = [start if k == axis else 0 for k in range(self.rank)]
        strides = [step if k == axis else 1 for k in range(self.rank)]
        return self.window(starts, self.shape_with(axis, length), strides)

    def pad(self, fill: Operand, low: Shape, shape: Shape, interior: Shape | None = None) -> Tensor:
        base, axes = self.unpermuted()
        order = inverse(axes)
        return base.op(
            "pad",
            self.builder.tensor(fill, self.dtype),
            low=[low[k] for k in order],
            shape=[shape[k] for k in order],
            interior=interior and [interior[k] for k in order],
        ).permute(axes)

    # Sums

    def reduce(self, name: str, axes: Iterable[int]) -> Tensor:
        """Each of `axes` stays, with a size of 1."""
        base, order = self.unpermuted()
        chosen = sorted(order[axis] for axis in axes)
        return base.op(name, axes=chosen, keepdims=True).permute(order) if chosen else self

    # Elementwise ops. A number takes the type of the tensor.

    def map(self, name: str, /, *others: Operand) -> Tensor:
        return elementwise(name, self, *(self.builder.tensor(y, self.dtype) for y in others))

    def like(self, value: Operand) -> Tensor:
        return self.builder.tensor(value, self.dtype)

    def to(self, dtype: torch.dtype) -> Tensor:
        return self if dtype == self.dtype else elementwise("convert", self, dtype=dtype)

    def widened(self) -> Tensor:
        return self.to(wide(self.dtype))

    def bits(self) -> Tensor:
        """Of a float, once widened, as a signed integer."""
        integer = torch.int64 if self.dtype == torch.float64 else torch.int32
        return self.widened().op("bitcast_convert", dtype=integer)

    def where(self, then: Operand, otherwise: Operand) -> Tensor:
        """The result has the type of `otherwise`, unless that is a number."""
        typed = otherwise if isinstance(otherwise, Tensor) else then
        assert isinstance(typed, Tensor)
        return elementwise("select", self, typed.like(then), typed.like(otherwise))

    def check(self, message: str, *witness: Tensor, shown: Shape = ()) -> None:
        """Fails the call unless every element is true."""
        self.builder.ops("assert", self, *witness, message=Text(message), shown=shown)

    def eq(self, other: Operand) -> Tensor:
        return self.map("equal", other)

    def ne(self, other: Operand) -> Tensor:
        return self.map("not_equal", other)

    def isnan(self) -> Tensor:
        return self.ne(self)

    def exp(self) -> Tensor:
        return self.map("exponential")

    def log(self) -> Tensor:
        return self.map("log")

    def at_least(self, other: Operand) -> Tensor:
        return self.map("maximum", other)

    def at_most(self, other: Operand) -> Tensor:
        return self.map("minimum", other)

    def __abs__(self) -> Tensor:
        return self.map("abs")

    def __neg__(self) -> Tensor:
        return self.map("negate")

    def __invert__(self) -> Tensor:
        return self.map("not")

    def __add__(self, other: Operand) -> Tensor:
        return self.map("add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.map("subtract", other)

    def __rsub__(self, other: Number) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Tensor:
        return self.map("multiply", other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.map("divide", other)

    def __rtruediv__(self, other: Number) -> Tensor:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Tensor:
        return self.map("and", other)

    def __or__(self, other: Operand) -> Tensor:
        return self.map("or", other)

    def __lt__(self, other: Operand) -> Tensor:
        return self.map("less", other)

    def __le__(self, other: Operand) -> Tensor:
        return self.map("less_equal", other)

    def __gt__(self, other: Operand) -> Tensor:
        return self.map("greater", other)

    def __ge__(self, other: Operand) -> Tensor:
        return self.map("greater_equal", other)


def broadcast_shape(xs: Sequence[Tensor]) -> list[Size]:
    shape: list[Size] = [1] * max(x.rank for x in xs)
    for x in xs:
        for k, size in enumerate(x.shape, len(shape) - x.rank):
            if shape[k] == 1:
                shape[k] = size
    return shape


def shared_order(xs: Sequence[Tensor]) -> list[int] | None:
    """The permutation that made each of `xs`, if there is one and it moves anything."""
    orders = [x.unpermuted()[1] for x in xs]
    if orders and orders[0] != sorted(orders[0]) and all(o == orders[0] for o in orders):
        return orders[0]
    return None


def elementwise(name: str, *xs: Tensor, **attributes: Any) -> Tensor:
    """If the operands of full size are permuted alike, it works on what they are views of."""
    shape = broadcast_shape(xs)
    axes = shared_order([x for x in xs if x.shape == shape and x.splat is None])
    if axes is None:
        return xs[0].op(name, *xs[1:], **attributes)
    bases = [x.with_rank(len(axes)).permute(inverse(axes)) if x.rank else x for x in xs]
    return bases[0].op(name, *bases[1:], **attributes).permute(axes)
