"""What the extension leaves to Python: element types, and arguments off the fast path."""

from __future__ import annotations

import importlib
import numbers
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import ArgumentError, UnavailableError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._core import Executable

_DLPACK_GPUS = (2, 13)  # CUDA's device memory, and its managed memory
_GPU_STREAM = 1  # the legacy default stream, on which the package's clients work

_names: dict[int, str] = {}
_codes: dict[str, int] = {}


@dataclass(frozen=True, kw_only=True)
class TensorType:
    """The type of an argument or a result. A symbolic size is an expression, such as "2*b + 1"."""

    __module__ = "xrt"

    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Variant:
    """The code for a range of batch sizes, and how many calls it has served."""

    __module__ = "xrt"

    least_batch: int
    most_batch: int
    calls: int


@dataclass(frozen=True)
class Counters:
    """What an executable has done and what it holds. The general variant is the first."""

    __module__ = "xrt"

    variants: tuple[Variant, ...]
    megamorphic: bool
    compiles: int
    cache_hits: int
    constant_bytes: int
    mapped_bytes: int
    workspace_bytes: int
    client_bytes: int


def counters(variants: tuple[tuple[int, int, int], ...], megamorphic: int, *rest: int) -> Counters:
    return Counters(tuple(Variant(*each) for each in variants), bool(megamorphic), *rest)


def timeout_in(keywords: dict[str, Any]) -> int:
    """A call's timeout in nanoseconds, or 0."""
    if keywords.keys() - {"timeout"}:
        raise ArgumentError("expected arguments by position, got keywords")
    seconds = keywords.get("timeout")
    if seconds is None:
        return 0
    if not (isinstance(seconds, numbers.Real) and float(seconds) >= 0):
        raise ArgumentError(f"timeout: expected seconds from 0 up or None, got {seconds!r}")
    return max(int(min(float(seconds), 1e9) * 1e9), 1)


def renumber(error: BaseException, positions: Mapping[int, int]) -> None:
    """The library numbers a module's arguments, and the caller knows those of its function."""

    def position(number: re.Match[str]) -> str:
        return str(positions.get(int(number[0]), number[0]))

    if isinstance(error, ArgumentError):
        error.args = (re.sub(r"(?<=argument )\d+", position, str(error)),)


def count_unused(error: BaseException, unused: tuple[TensorType | None, ...]) -> None:
    renumber(error, dict(enumerate(i for i, pruned in enumerate(unused) if not pruned)))


def library_path() -> bytes:
    return os.fsencode(Path(__file__).with_name("libxrt.so"))


def learn_dtype(code: int, name: str) -> None:
    _names[code], _codes[name] = name, code


def dtype_name(code: int) -> str:
    return _names[code]


def dtype_code(name: str) -> int:
    return _codes[name]


@cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    name = _names[code]
    if hasattr(np, name):
        return np.dtype(name)
    try:
        ml_dtypes = importlib.import_module("ml_dtypes")
    except ImportError as error:
        raise UnavailableError(f"NumPy needs the package ml_dtypes to hold {name}") from error
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@cache  # dtype.name takes microseconds
def _code_of(dtype: np.dtype[Any]) -> int | None:
    return _codes.get(dtype.name)


def tensor_type(code: int, shape: tuple[int | str, ...]) -> TensorType:
    return TensorType(dtype=numpy_dtype(code), shape=shape)


def describe(executable: Executable) -> str:
    arguments = ", ".join(map(str, executable.arguments))
    results = ", ".join(map(str, executable.results))
    return f"<xrt.Executable ({arguments}) -> ({results})>"


def to_array(buffer: Any, memory: Any, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    view: NDArray[Any] = np.ndarray(buffer.shape, buffer.dtype, memory)
    return np.array(view, dtype=dtype, copy=copy)


def adapt(value: Any, position: int, expected: int, for_gpu: int) -> object:
    """Returns an array in native byte order with its xrt_dtype, or else a DLPack capsule."""
    try:
        if isinstance(value, np.ndarray | np.generic):
            return _typed(np.asarray(value))
        if isinstance(value, int | float | complex):
            return _typed(_number(value, expected))
        return _foreign(value, bool(for_gpu))
    except (BufferError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"argument {position}: {error}") from error


def _typed(array: NDArray[Any]) -> tuple[NDArray[Any], int]:
    code = _code_of(array.dtype)
    if code is None:
        raise TypeError(f"XRT does not have the element type {array.dtype}")
    if not array.dtype.isnative:
        array = array.byteswap().view(array.dtype.newbyteorder())
    return array, code


def _number(value: complex, expected: int) -> NDArray[Any]:
    """A Python number takes its argument's type, if that is of its own kind or a wider one."""
    kind = type(value).__name__
    if not expected:
        raise TypeError(f"expected an array or a NumPy scalar, got a Python {kind}")
    dtype = numpy_dtype(expected)
    holds_it = dtype.kind == "c" or ("float" in dtype.name and not isinstance(value, complex))
    if holds_it or isinstance(value, bool):
        return np.asarray(value).astype(dtype)
    if not isinstance(value, int) or dtype == np.bool_:
        raise TypeError(f"expected {dtype.name}, got a Python {kind}")
    array = np.asarray(value).astype(dtype)
    if int(array) != value:
        raise OverflowError(f"{value} is out of range for {dtype.name}")
    return array


def _foreign(value: Any, for_gpu: bool) -> object:
    if hasattr(value, "resolve_neg"):  # DLPack would lose a negation that PyTorch has put off
        value = value.resolve_neg()
    if hasattr(value, "__dlpack__"):
        try:
            return _capsule(value, for_gpu)
        except (BufferError, RuntimeError):
            # JAX has types and shardings that DLPack cannot describe.
            if not isinstance(getattr(value, "dtype", None), np.dtype):
                raise
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return _typed(np.asarray(value))
    try:
        view = memoryview(value)
    except TypeError:
        raise TypeError(f"expected an array, got {type(value).__name__}") from None
    return _typed(np.asarray(view))


def _is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_GPUS


def _capsule(value: Any, for_gpu: bool) -> object:
    """Given a stream, the producer makes it wait for whatever writes the tensor."""
    ordered = for_gpu and _is_on_gpu(value)
    stream = {"stream": _GPU_STREAM} if ordered else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = value.__dlpack__(**stream)
    if isinstance(capsule, tuple):  # which the extension would take for an array and its type
        raise TypeError("expected __dlpack__ to give a capsule, got a tuple")
    return capsule
