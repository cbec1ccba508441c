"""No argument crashes the package: each parameter in turn is given values that are wrong for it."""

import ctypes
import inspect

import numpy as np
import pytest

import xrt

PROGRAM = """func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = stablehlo.add %x, %y : tensor<?xf32>
  return %0 : tensor<?xf32>
}"""
X = np.array([1, 2], np.float32)


class Hostile:
    """Whatever is asked of it raises."""

    def fail(self, *arguments, **keywords):
        raise ZeroDivisionError

    __array__ = __bool__ = __dlpack__ = __fspath__ = __index__ = __iter__ = fail


class Lying:
    def __init__(self, answer):
        self.answer = answer

    def __dlpack__(self, **keywords):
        return self.answer


def released():
    view = memoryview(bytearray(8))
    view.release()
    return view


def spent_capsule():
    capsule = X.__dlpack__()
    np.from_dlpack(Lying(capsule))
    return capsule


ODD = [
    *(None, True, -1, 0, 2**31, 2**64, -(2**70), 1.5, float("nan"), 1j, ..., object, Hostile()),
    *("", "\0", "a\0b", "\udc80", "%s%n", b"", b"\x89XRT", b"ML\xefR", released()),
    *([], [None], [[]], (2**63,), {0: None}, {-1: X}, {2**62: X}, {0: 2**70}, {"0": X}, {0: "x"}),
    *(np.array(None), np.array(["a"]), np.zeros((0, 2**40), "f"), np.zeros((1,) * 32, "f")),
    *(np.zeros(2, "f,f"), np.zeros(2, "M8[s]"), np.zeros(2, np.longdouble), ctypes.c_void_p(8)),
    *(Lying(None), Lying((np.zeros(2, np.uint8), 14)), Lying(spent_capsule())),
]
REFUSALS = (TypeError, ValueError, OSError, OverflowError, ZeroDivisionError, xrt.Error)


def count_refusals(attempt):
    refusals = 0
    for value in ODD:
        try:
            attempt(value)
        except REFUSALS as error:
            assert type(error) is not xrt.Error, value  # which would be a fault in XRT
            refusals += 1
    return refusals


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("function", [xrt.compile, xrt.explain, xrt.save, xrt.load])
def test_each_parameter_of_each_function(function):
    xrt.save(PROGRAM, "saved.xrt")
    parameters = inspect.signature(function).parameters
    right = {"program": PROGRAM, "path": "saved.xrt"}
    right = {name: value for name, value in right.items() if name in parameters}
    for name, parameter in parameters.items():
        if parameter.default is False:  # any value with a truth will do
            with pytest.raises(ZeroDivisionError):
                function(**right, **{name: Hostile()})
        else:
            refused = count_refusals(lambda value, name=name: function(**right | {name: value}))
            assert refused >= len(ODD) - 8, name
    assert np.asarray(xrt.load("saved.xrt")(X, X)[0]).tolist() == [2, 4]


def test_arguments_of_a_call():
    exe = xrt.compile(PROGRAM, donate=[0])
    assert count_refusals(lambda value: exe(value, X)) == len(ODD)
    assert count_refusals(lambda value: exe.result_shapes(X, value)) == len(ODD)
    assert count_refusals(lambda value: xrt.compile(PROGRAM, bind={1: value})) == len(ODD)
    assert count_refusals(lambda value: exe(X.copy(), X, timeout=value)) >= len(ODD) - 6
    twice = X.copy()
    with pytest.raises(xrt.ArgumentError, match="overlaps argument 1"):
        exe(twice, twice)
    assert np.asarray(exe(twice, X)[0]).tolist() == twice.tolist() == [2, 4]


def test_methods_of_a_buffer():
    (y,) = xrt.compile(PROGRAM)(X, X)
    for name in ("max_version", "dl_device"):
        refused = count_refusals(lambda value, name=name: y.__dlpack__(**{name: value}))
        assert refused == len(ODD) - 1
    for kind in (xrt.Buffer, xrt.Executable):
        with pytest.raises(TypeError):
            kind()
    assert np.asarray(y).tolist() == [2, 4]
