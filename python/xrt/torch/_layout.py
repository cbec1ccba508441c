"""Strides. XRT's tensors are row-major, so one of PyTorch's is passed with its axes reordered."""

from __future__ import annotations

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._sizes import expression_of


def dense_order(example: torch.Tensor) -> list[int] | None:
    """The axes from the outermost to the innermost, or None if the tensor has gaps or repeats.

    It compares formulas, since to compare PyTorch's symbolic integers would add a guard.
    """
    sizes = [expression_of(size) for size in example.shape]
    strides = [expression_of(stride) for stride in example.stride()]
    if 0 in sizes:
        return list(range(len(sizes)))
    left = [k for k, size in enumerate(sizes) if size != 1]
    inward: list[int] = []
    step = sympy.Integer(1)
    while left:
        axis = next((k for k in reversed(left) if _equal(strides[k], step)), None)
        if axis is None:
            return None
        left.remove(axis)
        inward.append(axis)
        step *= sizes[axis]
    return [k if size == 1 else inward.pop() for k, size in enumerate(sizes)]


def _equal(stride: sympy.Basic, step: sympy.Basic) -> bool:
    if stride == step or stride.is_Integer:
        return bool(stride == step)
    # PyTorch takes a size of 0 for 1 when it makes strides, and then there are no elements.
    stride = stride.replace(
        lambda e: type(e).__name__ == "Max" and len(e.args) == 2 and 1 in e.args,
        lambda e: e.args[0] * e.args[1],
    )
    return bool(sympy.expand(stride - step) == 0)


def storage_order(example: torch.Tensor) -> list[int] | None:
    """Its `dense_order`, or None if the tensor may be only a part of its storage."""
    room = example.untyped_storage().nbytes()
    fills = statically_known_true(example.numel() * example.itemsize == room)
    return dense_order(example) if fills else None


def passing_order(example: torch.Tensor) -> list[int]:
    """In this order of axes, a dense tensor is read or written in place. Others are copied."""
    return dense_order(example) or list(range(example.ndim))


def result_strides(example: torch.Tensor) -> list[sympy.Basic]:
    """Tracing gives a scatter the strides of its operand, even if that repeats elements. Eager mode
    makes such a result row-major."""
    sizes = [expression_of(size) for size in example.shape]
    strides = [expression_of(stride) for stride in example.stride()]
    if any(stride == 0 and size != 1 for size, stride in zip(sizes, strides, strict=True)):
        return [sympy.Mul(*sizes[k + 1 :]) for k in range(len(sizes))]
    return strides
