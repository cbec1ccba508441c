"""The table of lowerings.

A lowering takes a `Call`, and then every argument of the op's schema by position, with defaults
filled in. What the schema calls a tensor comes as a `Tensor`, even if it is a number. A symbolic
number comes as a `Formula` or, where the schema says Scalar, as a `Tensor` of rank 0. What it
returns is converted to the type that PyTorch gives the result, and gains or loses axes of size 1
to match. It returns None for a result that it cannot give, and raises `UnsupportedError` for
arguments that it cannot take.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from .._sizes import Size
from .._tensor import Builder, Operand, Tensor, wide

aten, prims = torch.ops.aten, torch.ops.prims

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Call:
    builder: Builder
    names: list[str]  # of the arguments
    examples: list[Any]  # their fake values
    dtype: torch.dtype  # of the first result
    shapes: list[list[Size]]  # of every result, unless data decides one
    size: Callable[[Any], Size]  # translates one of PyTorch's

    @property
    def shape(self) -> list[Size]:
        return self.shapes[0]

    def operand(self, value: Operand) -> Tensor:
        """`value` in the type in which the result is computed."""
        return self.builder.tensor(value, wide(self.dtype))

    def full(self, value: Operand) -> Tensor:
        return self.builder.full(self.shape, value, self.dtype)


LOWERINGS: dict[Any, Callable[..., Any]] = {}
TAKES_COMPLEX: set[Any] = set()


def overloads(names: str) -> list[Any]:
    """Reads "add.Tensor neg prims.neg". A name alone is the default overload."""
    found = []
    for name in names.split():
        space, name = (prims, name[6:]) if name.startswith("prims.") else (aten, name)
        packet, _, overload = name.partition(".")
        found.append(getattr(getattr(space, packet), overload or "default"))
    return found


def lowers(names: str, *, complex: bool = False) -> Callable[[F], F]:
    def register(lowering: F) -> F:
        LOWERINGS.update(dict.fromkeys(overloads(names), lowering))
        TAKES_COMPLEX.update(overloads(names) if complex else ())
        return lowering

    return register
