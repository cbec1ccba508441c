"""The package xrt, as its users see it."""

from __future__ import annotations

import array
import ctypes
import gc
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xrt

TYPES: dict[str, Any] = {
    "i1": np.bool_,
    "i4": ml_dtypes.int4,
    "ui4": ml_dtypes.uint4,
    "bf16": ml_dtypes.bfloat16,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}

LAYER = """
func.func @main(%w: tensor<3x2xf32>, %x: tensor<?x3xf32>) -> (tensor<?x2xf32>, tensor<?x3xf32>) {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<?x2xf32>
  %1 = stablehlo.concatenate %x, %x, dim = 0 : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  return %0, %1 : tensor<?x2xf32>, tensor<?x3xf32>
}
"""


def numbers(*shape: int) -> Any:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


W = numbers(3, 2)


def identity_text(*types: str) -> str:
    tensors = [f"tensor<{t}>" for t in types]
    names = [f"%a{i}" for i in range(len(types))]
    parameters = ", ".join(f"{n}: {t}" for n, t in zip(names, tensors, strict=True))
    body = f"return {', '.join(names)} : {', '.join(tensors)}"
    return f"func.func @main({parameters}) -> ({', '.join(tensors)}) {{ {body} }}"


@cache
def identity(*types: str) -> xrt.Executable:
    return xrt.compile(identity_text(*types))


def assert_same(got: Any, want: Any) -> None:
    assert_array_equal(np.asarray(got), want, strict=True)


@pytest.fixture(scope="module", params=["cpu", "reference"])
def layer(request: pytest.FixtureRequest) -> xrt.Executable:
    return xrt.compile(LAYER, device=request.param, bind={0: W})


class OnlyDLPack:
    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __dlpack__(self, **options: Any) -> Any:
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.tensor.__dlpack_device__()


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream: None = None) -> Any:  # type: ignore[override]
        return self.tensor.__dlpack__()


class OnlyArray:
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return numbers(3)


# Compiling


def test_one_compile_serves_every_size(layer: xrt.Executable) -> None:
    for batch in (7, 0, 1, 1000):
        x = numbers(batch, 3)
        product, stacked = layer(x)
        assert_same(product, x @ W)
        assert_same(stacked, np.concatenate([x, x]))
        assert layer.result_shapes(x) == ((batch, 2), (2 * batch, 3))


def test_signature(layer: xrt.Executable) -> None:
    (x,) = layer.arguments
    batch = x.shape[0]
    assert isinstance(batch, str)
    assert x == xrt.TensorType(dtype=np.dtype(np.float32), shape=(batch, 3))
    assert [result.shape for result in layer.results] == [(batch, 2), (f"2*{batch}", 3)]
    assert f"(float32[{batch}, 3]) ->" in repr(layer)


def test_forms_of_a_program(tmp_path: Path) -> None:
    text = identity_text("2xf32")
    path = tmp_path / "a {model}.mlir"
    path.write_bytes(b"\xef\xbb\xbf" + text.encode() + b"\r\n")
    for program in (text, text.encode(), bytearray(text.encode()), path, str(path)):
        assert_same(xrt.compile(program)(numbers(2))[0], numbers(2))
    with pytest.raises(FileNotFoundError):
        xrt.compile(str(tmp_path / "missing.mlir"))


def test_a_serialised_export_runs_at_any_size() -> None:
    exe = xrt.compile((Path(__file__).parents[1] / "fixtures/sums.jax").read_bytes())
    for rows, columns in ((1, 1), (5, 3)):
        x, shift = numbers(rows, columns), numbers(columns + 1)
        assert_same(exe(x, shift)[0], x.cumsum(axis=0) + shift[1:])


def test_bound_arrays_are_copied() -> None:
    w = np.asfortranarray(W)
    references = sys.getrefcount(w)
    exe = xrt.compile(LAYER, bind={0: w}, threads=1)
    assert sys.getrefcount(w) == references
    w[:] = 0
    assert_same(exe(numbers(4, 3))[0], numbers(4, 3) @ W)


def test_a_call_takes_the_unbound_arguments_in_order() -> None:
    exe = xrt.compile(identity_text("i32", "f32", "i32"), bind={1: np.float32(2)})
    assert [np.asarray(result) for result in exe(1, 3)] == [1, 2, 3]


def exported(text: str, count: int, kept: tuple[int, ...], platforms: tuple[str, ...]) -> Any:
    return SimpleNamespace(
        mlir_module=lambda: text,
        fun_name="f",
        in_avals=[np.zeros((), np.float32)] * count,
        module_kept_var_idx=kept,
        platforms=platforms,
        ordered_effects=(),
    )


def test_an_export_takes_the_arguments_that_jax_pruned() -> None:
    program = exported(identity_text("f32", "f32"), 5, (1, 3), ("cpu",))
    assert [np.asarray(r) for r in xrt.compile(program)(0, 1, 2, 3, 4)] == [1, 3]
    exe = xrt.compile(program, bind={0: np.float32(7), 3: np.float32(8)})
    assert [str(argument) for argument in exe.arguments] == ["float32[]"] * 3
    assert [np.asarray(r) for r in exe(1, 2, 4)] == [1, 8]
    with pytest.raises(xrt.ArgumentError, match="below 5, got 5"):
        xrt.compile(program, bind={5: W})


@pytest.mark.parametrize("index", ["i32", "i64"])
def test_an_export_for_several_platforms_is_told_the_cpu(index: str) -> None:
    exe = xrt.compile(exported(identity_text(index, "f32"), 1, (0,), ("cuda", "cpu")))
    assert [np.asarray(result) for result in exe(5)] == [1, 5]


def test_errors_number_the_arguments_of_the_function_that_was_exported() -> None:
    program = exported(identity_text("i32", "f32", "f32"), 4, (0, 3), ("cuda", "cpu"))
    with pytest.raises(xrt.ArgumentError, match="cannot donate argument 0: expected result 0"):
        xrt.compile(program, donate={0: 0})
    with pytest.raises(xrt.ArgumentError, match="bound argument 3 to have rank 0"):
        xrt.explain(program, bind={3: W})
    exe = xrt.compile(program)
    for call in (exe, exe.result_shapes):
        with pytest.raises(xrt.ArgumentError, match="argument 3: expected rank 0"):
            call(0, 1, 2, W)


def test_explain() -> None:
    assert "dot" in xrt.explain(LAYER)
    assert json.loads(xrt.explain(LAYER, bind={0: W}, json=True))["kernels"]


def test_a_loop_over_an_i32_count_is_explained_by_its_size() -> None:
    program = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %r:2 = stablehlo.while(%i = %zero, %v = %x) : tensor<i32>, tensor<?xf32> cond {
        %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %next = stablehlo.add %i, %one : tensor<i32>
        %w = stablehlo.sine %v : tensor<?xf32>
        stablehlo.return %next, %w : tensor<i32>, tensor<?xf32>
      }
      return %r#1 : tensor<?xf32>
    }"""
    (kernel,) = json.loads(xrt.explain(program, json=True))["kernels"]
    assert kernel["stages"][0]["loops"] == "arg0_dim0; over arg0_dim0"


# Arguments


@pytest.mark.parametrize("name", TYPES)
def test_every_type_goes_in_and_out(name: str) -> None:
    x = numbers(2, 3).astype(TYPES[name])
    exe = identity(f"?x?x{name}", name)
    for result, given in zip(exe(x.T, x[1, 2]), (x.T, x[1, 2]), strict=True):
        assert (result.shape, result.dtype) == (given.shape, given.dtype)
        assert_same(result, given)


@pytest.mark.parametrize(
    "x",
    [
        numbers(40, 50).T,
        numbers(6, 8)[::-2, 1::3],
        np.broadcast_to(numbers(5), (3, 5)),
        numbers(0, 5).T,
        numbers(4, 5).astype(">f4")[:, ::-1],
        np.frombuffer(b"x" + numbers(6).tobytes(), np.float32, offset=1).reshape(2, 3),
        np.array([[(1, 2), (3, 4)]], "i1,f4")["f1"],
    ],
    ids=["transposed", "sliced", "broadcast", "empty", "big-endian", "misaligned", "field"],
)
def test_any_layout(x: Any) -> None:
    assert_same(identity("?x?xf32")(x)[0], x.astype(np.float32))


def test_other_kinds_of_array() -> None:
    for x in (
        array.array("f", [0, 1, 2]),
        memoryview(numbers(3)),
        memoryview(numbers(3).astype(">f4")),
        (ctypes.c_float * 3)(0, 1, 2),
        OnlyArray(),
        OnlyDLPack((2 - numbers(3))[::-1]),
        OldDLPack(numbers(6)[:3]),
    ):
        assert_same(identity("?xf32")(x)[0], numbers(3))


def test_python_numbers_take_the_arguments_type() -> None:
    exe = identity("f32", "ui8", "i1", "bf16")
    assert [np.asarray(result) for result in exe(0.5, 255, True, 3)] == [0.5, 255, True, 3]
    with pytest.raises(xrt.ArgumentError, match="argument 1: 256 is out of range for uint8"):
        exe(0.5, 256, True, 3)
    with pytest.raises(xrt.ArgumentError, match="argument 1: expected uint8, got a Python float"):
        exe(0.5, 1.5, True, 3)


def test_many_arguments() -> None:
    results = identity(*["i32"] * 40)(*range(40))
    assert [np.asarray(result) for result in results] == list(range(40))


def test_a_result_is_an_argument(layer: xrt.Executable) -> None:
    (x,) = identity("?x?xf32")(numbers(2, 3))
    assert_same(layer(layer(x)[1])[0], np.tile(numbers(2, 3) @ W, (2, 1)))


# Results


def test_views_share_a_results_memory_and_keep_it() -> None:
    (result,) = identity("?x?xf32")(numbers(2, 3))
    assert result.block_until_ready() is result
    assert repr(result) == "xrt.Buffer(shape=(2, 3), dtype=float32)"
    views = [
        np.asarray(result),
        result.__array__(copy=False),
        np.asarray(memoryview(result)),
        np.from_dlpack(result),
        np.from_dlpack(OldDLPack(result)),
    ]
    copies = [np.array(result), result.__array__(copy=True), np.from_dlpack(result, copy=True)]
    assert_same(result.__array__(np.float64), numbers(2, 3).astype(np.float64))
    with pytest.raises(ValueError, match="copy"):
        result.__array__(np.float64, copy=False)
    del result
    views[0][:] *= 2
    while views:
        identity("?x?xf32")(numbers(3, 2))  # this would reuse the memory, were it free
        assert_same(views.pop(0), 2 * numbers(2, 3))
    for copy in copies:
        assert_same(copy, numbers(2, 3))


def test_types_that_a_protocol_lacks() -> None:
    x = numbers(3).astype(ml_dtypes.bfloat16)
    (result,) = identity("?xbf16")(x)
    assert np.shares_memory(np.asarray(result), np.asarray(result))
    assert_same(identity("?xbf16")(OnlyDLPack(result))[0], x)
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(result)
    with pytest.raises(BufferError, match="int4"):
        identity("i4")(1)[0].__dlpack__()
    with pytest.raises(BufferError, match="CPU"):
        result.__dlpack__(dl_device=(2, 0))


# Errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "expected 1 argument, got 0"),
        ((W, W), "expected 1 argument, got 2"),
        ((numbers(2, 3).astype(np.float64),), "argument 0.*32.*64"),
        ((numbers(3),), "argument 0.*expected"),
        ((numbers(2, 7),), "argument 0.*3.*7"),
        ((numbers(2, 3).astype(np.complex64),), "argument 0.*complex64"),
        ((numbers(2, 3).astype(object),), "argument 0.*object"),
        ((numbers(2, 3).astype(ml_dtypes.float8_e5m2),), "argument 0.*float8_e5m2"),
        ((OnlyDLPack(numbers(2, 3).astype(np.complex64)),), "argument 0.*complex64"),
        (([[1.0, 2.0, 3.0]],), "argument 0: expected an array, got list"),
        ((None,), "argument 0: expected an array, got NoneType"),
    ],
)
def test_a_bad_call_leaves_the_executable_usable(
    layer: xrt.Executable, arguments: tuple[Any, ...], message: str
) -> None:
    for call in (layer, layer.result_shapes):
        with pytest.raises(xrt.ArgumentError, match=message):
            call(*arguments)
    assert_same(layer(numbers(2, 3))[0], numbers(2, 3) @ W)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"program": 3}, xrt.ArgumentError, "got int"),
        ({"program": LAYER[:150]}, xrt.ProgramError, "3:"),
        ({"device": "abacus"}, xrt.UnavailableError, "abacus"),
        ({"threads": 0}, xrt.ArgumentError, "threads"),
        ({"bind": [W]}, xrt.ArgumentError, "mapping"),
        ({"bind": {-1: W}}, xrt.ArgumentError, "-1"),
        ({"bind": {10**12: W}}, xrt.ArgumentError, "no argument"),
        ({"bind": {0: 1.0}}, xrt.ArgumentError, "Python float"),
        ({"bind": {0: numbers(3, 7)}}, xrt.ArgumentError, "7"),
    ],
)
def test_a_bad_compile(options: dict[str, Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        xrt.compile(**{"program": LAYER, **options})


def test_an_error_names_the_file(tmp_path: Path) -> None:
    path = tmp_path / "model.mlir"
    path.write_text(LAYER.replace("dot_general", "levitate"))
    with pytest.raises(xrt.Error, match=r"model\.mlir:3.*levitate"):
        xrt.compile(path)


def test_only_xrt_makes_its_objects() -> None:
    for kind in (xrt.Buffer, xrt.Executable):
        with pytest.raises(TypeError):
            kind()


# Lifetimes and threads


def test_calls_hold_on_to_nothing() -> None:
    exe = identity("?xf32", "?xbf16", "?xf32")
    x, y = numbers(3), numbers(3).astype(ml_dtypes.bfloat16)

    def work() -> None:
        for _ in range(1000):
            first, second, _ = exe(x, y, OnlyDLPack(x))
            exe.result_shapes(first, second, x)
            np.asarray(first), np.asarray(second), first.__dlpack__(), repr(exe)
            with pytest.raises(xrt.ArgumentError):
                exe(x, y, None)
        gc.collect()

    def references() -> list[int]:
        return [sys.getrefcount(item) for item in (x, y, exe, xrt.Buffer, xrt.ArgumentError)]

    work()
    before, blocks = references(), sys.getallocatedblocks()
    work()
    assert references() == before
    assert sys.getallocatedblocks() - blocks < 500


def test_threads_share_an_executable(layer: xrt.Executable) -> None:
    def call(batch: int) -> None:
        x = numbers(batch, 3)
        assert_same(layer(x)[0], x @ W)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, [*range(100), 40000] * 4))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_calls_an_executable() -> None:
    exe = xrt.compile(LAYER, bind={0: W}, threads=2)
    x = numbers(100000, 3)
    want = np.asarray(exe(x)[0])
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.array_equal(exe(x)[0], want) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_numpy_is_the_only_dependency() -> None:
    script = f"""
import sys
sys.modules["jax"] = sys.modules["ml_dtypes"] = None
import numpy, xrt
exe = xrt.compile({identity_text("f32")!r})
cycle = [exe, exe(2)[0], numpy.from_dlpack(exe(3)[0])]  # still alive at exit
cycle.append(cycle)
print(numpy.asarray(cycle[1]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2.0\n"
