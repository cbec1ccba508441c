"""XRT compiles a tensor program once and runs it at any size.

exe = xrt.compile("model.mlir", bind={0: weights})
(y,) = exe(x)
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from ._api import compile, explain, load, save
from ._convert import Counters, TensorType, Variant
from ._core import VERSION as _VERSION
from ._core import Buffer, Executable
from ._errors import (
    ArgumentError,
    Error,
    OutOfMemoryError,
    OutOfRangeError,
    ProgramError,
    TimedOutError,
    UnavailableError,
    UnsupportedError,
)

__version__ = _VERSION

__all__ = [
    "ArgumentError",
    "Buffer",
    "Counters",
    "Error",
    "Executable",
    "OutOfMemoryError",
    "OutOfRangeError",
    "ProgramError",
    "TensorType",
    "TimedOutError",
    "UnavailableError",
    "UnsupportedError",
    "Variant",
    "compile",
    "explain",
    "load",
    "save",
]


def __getattr__(name: str) -> _ModuleType:
    """`xrt.jax` and `xrt.torch` are imported at their first use, as they need their frameworks."""
    if name in ("jax", "torch"):
        return _import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
