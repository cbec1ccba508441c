"""The package's functions."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _core
from ._errors import ArgumentError, UnavailableError
from ._program import Program, Source, read, read_unpruned
from ._weights import Bind

Donations: TypeAlias = Mapping[int, int] | Iterable[int]
BatchSizes: TypeAlias = str | Iterable[int]
FilePath: TypeAlias = str | os.PathLike[str]
_Pairs: TypeAlias = tuple[tuple[int, int], ...]


class GpuOnStream(str):
    """A GPU's name, for an executable that works on the given CUDA stream. It is for `call_into`
    alone: an ordinary call orders its arguments and results with the default stream."""

    stream = 0


class _Choices(NamedTuple):
    """The options that change the code, which `compile`, `save` and `explain` all have."""

    batch: str | None = None
    exact: bool = False
    allow_tf32: bool = False
    donations: _Pairs = ()
    batch_sizes: BatchSizes | None = None


def compile(
    program: Source,
    device: str = "cpu",
    bind: Bind = None,
    threads: int | None = None,
    *,
    batch: str | None = None,
    exact: bool = False,
    allow_tf32: bool = False,
    donate: Donations = (),
    batch_sizes: BatchSizes | None = None,
    hot_calls: int | None = None,
    max_hot_variants: int | None = None,
    memory_limit: int | None = None,
) -> _core.Executable:
    """Compiles a program for all sizes at once.

    Args:
        program: StableHLO text, VHLO bytecode or a serialised JAX export, given as text, bytes or
            a path; or a `jax.export.Exported`.
        device: "cpu", "cuda", a GPU such as "cuda:1", or "reference" for the plain interpreter.
        bind: What fixes arguments: arrays by position, the path of a .safetensors or .npz file
            whose tensors are named for them, or a list of those. They are copied. A call takes the
            other arguments.
        threads: How many threads a call may use. By default, one for each usable core.
        batch: The symbol that is the batch size.
        exact: Rules out Winograd's convolution and the bf16 dot instruction.
        allow_tf32: Lets a GPU round the operands of float32 products to TF32.
        donate: The positions of arguments, counted as in `bind`, whose memory a result may take,
            or a mapping from each to its result. A call may overwrite these arguments.
        batch_sizes: Batch sizes to make variants for: numbers, or text such as "1,8,32:256:32".
        hot_calls: A batch size that comes this often gets a variant, made in the background.
        max_hot_variants: How many such variants there may be. By default, 8.
        memory_limit: The most bytes for all executables with this device, threads and limit.
    """
    source, donations = _read(program, bind, donate)
    choices = _Choices(batch, exact, allow_tf32, donations, batch_sizes)
    client = _open(device, threads, memory_limit)
    request = _request(client, source, choices, None, hot_calls, max_hot_variants)
    with source.renumbering_errors():
        return _core.compile(request, source.unused)


def save(
    program: Source,
    path: FilePath,
    bind: Bind = None,
    *,
    targets: str | Iterable[str] | None = None,
    batch: str | None = None,
    exact: bool = False,
    allow_tf32: bool = False,
    donate: Donations = (),
    batch_sizes: BatchSizes | None = None,
) -> None:
    """Compiles a program, and writes a file for `load`, `xrt run` or the small C runtime.

    `targets` are any of "avx512", "avx2", "neon", "sm_80" and "sm_90", whatever this machine has.
    By default it is the best for this CPU. The other arguments are those of `compile`.
    """
    source = read(program, bind)
    if source.unused:
        source = read_unpruned(program, bind)
    choices = _Choices(batch, exact, allow_tf32, _donations(source, donate), batch_sizes)
    request = _request(_open("cpu", None), source, choices, _listed("targets", targets))
    with source.renumbering_errors():
        _core.save(request, _encoded(path))


def load(
    path: FilePath,
    device: str = "cpu",
    threads: int | None = None,
    *,
    hot_calls: int | None = None,
    max_hot_variants: int | None = None,
    memory_limit: int | None = None,
) -> _core.Executable:
    """Loads a saved program. It is code: trust it as you would a shared library.

    If the file has no code that the device can run, its source is compiled.
    """
    client = _open(device, threads, memory_limit)
    nothing = Program(b"", None, {})
    request = _request(client, nothing, _Choices(), None, hot_calls, max_hot_variants)
    return _core.load(request, _encoded(path))


def explain(
    program: Source,
    device: str = "cpu",
    bind: Bind = None,
    threads: int | None = None,
    *,
    batch: str | None = None,
    exact: bool = False,
    allow_tf32: bool = False,
    donate: Donations = (),
    json: bool = False,
    ir: bool = False,
    assembly: bool = False,
) -> str:
    """Describes what `compile` makes of a program: its kernels, their ops and the memory plan.

    With `json` the text is one JSON object. `ir` and `assembly` add the code at those levels.
    Where there is no GPU, "cuda" gives the code for sm_90.
    """
    source, donations = _read(program, bind, donate)
    try:
        client, target = _open(device, threads), None
    except UnavailableError:
        if device != "cuda":
            raise
        client, target = _open("cpu", threads), "sm_90"
    request = _request(client, source, _Choices(batch, exact, allow_tf32, donations), target)
    with source.renumbering_errors():
        return _core.explain(request, json, ir, assembly)


def _read(program: Source, bind: Bind, donate: Donations) -> tuple[Program, _Pairs]:
    """A result can take the place of a pruned argument only if the library knows of that."""
    source = read(program, bind)
    donations = _donations(source, donate)
    pruned = [argument for argument, _ in donations if source.place_of(argument) is None]
    if pruned:
        try:
            source = read_unpruned(program, bind)
        except (ImportError, TypeError, ValueError) as error:
            warnings.warn(
                f"the unused arguments {pruned} are not donated, as the export cannot be "
                f"serialised: {error}",
                stacklevel=3,
            )
    return source, donations


def _request(
    client: object,
    program: Program,
    choices: _Choices,
    target: str | None,
    hot_calls: int | None = None,
    max_hot_variants: int | None = None,
) -> _core._Request:
    if not isinstance(choices.batch, str | None):
        raise ArgumentError(f"batch: expected the name of a symbol, got {choices.batch!r}")
    places = ((program.place_of(argument), result) for argument, result in choices.donations)
    return (
        client,
        program.code,
        program.name,
        program.bound_in_order(),
        choices.batch,
        target,
        choices.exact,
        choices.allow_tf32,
        tuple((place, result) for place, result in places if place is not None),
        _listed("batch_sizes", choices.batch_sizes),
        _count("hot_calls", hot_calls),
        _count("max_hot_variants", max_hot_variants),
    )


def _is_integer(value: Any, least: int, limit: int = 2**63) -> bool:
    return isinstance(value, int | np.integer) and least <= int(value) < limit


def _count(name: str, value: int | None, limit: int = 2**63) -> int:
    if value is not None and not _is_integer(value, 1, limit):
        raise ArgumentError(f"{name}: expected a positive count or None, got {value!r}")
    return int(value or 0)


def _listed(name: str, items: str | Iterable[object] | None) -> str | None:
    if items is None or isinstance(items, str):
        return items
    if not isinstance(items, Iterable):
        raise ArgumentError(f"{name}: expected text or a list, got {items!r}")
    return ",".join(map(str, items))


def _encoded(path: FilePath) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"expected a path, got {type(path).__name__}")
    return os.fsencode(path)


def _donations(program: Program, donate: Donations) -> _Pairs:
    """Pairs of an argument and a result, which is -1 where XRT chooses."""
    if not isinstance(donate, Iterable):
        raise ArgumentError(f"donate: expected positions or a mapping, got {donate!r}")
    pairs = []
    for argument in donate:
        result = donate[argument] if isinstance(donate, Mapping) else -1
        limit = 2**63 if program.positions is None else len(program.positions)
        if not (_is_integer(argument, 0, limit) and _is_integer(result, -1)):
            raise ArgumentError(f"donate: cannot give argument {argument!r} to result {result!r}")
        pairs.append((int(argument), int(result)))
    return tuple(pairs)


def _open(device: str, threads: int | None, memory_limit: int | None = None) -> object:
    if not isinstance(device, str):
        raise ArgumentError(f'device: expected a name such as "cpu", got {device!r}')
    return _client(
        "cuda:0" if device == "cuda" else str(device),
        _count("threads", threads, 2**31),
        device.stream if isinstance(device, GpuOnStream) else 0,
        _count("memory_limit", memory_limit),
    )


@cache  # executables share a client's threads and pooled memory
def _client(device: str, threads: int, stream: int, memory_limit: int) -> object:
    return _core.create_client(device, threads, stream, memory_limit)
