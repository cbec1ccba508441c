"""From what a caller gives as a program to what the library takes."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from . import _weights
from ._convert import TensorType, renumber
from ._errors import ArgumentError, UnsupportedError


class Exported(Protocol):
    """A jax.export.Exported, known by its methods so that JAX is never imported."""

    def mlir_module(self) -> Any: ...


Source: TypeAlias = str | bytes | bytearray | memoryview | os.PathLike[str] | Exported


@dataclass(frozen=True)
class Program:
    code: bytes
    name: str | None
    # By position in the module's main function.
    bound: dict[int, object]
    # By position in a call: the type of each argument that JAX pruned from the module.
    unused: tuple[TensorType | None, ...] | None = None
    # By position in the function that was exported: that in the module, unless it was pruned.
    positions: tuple[int | None, ...] | None = None

    def bound_in_order(self) -> tuple[object, ...]:
        return tuple(self.bound.get(i) for i in range(max(self.bound, default=-1) + 1))

    def place_of(self, position: int) -> int | None:
        return position if self.positions is None else self.positions[position]

    @contextmanager
    def renumbering_errors(self) -> Iterator[None]:
        try:
            yield
        except ArgumentError as error:
            places = enumerate(self.positions or ())
            renumber(error, {place: i for i, place in places if place is not None})
            raise


def read(source: Source, bind: _weights.Bind) -> Program:
    arrays, paths = _weights.split(bind)
    bound = _positions(arrays)
    if hasattr(source, "mlir_module"):
        if paths:
            bound |= _weights.load(_weights.code_of(source), None, paths, bound)
        return _from_exported(source, bound)
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        code, name = Path(source).read_bytes(), _printable(os.fsdecode(source))
    elif isinstance(source, str):
        code, name = source.encode(errors="replace"), None
    elif isinstance(source, bytes | bytearray | memoryview):
        code, name = bytes(source), None
    else:
        raise ArgumentError(
            "expected the program as text, bytes, a path or a jax.export.Exported, "
            f"got {type(source).__name__}"
        )
    # The library knows the real count. This bound keeps a wild position from filling memory.
    if bound and max(bound) > len(code):
        raise ArgumentError(f"bind: the program has no argument {max(bound)}")
    if paths:
        bound |= _weights.load(code, name, paths, bound)
    return Program(code, name, bound)


def read_unpruned(exported: Any, bind: _weights.Bind) -> Program:
    """Only the export itself knows of the arguments that JAX has pruned from the module."""
    code = bytes(exported.serialize())
    return Program(code, exported.fun_name, read(code, bind).bound)


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()


def _is_path(text: str) -> bool:
    """A program has braces. So may a file's name, but then the file has to exist."""
    return bool(text) and "\n" not in text and ("{" not in text or os.path.isfile(text))


def _positions(bind: Mapping[int, object]) -> dict[int, object]:
    for position, value in bind.items():
        if not isinstance(position, int | np.integer) or position < 0:
            raise ArgumentError(f"bind: expected positions from 0 up, got {position!r}")
        if value is None:
            raise ArgumentError(f"bind: argument {position}: expected an array, got None")
    return {operator.index(position): value for position, value in bind.items()}


def _from_exported(exported: Any, bound: dict[int, object]) -> Program:
    """Positions count the function's flattened arguments, whether or not the module kept them."""
    avals, kept = exported.in_avals, exported.module_kept_var_idx
    if bound and max(bound) >= len(avals):
        raise ArgumentError(f"bind: expected positions below {len(avals)}, got {max(bound)}")
    if exported.ordered_effects:
        raise UnsupportedError(f"{exported.fun_name}: XRT cannot run ordered effects")
    text = exported.mlir_module()
    leading = _platform_index(exported.platforms, text)
    values = [*leading, *(bound.get(i) for i in kept)]
    places = {position: len(leading) + i for i, position in enumerate(kept)}
    unused = tuple(
        None if i in places else _type_of(aval) for i, aval in enumerate(avals) if i not in bound
    )
    return Program(
        text.encode(),
        exported.fun_name,
        {i: value for i, value in enumerate(values) if value is not None},
        unused if any(unused) else None,
        tuple(places.get(i) for i in range(len(avals))),
    )


def _platform_index(platforms: tuple[str, ...], text: str) -> list[object]:
    """A module for several platforms takes the index of one before its other arguments."""
    if len(platforms) == 1:
        return []
    if "cpu" not in platforms:
        raise UnsupportedError(f"expected an export for cpu, got one for {', '.join(platforms)}")
    wide = re.search(r"@main\(%\w+: tensor<i64>", text)
    return [np.array(platforms.index("cpu"), np.int64 if wide else np.int32)]


def _type_of(aval: Any) -> TensorType:
    shape = tuple(size if isinstance(size, int) else str(size) for size in aval.shape)
    return TensorType(dtype=aval.dtype, shape=shape)
