"""Conversions between element types, with PyTorch's rounding."""

from __future__ import annotations

import platform
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .._tensor import Number, Tensor, lowest, rounded
from .table import LOWERINGS, Call, lowers


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    if x.dtype == dtype:
        return x
    if x.dtype.is_complex and not (dtype.is_complex or dtype == torch.bool):
        x = x.map("real")
    if x.dtype.is_floating_point and dtype != torch.bool and _is_integer(dtype):
        return _truncate(x.widened(), dtype)
    return rounded(x, dtype, x.builder.device)


def _is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _truncate(x: Tensor, dtype: torch.dtype) -> Tensor:
    """C++ leaves a float that is out of range undefined, but programs lean on what happens: a
    narrow integer wraps, and x86 gives the least value where XRT would give the nearest."""
    if dtype == torch.uint64:
        return (x < 0).where(x.to(torch.int64).to(dtype), x.to(dtype))
    through = torch.int32 if dtype.is_signed and dtype.itemsize <= 4 else torch.int64
    whole = x.to(through)
    if x.builder.device.type == "cpu" and platform.machine() == "x86_64":
        whole = (x < -float(lowest(through).real)).where(whole, lowest(through))
    return whole.to(dtype)


def as_stored(value: Number, *dtypes: torch.dtype) -> Number:
    """What PyTorch makes of a number when it converts it to each type in turn."""
    exact = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
    start = torch.uint64 if isinstance(value, int) and value >= 2**63 else exact[type(value)]
    with _disable_current_modes():
        number = torch.tensor(value, dtype=start, device="cpu")
        for dtype in dtypes:
            number = number.to(dtype)
        stored: Number = number.item()
    return stored


def _opaque(x: Tensor) -> Tensor:
    """Hides a constant from the compiler, which would otherwise fold what is done to it."""
    return x if x.splat is None else x.op("optimization_barrier")


@lowers("_to_copy", complex=True)
def _to_copy(call: Call, x: Tensor, *options: Any) -> Tensor:
    *_, non_blocking, memory_format = options
    if x.splat is None or x.dtype == call.dtype:
        return cast(x, call.dtype)
    if non_blocking or memory_format is not None:
        return cast(_opaque(x), call.dtype)
    return call.full(as_stored(x.splat, x.dtype, call.dtype))


# `to.dtype` loses its argument `copy` when it becomes `_to_copy`, so `export` first marks the
# operand of one that must not fold.
@torch.library.custom_op("xrt::unfolded", mutates_args=(), schema="(Tensor x) -> Tensor")  # type: ignore[untyped-decorator]
def unfolded(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


unfolded.register_fake(torch.empty_like)
LOWERINGS[torch.ops.xrt.unfolded.default] = lambda call, x: _opaque(x)


@lowers("prims.convert_element_type", complex=True)
def _convert(call: Call, x: Tensor, dtype: torch.dtype) -> Tensor:
    return _to_copy(call, x, False, None)


@lowers("copy", complex=True)
def _copy(call: Call, x: Tensor, source: Tensor, non_blocking: bool) -> Tensor:
    return cast(source, call.dtype).expand(call.shape)


@lowers("view.dtype")
def _reinterpret(call: Call, x: Tensor, dtype: torch.dtype) -> Tensor:
    x = x.to(torch.uint8) if x.dtype == torch.bool else x
    if dtype.itemsize > x.dtype.itemsize:
        x = x.reshape([*call.shape, dtype.itemsize // x.dtype.itemsize])
    bits = x.op("bitcast_convert", dtype=torch.uint8 if dtype == torch.bool else dtype)
    return bits.reshape(call.shape)
