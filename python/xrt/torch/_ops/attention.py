"""The ops that `scaled_dot_product_attention` becomes, one for each of PyTorch's kernels.

The compiler joins the two products and the softmax into one kernel, which never stores all scores.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._errors import UnsupportedError
from .._sizes import Size
from .._tensor import Operand, Tensor
from .norms import safe_exponentials
from .products import matmul
from .table import Call, lowers


@dataclass(frozen=True)
class _Attention:
    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    dropout: float
    diagonal: Size | None  # if it is causal, the last key that the first query sees
    scale: Operand | None

    def forward(self, call: Call) -> list[Tensor | None]:
        """The output and the rows' logsumexp. The kernels' other results only serve their own
        backward passes, for dropout and ragged batches, and are zeros here."""
        weights, total, peak = self._exponentials()
        values = self._for_each_head(self.value)
        output = matmul(weights.to(values.dtype), values) * (1 / total)
        logarithms = (peak + total.log()).reshape(total.shape[:-1])
        padded = logarithms.pad(0, [0] * logarithms.rank, call.shapes[1][: logarithms.rank])
        return [output, padded, *(output.like(0).expand(shape) for shape in call.shapes[2:])]

    def backward(self, gradient: Tensor) -> list[Tensor | None]:
        """The gradients of the query, the key, the value and the mask."""
        weights, total, _ = self._exponentials()
        chances, gradient = weights * (1 / total), gradient.widened()
        key, value = (self._for_each_head(x).widened() for x in (self.key, self.value))
        of_chances = matmul(gradient, value.move(-1, -2))
        of_scores = chances * (of_chances - (of_chances * chances).reduce("sum", [-1]))
        of_key = matmul(of_scores.move(-1, -2), self.query.widened())
        return [
            self._scaled(matmul(of_scores, key)),
            self._sum_over_groups(self._scaled(of_key)),
            self._sum_over_groups(matmul(chances.move(-1, -2), gradient)),
            of_scores,
        ]

    def _exponentials(self) -> tuple[Tensor, Tensor, Tensor]:
        if self.dropout:
            raise UnsupportedError("it has dropout")
        scores = self._scaled(matmul(self.query, self._for_each_head(self.key).move(-1, -2)))
        if self.mask is not None:
            scores = scores + self.mask
        if self.diagonal is not None:
            rows, columns = (scores.builder.iota(scores.shape[-2:], axis) for axis in (0, 1))
            last = rows if self.diagonal == 0 else rows + self.diagonal
            scores = (columns <= last).where(scores, -math.inf)
        return safe_exponentials(scores, -1)

    def _scaled(self, x: Tensor) -> Tensor:
        return x * (x.like(self.query.shape[-1]).map("rsqrt") if self.scale is None else self.scale)

    def _for_each_head(self, x: Tensor) -> Tensor:
        """Repeats the heads that a group of the query's heads shares."""
        heads, shared = self.query.shape[1], x.shape[1]
        if heads == shared:
            return x
        repeated = x.unsqueeze(2).expand(x.shape_with(1, shared, heads // shared))
        return repeated.reshape(x.shape_with(1, heads))

    def _sum_over_groups(self, x: Tensor) -> Tensor:
        heads, shared = x.shape[1], self.key.shape[1]
        if heads == shared:
            return x
        return x.reshape(x.shape_with(1, shared, heads // shared)).reduce("sum", [2])


def _read(kernel: str, call: Call, arguments: tuple[Any, ...]) -> _Attention:
    """The kernels take the same arguments, in different orders. A GPU's flash kernel alone lines
    the last query up with the last key."""
    named = dict(zip(call.names, arguments, strict=True))
    query, key = named["query"], named["key"]
    diagonal = key.shape[-2] - query.shape[-2] if kernel == "flash_attention" else 0
    return _Attention(
        query,
        key,
        named["value"],
        named.get("attn_mask") or named.get("attn_bias"),
        named["dropout_p"],
        diagonal if named["is_causal"] else None,
        named["scale"],
    )


def _forward(kernel: str, call: Call, *arguments: Any) -> list[Tensor | None]:
    return _read(kernel, call, arguments).forward(call)


def _backward(kernel: str, call: Call, *arguments: Any) -> list[Tensor | None]:
    return _read(kernel, call, arguments).backward(arguments[0])[: len(call.shapes)]


for _kernel in (
    "flash_attention_for_cpu",
    "flash_attention",
    "efficient_attention",
    "cudnn_attention",
):
    lowers(f"_scaled_dot_product_{_kernel}")(partial(_forward, _kernel))
    lowers(f"_scaled_dot_product_{_kernel}_backward")(partial(_backward, _kernel))
