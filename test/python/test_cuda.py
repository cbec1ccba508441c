"""The package and the command on "cuda", with the simulated driver."""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xrt

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("XRT_BUILD", "build")
DRIVER = BUILD / "libcuda_sim.so"
NO_DRIVER = {"XRT_CUDA_DRIVER": "/no/such/libcuda.so"}

LAYER = """
func.func @main(%w: tensor<3x2xf32>, %x: tensor<?x3xf32>) -> tensor<?x2xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}
"""


def negate(kind: str = "?x?xf32") -> str:
    t = f"tensor<{kind}>"
    return f"func.func @main(%x: {t}) -> {t} {{ %y = stablehlo.negate %x : {t}\nreturn %y : {t} }}"


def numbers(*shape: int) -> Any:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def counter(name: str) -> int:
    return int(ctypes.CDLL(DRIVER).xrt_sim_counter(name.encode()))


@pytest.fixture(autouse=True)
def simulated_driver(monkeypatch):
    monkeypatch.setenv("XRT_CUDA_DRIVER", str(DRIVER))
    yield
    assert counter("complaints") == 0


@pytest.fixture
def minus(simulated_driver):
    return xrt.compile(negate(), "cuda")


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("type", ctypes.c_uint32),
        ("dims", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    )


def tensor_in(capsule: object) -> DLTensor:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return DLTensor.from_address(pointer(capsule, b"dltensor"))


class Foreign:
    """Another library's tensor on a GPU. It lives in the memory of a buffer."""

    def __init__(self, buffer: xrt.Buffer, transposed: bool = False, gpu: int = 0) -> None:
        self.buffer, self.transposed, self.gpu = buffer, transposed, gpu
        self.streams: list[int | None] = []

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, self.gpu

    def __dlpack__(self, stream: int | None = None) -> object:
        self.streams.append(stream)
        capsule = self.buffer.__dlpack__(stream=stream)
        tensor = tensor_in(capsule)
        tensor.device[1] = self.gpu
        for pair in (tensor.dims, tensor.strides) if self.transposed else ():
            pair[0], pair[1] = pair[1], pair[0]
        return capsule


def run(*command: object, **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | environment
    )


# The package


def test_numpy_arguments_are_copied_and_results_stay_on_the_gpu():
    w = numbers(3, 2)
    exe = xrt.compile(LAYER, "cuda", bind={0: w})
    for x in (numbers(1, 3), numbers(3, 70).T, numbers(5, 3)[::-1], numbers(0, 3)):
        wanted = x @ w
        (y,) = exe(x)
        x[...] = -1  # the call is done with it
        assert y.block_until_ready() is y
        assert (y.device, y.shape, y.__dlpack_device__()) == ("cuda:0", wanted.shape, (2, 0))
        assert_array_equal(np.asarray(y), wanted)


def test_only_a_copy_reaches_the_host():
    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    (y,) = xrt.compile(negate("2xbf16"), "cuda")(x)
    assert np.asarray(y).dtype == x.dtype
    assert np.asarray(y, np.float64).tolist() == [-1.5, 2]
    with pytest.raises(ValueError, match="needs a copy"):
        np.asarray(y, copy=False)
    with pytest.raises(BufferError, match="on a GPU"):
        memoryview(y)
    with pytest.raises(BufferError, match="on a GPU"):
        y.__dlpack__(dl_device=(1, 0))


def test_calls_chain_with_no_copy_and_no_wait(minus):
    (y,) = minus(numbers(2, 3))
    before = counter("copies"), counter("synchronizations")
    for _ in range(4):
        (y,) = minus(y)
    assert (counter("copies"), counter("synchronizations")) == before
    assert_array_equal(y, -numbers(2, 3))


def test_results_pass_between_devices(minus):
    x = numbers(2, 3)
    on_cpu, other_client = xrt.compile(negate()), xrt.compile(negate(), "cuda:0", threads=1)
    assert_array_equal(on_cpu(*minus(x))[0], x)
    assert_array_equal(minus(*on_cpu(x))[0], x)
    assert_array_equal(other_client(*minus(x))[0], x)
    (w,) = minus(numbers(3, 2))
    for device in ("cpu", "cuda"):
        assert_array_equal(xrt.compile(LAYER, device, bind={0: w})(x)[0], x @ -numbers(3, 2))


def test_dlpack_tensors_are_read_in_place_and_in_order(minus):
    (y,) = minus(numbers(2, 3))
    tensor, before = Foreign(y), counter("copies")
    (z,) = minus(tensor)
    assert counter("copies") == before
    assert tensor.streams == [1]
    assert_array_equal(z, numbers(2, 3))
    assert_array_equal(minus(Foreign(y, transposed=True))[0], numbers(2, 3).T)


def test_a_tensor_on_another_device_is_refused(minus):
    (y,) = minus(numbers(2, 3))
    with pytest.raises(xrt.ArgumentError, match=r"argument 0: .* the executable's GPU"):
        minus(Foreign(y, gpu=1))
    with pytest.raises(xrt.ArgumentError, match="host memory"):
        xrt.compile(negate())(Foreign(y))


def test_a_loan_ends_once_the_call_is_done(minus):
    array = numbers(2, 3)
    alive = weakref.ref(array)
    tensor = type("Tensor", (), {"__dlpack__": staticmethod(array.__dlpack__)})()
    (y,) = minus(tensor)
    del type(tensor).__dlpack__, array
    assert alive() is not None
    y.block_until_ready()
    assert alive() is None


def test_export_shares_the_memory_and_checks_the_stream(minus):
    (y,) = minus(numbers(2, 3))
    capsules = [y.__dlpack__(stream=stream) for stream in (None, 1, -1)]
    assert len({tensor_in(capsule).data for capsule in capsules}) == 1
    assert list(tensor_in(capsules[0]).device) == [2, 0]
    copy = y.__dlpack__(copy=True)
    assert tensor_in(copy).data != tensor_in(capsules[0]).data
    with pytest.raises(BufferError, match="expected a CUDA stream"):
        y.__dlpack__(stream=0)
    with pytest.raises(TypeError):
        y.__dlpack__(stream="default")


def test_threads_share_an_executable(minus):
    def call(n: int) -> None:
        assert_array_equal(minus(*minus(numbers(n, 5)))[0], numbers(n, 5))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(24)))


def test_it_works_after_memory_has_run_out(minus):
    with pytest.raises(xrt.OutOfMemoryError, match="release buffers"):
        minus(np.broadcast_to(np.float32(1), (1 << 20, 1 << 20)))
    assert_array_equal(minus(numbers(1, 2))[0], -numbers(1, 2))


def test_without_a_driver_only_explain_works():
    code = f"""import xrt
print(xrt.explain({negate()!r}, "cuda", assembly=True))
xrt.compile({negate()!r}, "cuda")"""
    done = run(sys.executable, "-c", code, **NO_DRIVER)
    assert ".target sm_90" in done.stdout
    assert "xrt.UnavailableError: there is no CUDA driver" in done.stderr


# The command


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "layer.mlir"
    path.write_text(LAYER)
    return path


def test_run(program, tmp_path):
    w, x = tmp_path / "w.npy", tmp_path / "x.npy"
    np.save(w, numbers(3, 2))
    np.save(x, numbers(3, 7).T)
    command = (BUILD / "xrt", "run", "--device=cuda", program, f"--bind=0={w}", x, "-o", tmp_path)
    done = run(*command, **NO_DRIVER)
    assert done.returncode == 1
    assert "there is no CUDA driver" in done.stderr
    assert run(*command, "--allow-tf32").stderr == ""
    assert_array_equal(np.load(tmp_path / "0.npy"), numbers(3, 7).T @ numbers(3, 2))


def test_bench(program):
    done = run(BUILD / "xrt", "bench", "--device=cuda", program, "--size=arg1_dim0=5")
    assert (done.returncode, done.stderr) == (0, "")
    assert "call arg1_dim0=5" in done.stdout


def test_explain_needs_no_driver(program):
    command = (BUILD / "xrt", "explain", "--device=cuda", program)
    assert len(json.loads(run(*command, "--json", **NO_DRIVER).stdout)["kernels"]) == 1
    assert ".target sm_90" in run(*command, "--assembly", **NO_DRIVER).stdout
    assert ".target sm_80" in run(*command, "--assembly", "--target=sm_80", **NO_DRIVER).stdout
    assert ".target sm_80" in run(*command, "--assembly", XRT_SIM_CAPABILITY="80").stdout
    assert "expected sm_80 or sm_90" in run(*command, "--target=avx2", **NO_DRIVER).stderr
