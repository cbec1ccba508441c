"""Ops whose places come from tensors of indices. The indices keep their type."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from .._sizes import Size, greatest, product
from .._tensor import FAILURE, Operand, Tensor, broadcast_shape, highest, lowest
from .pointwise import floor_divide
from .table import Call, lowers


def _window(x: Tensor, indices: Mapping[int, Tensor]) -> list[Size]:
    return [1 if k in indices else size for k, size in enumerate(x.shape)]


def _taken_shape(x: Tensor, indices: Mapping[int, Tensor]) -> list[Size]:
    others = [size for k, size in enumerate(x.shape) if k not in indices]
    return broadcast_shape(list(indices.values())) + others


def _inhabited(x: Tensor, axes: Container[int]) -> Tensor:
    """The builder needs a place to read along each of `axes`, even if no index will come to it."""
    shape = [greatest(size, 1) if k in axes else size for k, size in enumerate(x.shape)]
    return x if x.builder.normalised(shape) == x.shape else x.pad(0, [0] * x.rank, shape)


def take(x: Tensor, indices: Mapping[int, Tensor]) -> Tensor:
    """Indexes some axes, unchecked. The result has the indices' shape, and then the other axes."""
    x = _inhabited(x, indices)
    taken = x.op("dynamic_slice", *indices.values(), axes=[*indices], window=_window(x, indices))
    return taken.reshape(_taken_shape(x, indices))


def put(
    x: Tensor, indices: Mapping[int, Tensor], values: Operand, combine: str | None = None
) -> Tensor:
    """The converse of `take`. What is out of range is dropped."""
    if 0 in _taken_shape(x, indices):
        return x
    shape = broadcast_shape(list(indices.values()))
    updates = x.like(values).expand(_taken_shape(x, indices)).reshape(shape + _window(x, indices))
    starts = [index.expand(shape) for index in indices.values()]
    target = _inhabited(x, indices)
    return target.op("scatter", updates, *starts, axes=[*indices], combine=combine).corner(x.shape)


def checked(index: Tensor, x: Tensor, axis: int, *, wraps: bool = False) -> Tensor:
    """`index`, once it is known to lie along `axis`. If it `wraps`, -1 is the last place."""
    size, index = x.shape[axis], index.to(torch.int64)
    place = (index < 0).where(index + size, index) if wraps else index
    message = f"index {{0}} is out of bounds for dimension {axis} with size {{1}}"
    ((place >= 0) & (place < size)).check(message, index, shown=[size])
    return place


# Along one axis


def _read_along(name: str, x: Tensor, axis: int, index: Tensor) -> Tensor:
    """The builder's ops check the indices, but against a size that may have gained a place."""
    table = _inhabited(x, [axis])
    return table.op(name, index if table is x else checked(index, x, axis), axis=axis)


@lowers("embedding")
def _embedding(call: Call, table: Tensor, index: Tensor, *_: Any) -> Tensor:
    return _read_along("index_select", table, 0, index)


@lowers("index_select", complex=True)
def _index_select(call: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return _read_along("index_select", x.with_rank(1), x.axis(dim), index)


@lowers("gather", complex=True)
def _gather(call: Call, x: Tensor, dim: int, index: Tensor, sparse_grad: bool) -> Tensor:
    x, index, axis = x.with_rank(1), index.with_rank(1), x.axis(dim)
    return _read_along("gather", x.corner(index.shape_with(axis, x.shape[axis])), axis, index)


def _slabs(x: Tensor, dim: int, index: Tensor, source: Tensor, combine: str | None) -> Tensor:
    x, axis = x.with_rank(1), x.axis(dim)
    places = {axis: checked(index.with_rank(1), x, axis)}
    return put(x, places, source.with_rank(1).move(axis, 0), combine)


@lowers("index_add")
def _index_add(call: Call, x: Tensor, dim: int, index: Tensor, y: Tensor, alpha: Operand) -> Tensor:
    return _slabs(x, dim, index, y * alpha, "add")


@lowers("index_copy")
def _index_copy(call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _slabs(x, dim, index, source, None)


@lowers("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(call: Call, x: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    x, axis = x.with_rank(1), x.axis(dim)
    return put(x, {axis: checked(index, x, axis, wraps=True)}, value)


def scatter(x: Tensor, dim: int, index: Tensor, source: Operand, combine: str | None) -> Tensor:
    if 0 in index.shape:
        return x
    x, index, axis = x.with_rank(1), index.with_rank(1), x.axis(dim)
    if isinstance(source, Tensor) and source.rank:
        source = source.corner(index.shape)
    places = {k: x.builder.iota(index.shape, k) for k in range(x.rank)}
    return put(x, places | {axis: checked(index, x, axis)}, source, combine)


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Operand, combine: str | None = None
) -> Tensor:
    return scatter(x, dim, index, source, combine)


@lowers("scatter_add")
def _scatter_add(call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter(x.widened(), dim, index, source, "add")


@lowers("scatter_reduce.two")
def _scatter_reduce(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, how: str, include_self: bool
) -> Tensor:
    x = x.widened()
    combine, identity = {
        "prod": ("multiply", 1),
        "amax": ("maximum", lowest(x.dtype)),
        "amin": ("minimum", highest(x.dtype)),
    }.get(how, ("add", 0))
    start = x if include_self else scatter(x, dim, index, identity, None)
    total = scatter(start, dim, index, source, combine)
    if how != "mean":
        return total
    counts = call.builder.full(x.shape, int(include_self), x.dtype)
    counts = scatter(counts, dim, index, 1, "add").at_least(1)
    return total / counts if x.dtype.is_floating_point else floor_divide(total, counts)


# NumPy's indexing


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _without_mask(index: Tensor | None) -> Sequence[Tensor | None]:
    """A mask stands for the places where it is true, along as many axes as it has."""
    return index.builder.ops("where", index) if index and _is_mask(index) else [index]


def _places(x: Tensor, indices: Sequence[Tensor | None], check: bool) -> dict[int, Tensor]:
    each = [i for index in indices for i in _without_mask(index)]
    given = {axis: index for axis, index in enumerate(each) if index is not None}
    if check:
        return {axis: checked(index, x, axis, wraps=True) for axis, index in given.items()}
    return {axis: (i < 0).where(i + x.shape[axis], i) for axis, i in given.items()}


def _numpy_order(x: Tensor, places: Mapping[int, Tensor]) -> list[int]:
    """Permutes what `take` gives. If the indexed axes are adjacent, the indices' go there."""
    count = max(index.rank for index in places.values())
    first = min(places) if max(places) - min(places) < len(places) else 0
    rank = count + x.rank - len(places)
    return [*range(count, count + first), *range(count), *range(count + first, rank)]


def _index(call: Call, x: Tensor, indices: Sequence[Tensor | None], check: bool) -> Tensor:
    *skipped, mask = indices
    if mask is not None and _is_mask(mask) and not any(skipped):
        axis, count = len(skipped), mask.rank
        first = [*range(axis, axis + count), *range(axis), *range(axis + count, x.rank)]
        return x.permute(first).op("compress", mask.to(torch.bool)).move(0, axis)
    places = _places(x, indices, check)
    return take(x, places).permute(_numpy_order(x, places))


def _index_put(
    call: Call,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool,
    check: bool,
) -> Tensor:
    *skipped, mask = indices
    if mask is not None and _is_mask(mask) and not any(skipped) and set(values.shape) <= {1}:
        mask = mask.to(torch.bool).reshape(mask.shape + [1] * (x.rank - len(skipped) - mask.rank))
        return mask.where(x + values.reshape([]) if accumulate else values.reshape([]), x)
    places = _places(x, indices, check)
    order = _numpy_order(x, places)
    values = values.reshape(values.shape[max(values.rank - len(order), 0) :]).with_rank(len(order))
    values = values.permute(order.index(k) for k in range(len(order)))
    return put(x, places, values, "add" if accumulate else None)


lowers("index.Tensor", complex=True)(partial(_index, check=True))
lowers("_unsafe_index.Tensor")(partial(_index, check=False))
lowers("index_put")(partial(_index_put, check=True))
lowers("_unsafe_index_put")(partial(_index_put, check=False))


@lowers("take")
def _take(call: Call, x: Tensor, index: Tensor) -> Tensor:
    return _index(call, x.reshape([product(x.shape)]), [index], check=True)


@lowers("nonzero")
def _nonzero(call: Call, x: Tensor) -> Tensor:
    return x.op("nonzero")


@lowers("masked_select")
def _masked_select(call: Call, x: Tensor, mask: Tensor) -> Tensor:
    shape = broadcast_shape([x, mask])
    return x.expand(shape).op("compress", mask.expand(shape))


@lowers("_local_scalar_dense")
def _item(call: Call, x: Tensor) -> Tensor:
    return x


@lowers("masked_scatter")
def _masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask, count = mask.expand(call.shape), product(source.shape)
    ranks = mask.reshape([product(call.shape)]).to(torch.int64).op("scan", combine="add")
    (ranks <= count).check(FAILURE + "masked_scatter: the mask selects more than the source has")
    return mask.where(take(source.reshape([count]), {0: ranks - 1}).reshape(call.shape), x)


# Bags of embeddings


def _check_offsets(offsets: Tensor, count: Size) -> None:
    following = offsets.pad(count, [-1], offsets.shape)
    is_later = offsets.builder.iota(offsets.shape) > 0
    in_order = (offsets <= following) & (is_later | offsets.eq(0))
    in_order.check(FAILURE + "embedding_bag: expected offsets that rise from 0, within the indices")


@lowers("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    call: Call, table: Tensor, index: Tensor, offsets: Tensor, *options: Any
) -> list[Tensor | None]:
    _, mode, _, weights, _, padding = options
    is_mean, is_max, bags = mode == 1, mode == 2, call.shape[0]
    _check_offsets(offsets, index.shape[0])
    starts = put(call.builder.full(index.shape, 0, torch.int64), {0: offsets}, 1, "add")
    bag = index.eq(padding).where(bags, starts.op("scan", combine="add") - 1)
    rows = _embedding(call, table, index).widened()
    rows = rows if weights is None else rows * weights.unsqueeze(1)
    start = rows.like(lowest(rows.dtype) if is_max else 0).expand(call.shape)
    total = put(start, {0: bag}, rows, "maximum" if is_max else "add")
    counts = put(rows.like(0).expand([bags, 1]), {0: bag}, 1, "add")
    return [counts.eq(0).where(0, total / counts if is_mean else total), None, None, None]
