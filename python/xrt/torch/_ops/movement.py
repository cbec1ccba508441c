"""Views, and the ops that move elements to places that sizes alone decide."""

from __future__ import annotations

import sys
from itertools import accumulate
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ..._errors import UnsupportedError
from .._layout import storage_order
from .._sizes import Size, from_end, greatest, least, product
from .._tensor import Operand, Shape, Tensor, inverse, shared_order
from .casts import cast
from .indexing import checked, put, take
from .table import Call, lowers


@lowers("alias detach clone lift_fresh lift_fresh_copy _lazy_clone prims.view_of", complex=True)
def _same(call: Call, x: Tensor, *_: Any) -> Tensor:
    return x


@lowers(
    """view _unsafe_view _reshape_alias view_copy unsqueeze squeeze squeeze.dim squeeze.dims""",
    complex=True,
)
def _reshape(call: Call, x: Tensor, *_: Any) -> Tensor:
    return x.reshape(call.shape)


@lowers("expand", complex=True)
def _expand(call: Call, x: Tensor, *_: Any) -> Tensor:
    return x.expand(call.shape)


@lowers("permute permute_copy", complex=True)
def _permute(call: Call, x: Tensor, dims: list[int]) -> Tensor:
    return x.permute(dims)


@lowers("transpose.int t", complex=True)
def _transpose(call: Call, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    swapped = {x.axis(first): x.axis(second), x.axis(second): x.axis(first)}
    return x.permute(swapped.get(k, k) for k in range(x.rank))


@lowers("flip prims.rev", complex=True)
def _flip(call: Call, x: Tensor, dims: list[int]) -> Tensor:
    return x.op("reverse", axes=dims) if x.rank else x


@lowers("repeat", complex=True)
def _repeat(call: Call, x: Tensor, repeats: Shape) -> Tensor:
    return x.with_rank(len(repeats)).op("broadcast_to", shape=call.shape)


# Slices


def _bound(index: Size | None, size: Size) -> Size:
    """Where a slice begins or ends, by Python's rules."""
    return least(greatest(from_end(index, size), 0), size) if index else 0


@lowers("slice.Tensor", complex=True)
def _slice(call: Call, x: Tensor, dim: int, start: Size | None, end: Any, step: Size) -> Tensor:
    size = x.shape[dim]
    first = _bound(start, size)
    if call.shapes:
        length = call.shape[dim]
    else:
        last = size if end in (None, sys.maxsize) else _bound(end, size)
        length = (greatest(last - first, 0) + (step - 1)) // step
    return x.narrow(x.axis(dim), first, length, 1 if length == 1 else step)


@lowers("select.int", complex=True)
def _select(call: Call, x: Tensor, dim: int, index: Size) -> Tensor:
    axis = x.axis(dim)
    if free_unbacked_symbols([call.examples[0].shape[dim], call.examples[2]]):  # no guard checks it
        return take(
            x, {axis: checked(call.builder.tensor(index, torch.int64), x, axis, wraps=True)}
        )
    return x.narrow(axis, from_end(index, x.shape[axis]), 1)


@lowers("split.Tensor split_with_sizes", complex=True)
def _split(call: Call, x: Tensor, sizes: Any, dim: int) -> list[Tensor]:
    lengths = [shape[dim] for shape in call.shapes]
    starts = accumulate(lengths, initial=0)
    return [x.narrow(x.axis(dim), at, n) for at, n in zip(starts, lengths, strict=False)]


@lowers("unbind.int", complex=True)
def _unbind(call: Call, x: Tensor, dim: int) -> list[Tensor]:
    return [x.narrow(x.axis(dim), i, 1) for i in range(len(call.shapes))]


@lowers("unfold", complex=True)
def _unfold(call: Call, x: Tensor, dim: int, size: int, step: int) -> Tensor:
    return x.with_rank(1).op("windows", axes=[x.axis(dim)], window=[size], strides=[step])


@lowers("diagonal", complex=True)
def _diagonal(call: Call, x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    rows, columns = x.shape[dim1], x.shape[dim2]
    pair = [x.axis(dim1), x.axis(dim2)]
    x = x.permute([k for k in range(x.rank) if k not in pair] + pair)
    flat = x.reshape([*x.shape[:-2], rows * columns])
    start = offset if offset >= 0 else -offset * columns
    return flat.narrow(flat.rank - 1, start, call.shape[-1], columns + 1)


@lowers("slice_scatter", complex=True)
def _slice_scatter(
    call: Call, x: Tensor, part: Tensor, dim: int, start: Size | None, end: Any, step: Size
) -> Tensor:
    axis, part = x.axis(dim), cast(part, x.dtype)
    first = call.builder.tensor(_bound(start, x.shape[axis]), torch.int64)
    if step == 1:
        return x.op("dynamic_update_slice", part, first, axes=[axis])
    places = call.builder.iota([part.shape[axis]]) * step + first
    return put(x, {axis: places}, part.move(axis, 0))


@lowers("select_scatter", complex=True)
def _select_scatter(call: Call, x: Tensor, part: Tensor, dim: int, index: Size) -> Tensor:
    part = part.expand(x.shape_with(x.axis(dim))).unsqueeze(dim)
    return _slice_scatter(call, x, part, dim, index, None, 1)


@lowers("diagonal_scatter", complex=True)
def _diagonal_scatter(call: Call, x: Tensor, part: Tensor, offset: int, *dims: int) -> Tensor:
    steps, rows, columns = call.builder.iota(part.shape[-1:]), x.axis(dims[0]), x.axis(dims[1])
    places = {rows: steps + max(-offset, 0), columns: steps + max(offset, 0)}
    return put(x, places, part.move(-1, 0))


# Views of storage


def _places_in_storage(x: Tensor, shape: Shape, strides: Shape, offset: Size | None) -> Tensor:
    """A later call's `x` may be the start of a larger storage, whose rest XRT does not get."""
    places, last = x.builder.full(shape, offset or 0, torch.int64), offset or 0
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        places = places + x.builder.iota(shape, axis) * stride
        last = last + (size - 1) * stride
    room = greatest(product(x.shape) - last - 1, 0 - product(shape))
    x.builder.require(room, "as_strided reaches past the end of its operand")
    return places


def _storage_order(example: torch.Tensor) -> list[int]:
    order = storage_order(example)
    if order is None:
        raise UnsupportedError("its operand is only a part of its storage")
    return order


@lowers("as_strided as_strided_copy", complex=True)
def _as_strided(call: Call, x: Tensor, shape: Shape, strides: Shape, offset: Size | None) -> Tensor:
    order = _storage_order(call.examples[0])
    if not offset and x.shape == call.shape:
        steps = zip(shape, strides, map(call.size, call.examples[0].stride()), strict=True)
        if all(size == 1 or new == old for size, new, old in steps):
            return x
    storage = x.permute(order).reshape([product(x.shape)])
    return take(storage, {0: _places_in_storage(x, shape, strides, offset)})


@lowers("as_strided_scatter", complex=True)
def _as_strided_scatter(
    call: Call, x: Tensor, part: Tensor, shape: Shape, strides: Shape, offset: Size | None
) -> Tensor:
    order = _storage_order(call.examples[0])
    stored = x.permute(order)
    places = _places_in_storage(x, shape, strides, offset)
    storage = put(stored.reshape([product(x.shape)]), {0: places}, part.to(x.dtype))
    return storage.reshape(stored.shape).permute(inverse(order))


# Joining and padding


@lowers("cat", complex=True)
def _concatenate(call: Call, xs: list[Tensor], dim: int) -> Tensor:
    xs = [x.to(call.dtype) for x in xs if 0 not in x.shape]
    axes = shared_order(xs) or list(range(len(call.shape)))
    bases = [x.permute(inverse(axes)) for x in xs]
    return call.builder.op("concatenate", *bases, axis=axes[dim]).permute(axes)


@lowers("constant_pad_nd", complex=True)
def _pad(call: Call, x: Tensor, amounts: Shape, fill: Operand) -> Tensor:
    low = list(amounts[::2])[::-1]
    return x.pad(fill, [0] * (x.rank - len(low)) + low, call.shape)


@lowers("tril", complex=True)
def _lower_triangle(call: Call, x: Tensor, diagonal: Size) -> Tensor:
    rows, columns = (call.builder.iota(x.shape[-2:], axis) for axis in (0, 1))
    return (columns - rows <= diagonal).where(x, 0)


@lowers("triu", complex=True)
def _upper_triangle(call: Call, x: Tensor, diagonal: Size) -> Tensor:
    rows, columns = (call.builder.iota(x.shape[-2:], axis) for axis in (0, 1))
    return (columns - rows >= diagonal).where(x, 0)


# PyTorch puts these off by a flag on a view. Within a program, a tensor is its values.
lowers("_neg_view", complex=True)(lambda call, x: -x)
lowers("_conj", complex=True)(lambda call, x: x.map("conj"))
