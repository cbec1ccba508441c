"""Ops that make a tensor from numbers."""

from __future__ import annotations

from typing import Any

import torch

from .._tensor import Operand, Tensor
from .casts import cast
from .table import Call, lowers


@lowers(
    """empty.memory_format empty_strided empty_permuted empty_like new_empty new_empty_strided
       zeros zeros_like new_zeros zero _efficientzerotensor""",
    complex=True,
)
def _zeros(call: Call, *_: Any) -> Tensor:
    return call.full(0)


@lowers("ones ones_like new_ones", complex=True)
def _ones(call: Call, *_: Any) -> Tensor:
    return call.full(1)


@lowers("full full_like fill.Scalar fill.Tensor", complex=True)
def _full(call: Call, like: Any, value: Operand, *_: Any) -> Tensor:
    return call.full(cast(value, call.dtype) if isinstance(value, Tensor) else value)


@lowers("scalar_tensor", complex=True)
def _scalar(call: Call, value: Operand, *_: Any) -> Tensor:
    return call.full(value)


@lowers("arange.start_step")
def _range(call: Call, start: Operand, end: Operand, step: Operand, *_: Any) -> Tensor:
    exact = torch.float64 if call.dtype.is_floating_point else torch.int64
    return call.builder.iota(call.shape).to(exact) * step + start


lowers("arange")(lambda call, end, *_: _range(call, 0, end, 1))
lowers("arange.start")(lambda call, start, end, *_: _range(call, start, end, 1))
lowers("prims.iota")(lambda call, length, start, step, *_: _range(call, start, 0, step))
