"""Which ops PyTorch rewrites with others before XRT sees them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from ._ops import LOWERINGS

# Beside those that lead to Core ATen.
_MORE = """
    _adaptive_avg_pool2d _batch_norm_no_update _batch_norm_with_update_functional
    _native_batch_norm_legit _native_batch_norm_legit_functional _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d addmv batch_norm_backward bucketize diag
    dist grid_sampler_2d linalg_vector_norm narrow_copy native_batch_norm
    tril_indices triu_indices unbind_copy upsample_bicubic2d upsample_bilinear2d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_trilinear3d var_mean
"""


def _is_of_floats(*args: Any, dtype: Any = None, **kwargs: Any) -> bool:
    """Eager mode rounds the steps otherwise, and as integers the results would differ by 1."""
    return dtype is None or bool(dtype.is_floating_point)


def _has_rows_and_buckets(x: Any, boundaries: torch.Tensor, **kwargs: Any) -> bool:
    """PyTorch's rewrite cannot be traced for a scalar, and mistypes an empty search."""
    return isinstance(x, torch.Tensor) and x.ndim > 0 and bool(boundaries.numel() > 0)


# Where a rewrite does not hold, the op stays whole, and PyTorch runs it.
_CONDITIONS: dict[str, Callable[..., bool]] = {
    "linspace": _is_of_floats,
    "logspace": _is_of_floats,
    "bucketize": _has_rows_and_buckets,
}


def _guarded(op: Any, rewrite: Callable[..., Any]) -> Callable[..., Any]:
    holds = _CONDITIONS.get(op.overloadpacket.__name__)
    if holds is None:
        return rewrite
    return lambda *xs, **named: rewrite(*xs, **named) if holds(*xs, **named) else NotImplemented


@cache
def decompositions() -> dict[Any, Any]:
    """An op that XRT lowers stays whole, which is quicker to trace and to run. So does one that
    draws random numbers, since its parts would draw others."""
    more = get_decompositions([getattr(torch.ops.aten, name) for name in _MORE.split()])
    return {
        op: _guarded(op, rewrite)
        for op, rewrite in (_core_aten_decompositions_post_autograd() | more).items()
        if op not in LOWERINGS and torch.Tag.nondeterministic_seeded not in op.tags
    }
