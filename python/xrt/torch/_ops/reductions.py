"""Sums, extremes, running sums and orders."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch

from .._sizes import Size, product
from .._tensor import Tensor, highest
from .casts import cast
from .indexing import take
from .table import Call, lowers

Dims: TypeAlias = int | Sequence[int] | None


def axes_of(x: Tensor, dims: Dims) -> list[int]:
    """No dimensions mean all of them."""
    dims = [dims] if isinstance(dims, int) else dims
    return [x.axis(dim) for dim in dims] if dims and x.rank else list(range(x.rank))


def mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.reduce("sum", axes) / product(x.shape[axis] for axis in axes)


def _carefully(x: Tensor) -> Tensor:
    """On the CPU, PyTorch takes variances and running sums of float32 in float64."""
    doubles = x.dtype == torch.float32 and x.builder.device.type == "cpu"
    return x.to(torch.float64) if doubles else x.widened()


def _extreme(name: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Tracing rules out an empty axis, unless data or an export's caller decides its size."""
    for axis in axes:
        x.builder.require(x.shape[axis] - 1, f"expected an element to take the {name} of")
    return x.reduce(name, axes)


def _reduction(names: str, reduce: Callable[[Tensor, list[int]], Tensor]) -> None:
    """Of each pair of names, the first takes no dimensions."""

    def along(call: Call, x: Tensor, dims: Dims, *_: Any) -> Tensor:
        return reduce(cast(x, call.dtype).widened(), axes_of(x, dims))

    whole, by_dims = names.split()
    lowers(whole)(lambda call, x, *_: along(call, x, None))
    lowers(by_dims)(along)


_reduction("sum sum.dim_IntList", lambda x, axes: x.reduce("sum", axes))
_reduction("prod prod.dim_int", lambda x, axes: x.reduce("prod", axes))
_reduction("max amax", partial(_extreme, "max"))
_reduction("min amin", partial(_extreme, "min"))
_reduction("mean mean.dim", mean)
lowers("prims.sum")(lambda call, x, dims, *_: call.operand(x).reduce("sum", dims or []))


@lowers("any any.dim any.dims")
def _any(call: Call, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    return x.to(torch.bool).reduce("any", [] if dims == [] else axes_of(x, dims))


@lowers("var_mean.correction")
def _variance_and_mean(
    call: Call, x: Tensor, dims: Dims, correction: float | None, keepdim: bool
) -> tuple[Tensor, Tensor]:
    x, axes = _carefully(x), axes_of(x, dims)
    centre = mean(x, axes)
    count = x.like(product(x.shape[axis] for axis in axes))
    freedom = (count - (1 if correction is None else correction)).at_least(0)
    return ((x - centre) * (x - centre)).reduce("sum", axes) / freedom, centre


@lowers("std_mean.correction")
def _deviation_and_mean(*arguments: Any) -> tuple[Tensor, Tensor]:
    variance, centre = _variance_and_mean(*arguments)
    return variance.map("sqrt"), centre


lowers("var.correction")(lambda *arguments: _variance_and_mean(*arguments)[0])
lowers("std.correction")(lambda *arguments: _deviation_and_mean(*arguments)[0])


# Positions of extremes


def _position(name: str, x: Tensor, dim: int | None) -> Tensor:
    x = x.reshape([product(x.shape)]) if dim is None else x.with_rank(1)
    return (x.to(torch.uint8) if x.dtype == torch.bool else x).op(name, axis=dim or 0)


def _with_position(name: str) -> Callable[..., tuple[Tensor, Tensor]]:
    return lambda call, x, dim, _: (
        x.reduce(name, axes_of(x, dim)),
        _position("arg" + name, x, dim),
    )


lowers("argmax")(lambda call, x, dim, keepdim: _position("argmax", x, dim))
lowers("argmin")(lambda call, x, dim, keepdim: _position("argmin", x, dim))
lowers("max.dim")(_with_position("max"))
lowers("min.dim")(_with_position("min"))


# Running values


def _running(combine: str) -> Callable[..., Tensor]:
    def lower(call: Call, x: Tensor, dim: int, dtype: Any) -> Tensor:
        return _carefully(cast(x, call.dtype)).with_rank(1).op("scan", axis=dim, combine=combine)

    return lower


def _running_extreme(combine: str) -> Callable[..., tuple[Tensor, Tensor]]:
    def lower(call: Call, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        x = x.with_rank(1)
        best = x.op("scan", axis=dim, combine=combine)
        records = (x.eq(best) | x.isnan()).where(call.builder.iota(x.shape, dim), 0)
        return best, records.op("scan", axis=dim, combine="maximum")

    return lower


lowers("cumsum")(_running("add"))
lowers("cumprod")(_running("multiply"))
lowers("cummax")(_running_extreme("maximum"))
lowers("cummin")(_running_extreme("minimum"))


# Orders


@lowers("sort")
def _sort(call: Call, x: Tensor, dim: int, descending: bool) -> list[Tensor]:
    x = x.with_rank(1)
    places = call.builder.iota(x.shape, dim)
    return call.builder.ops("sort", x, places, axis=dim, descending=descending)


lowers("sort.stable")(lambda call, x, stable, dim, descending: _sort(call, x, dim, descending))


def _ranking_key(x: Tensor, largest: bool) -> Tensor:
    """For the builder a NaN has a sign, while for PyTorch every NaN is the largest number. To
    negate would not reverse that order, since a GPU's negation need not give a NaN a sign."""
    if not x.dtype.is_floating_point:
        return x if largest else ~x
    x = x.isnan().where(math.nan, x.widened())
    if largest:
        return x
    bits = x.bits()
    return (bits < 0).where(bits & highest(bits.dtype), ~bits)


@lowers("topk")
def _top_k(call: Call, x: Tensor, k: Size, dim: int, largest: bool, ordered: bool) -> list[Tensor]:
    x = x.with_rank(1).move(dim, -1)
    _, places = call.builder.ops("top_k", _ranking_key(x, largest), k=k)
    rows = {axis: call.builder.iota(places.shape, axis) for axis in range(x.rank - 1)}
    return [take(x, rows | {x.rank - 1: places}).move(-1, dim), places.move(-1, dim)]
