"""Complex numbers against NumPy, the small floats against ml_dtypes, and tokens."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xrt

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
on_each_device = pytest.mark.parametrize("device", ["cpu", "reference"])
at_each_width = pytest.mark.parametrize("part", ["f32", "f64"])
COMPLEX = {"f32": np.complex64, "f64": np.complex128}


def build(device: str, parameters: str, results: str, body: str, **options: Any) -> Any:
    """In the text, `$` is "stablehlo.", `T<` is "tensor<", and `C>` ends a complex64 tensor."""
    text = f"func.func @main({parameters}) -> ({results}) {{ {body} : {results} }}"
    text = text.replace("$", "stablehlo.").replace("T<", "tensor<").replace("C>", "complex<f32>>")
    return xrt.compile(text.encode(), device=device, **options)


def call(executable: Any, *arguments: Any) -> list[Any]:
    return [np.asarray(result) for result in executable(*arguments)]


def pairs(re: Any, im: Any, dtype: Any) -> Any:
    z = np.empty(np.broadcast(re, im).shape, dtype)
    z.real, z.imag = re, im
    return z.ravel()


def whole(*shape: int, seed: int = 0) -> Any:
    re, im = np.random.default_rng(seed).integers(-3, 4, (2, *shape))
    return pairs(re, im, np.complex64).reshape(shape)


# Complex functions

FUNCTIONS: dict[str, Any] = {
    "$sqrt": np.sqrt,
    "$exponential": np.exp,
    "$log": np.log,
    "$sine": np.sin,
    "$cosine": np.cos,
    "$tan": np.tan,
    "$tanh": np.tanh,
    "chlo.sinh": np.sinh,
    "chlo.cosh": np.cosh,
    "chlo.asin": np.arcsin,
    "chlo.acos": np.arccos,
    "chlo.atan": np.arctan,
    "chlo.asinh": np.arcsinh,
    "chlo.acosh": np.arccosh,
    "chlo.atanh": np.arctanh,
}


def plane(part: str) -> Any:
    """Both sides of every branch cut, and magnitudes from the least to the greatest."""
    info = np.finfo(COMPLEX[part])
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-30, 1e-10, 1e-4, 0.3, 0.6, 0.8, 0.999, 1]
    sizes += [1.001, np.pi / 2, 2, 3, 19, 21, 85, 89, 700, 710, 1e5, 1e13, 1e25, info.max]
    line = np.array([*sizes, *np.negative(np.array(sizes, float))], float)
    return pairs(line[:, None], line, COMPLEX[part])


def apply(op: str, device: str, part: str, *operands: Any) -> Any:
    t = f"T<{len(operands[0])}xcomplex<{part}>>"
    names = [f"%x{i}" for i in range(len(operands))]
    body = f'%y = "{op}"({", ".join(names)}) : ({", ".join([t] * len(names))}) -> {t} return %y'
    return call(build(device, ", ".join(f"{n}: {t}" for n in names), t, body), *operands)[0]


def assert_close(got: Any, exact: Any, ulps: float = 8) -> None:
    """Each part is right to within a few last places of the larger part."""
    info = np.finfo(got.dtype)
    want = exact.astype(got.dtype)
    size = np.maximum(np.abs(exact.real), np.abs(exact.imag))
    for a, b in ((got.real, want.real), (got.imag, want.imag)):
        near = np.isfinite(b) & (
            np.abs(a - b) <= ulps * (info.eps * size + info.smallest_subnormal)
        )
        wrong = ~(near | (a == b) | (np.isnan(a) & np.isnan(b)))
        assert not wrong.any(), (np.flatnonzero(wrong), got[wrong], want[wrong])


@on_each_device
@at_each_width
@pytest.mark.parametrize("op", FUNCTIONS)
def test_a_function_is_accurate_over_the_whole_plane(op: str, part: str, device: str) -> None:
    z = plane(part)
    got, exact = apply(op, device, part, z), FUNCTIONS[op](z.astype(np.clongdouble))
    assert_close(got, exact)
    assert_array_equal(np.signbit(got.imag), np.signbit(exact.imag))


@on_each_device
@pytest.mark.parametrize("op", FUNCTIONS)
def test_a_function_has_its_limits_at_infinity(op: str, device: str) -> None:
    line = np.array([0.0, -0.0, 2, -2])
    ends = np.array([np.inf, -np.inf])[:, None]
    z = np.concatenate([pairs(ends, line, np.complex64), pairs(line, ends, np.complex64)])
    got, want = apply(op, device, "f32", z), FUNCTIONS[op](z)
    assert_allclose(got.view(np.float32), want.view(np.float32), 1e-6)


@on_each_device
@at_each_width
def test_the_other_formulas(part: str, device: str) -> None:
    x, y = (np.random.default_rng(1).normal(size=(2, 400)).view(complex)).astype(COMPLEX[part])
    a, b = x.astype(np.clongdouble), y.astype(np.clongdouble)
    tiny = x * 2.0**-70
    assert_close(apply("$exponential_minus_one", device, part, x), np.exp(a) - 1)
    assert_close(apply("$exponential_minus_one", device, part, tiny), tiny)
    assert_close(apply("$log_plus_one", device, part, x), np.log(a + 1))
    assert_close(apply("$log_plus_one", device, part, tiny), tiny)
    assert_close(apply("$logistic", device, part, x), 1 / (1 + np.exp(-a)), 32)
    assert_close(apply("$rsqrt", device, part, x), 1 / np.sqrt(a))
    assert_close(apply("$cbrt", device, part, x), a ** (1 / np.longdouble(3)))
    assert_close(apply("$sign", device, part, x), a / np.abs(a))
    assert_close(apply("chlo.square", device, part, x), a * a)
    assert_close(apply("$power", device, part, x, y), a**b, 32)
    assert_close(apply("$divide", device, part, x * 2.0**100, y * 2.0**100), a / b)
    assert_array_equal(apply("$maximum", device, part, x, y), np.maximum(x, y))


@on_each_device
def test_quotients_and_powers_of_zero_and_infinity(device: str) -> None:
    inf = np.inf
    x = pairs([1, inf, 1, 3e38, 0], [-1, inf, 1, 3e38, 0], np.complex64)
    y = pairs([0, 1, inf, 3e38, 0], [0, 0, inf, 3e38, 0], np.complex64)
    want = pairs([inf, inf, 0, 1, np.nan], [-inf, inf, 0, 0, np.nan], np.complex64)
    assert_close(apply("$divide", device, "f32", x, y), want)
    x, y = np.array([[0, 0, 0, 1, 2j], [0, 2, 2 + 1j, np.nan, 0]], np.complex64)
    assert_array_equal(apply("$power", device, "f32", x, y), [1, 0, 0, 1, 1])


# Complex tensors


@on_each_device
def test_complex_arguments_may_be_bound_strided_and_of_any_size(device: str) -> None:
    w = whole(3, 2)
    body = """%y = $dot_general %x, %w, contracting_dims = [1] x [0]
                : (T<?x3xC>, T<3x2xC>) -> T<?x2xC>
              %z = $add %s, %s : T<C> return %y, %z"""
    parameters = "%w: T<3x2xC>, %s: T<C>, %x: T<?x3xC>"
    executable = build(device, parameters, "T<?x2xC>, T<C>", body, bind={0: w})
    for rows in (0, 1, 37):
        x = whole(3, rows, seed=1).T
        y, z = call(executable, 1 + 2j, x)
        assert y.dtype == np.complex64
        assert_array_equal(y, x @ w)
        assert z == 2 + 4j
    assert_array_equal(np.from_dlpack(executable(1, x)[0]), x @ w)


def combiner(op: str, result: str = "T<C>", attribute: str = "") -> str:
    return f"""{{ ^bb0(%p: T<C>, %q: T<C>):
        %r = "${op}"(%p, %q) {attribute} : (T<C>, T<C>) -> {result}
        $return %r : {result} }}"""


def comparator(direction: str) -> str:
    attribute = f"{{comparison_direction = #stablehlo<comparison_direction {direction}>}}"
    return combiner("compare", "T<i1>", attribute)


@on_each_device
@pytest.mark.parametrize(("op", "fold", "init"), [("add", np.add, 0), ("multiply", np.multiply, 1)])
def test_complex_folds(op: str, fold: Any, init: int, device: str) -> None:
    x, at = whole(6), np.array([[1], [4], [1], [1], [0], [5]], np.int32)
    body = f"""%e = $constant dense<({init}.0, 0.0)> : T<C>
        %all = "$reduce"(%x, %e) ({combiner(op)}) {{dimensions = array<i64: 0>}}
            : (T<6xC>, T<C>) -> T<C>
        %running = "$reduce_window"(%x, %e) ({combiner(op)})
            {{window_dimensions = array<i64: 6>, padding = dense<[[5, 0]]> : T<1x2xi64>}}
            : (T<6xC>, T<C>) -> T<6xC>
        %spread = "$scatter"(%x, %at, %x) ({combiner(op)})
            {{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
                scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
            : (T<6xC>, T<6x1xi32>, T<6xC>) -> T<6xC>
        return %all, %running, %spread"""
    executable = build(device, "%x: T<6xC>, %at: T<6x1xi32>", "T<C>, T<6xC>, T<6xC>", body)
    total, running, spread = call(executable, x, at)
    want = x.copy()
    fold.at(want, at[:, 0], x)
    assert total == fold.reduce(x)
    assert_array_equal(running, fold.accumulate(x))
    assert_array_equal(spread, want)


@on_each_device
def test_complex_orders_maps_and_convolutions(device: str) -> None:
    x = whole(12)
    body = f"""%sorted = "$sort"(%x) ({comparator("LT")}) : (T<12xC>) -> T<12xC>
        %e = $constant dense<(0.0, 0.0)> : T<C>
        %source = $constant dense<[(1.0, 2.0), (3.0, -4.0)]> : T<2xC>
        %peaks = "$select_and_scatter"(%x, %source, %e) ({comparator("GE")}, {combiner("add")})
            {{window_dimensions = array<i64: 6>, window_strides = array<i64: 6>}}
            : (T<12xC>, T<2xC>, T<C>) -> T<12xC>
        %mapped = "$map"(%x, %sorted) ({combiner("multiply")}) {{dimensions = array<i64: 0>}}
            : (T<12xC>, T<12xC>) -> T<12xC>
        %a = $reshape %x : (T<12xC>) -> T<1x1x12xC>
        %k = $reshape %source : (T<2xC>) -> T<1x1x2xC>
        %slid = $convolution(%a, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {{}}
            {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}}
            : (T<1x1x12xC>, T<1x1x2xC>) -> T<1x1x11xC>
        return %sorted, %peaks, %mapped, %slid"""
    results = "T<12xC>, T<12xC>, T<12xC>, T<1x1x11xC>"
    ordered, peaks, mapped, slid = call(build(device, "%x: T<12xC>", results, body), x)
    want = np.zeros_like(x)
    want[x.reshape(2, 6).argmax(1) + np.array([0, 6])] = [1 + 2j, 3 - 4j]
    assert_array_equal(ordered, np.sort(x))
    assert_array_equal(peaks, want)
    assert_array_equal(mapped, x * ordered)
    assert_array_equal(slid[0, 0], np.convolve(x, [3 - 4j, 1 + 2j], "valid"))


@on_each_device
def test_complex_values_pass_through_loops_branches_and_tuples(device: str) -> None:
    body = """%zero = $constant dense<0> : T<i32>
        %one = $constant dense<1> : T<i32>
        %w:3 = $while(%k = %c, %z = %c, %i = %zero) : T<5xC>, T<5xC>, T<i32>
          cond { %t = $compare LT, %i, %n : (T<i32>, T<i32>) -> T<i1> $return %t : T<i1> }
          do { %y = $multiply %z, %k : T<5xC>
               %j = $add %i, %one : T<i32>
               $return %k, %y, %j : T<5xC>, T<5xC>, T<i32> }
        %all = $tuple %w#0, %w#2, %w#1 : tuple<T<5xC>, T<i32>, T<5xC>>
        %last = $get_tuple_element %all[2] : (tuple<T<5xC>, T<i32>, T<5xC>>) -> T<5xC>
        %r = "$case"(%n) ({ %m = $negate %last : T<5xC> $return %m : T<5xC> },
                          { $return %last : T<5xC> }) : (T<i32>) -> T<5xC>
        return %r"""
    c = whole(5)
    executable = build(device, "%c: T<5xC>, %n: T<i32>", "T<5xC>", body)
    assert_array_equal(call(executable, c, 0)[0], -c)
    assert_array_equal(call(executable, c, 2)[0], c * c * c)


@on_each_device
@pytest.mark.parametrize(
    ("other", "dtype"),
    [("2x2xf64", "f8"), ("2x2x2xf32", "f4"), ("2x2x8xui8", "u1"), ("2xcomplex<f64>", "c16")],
)
def test_a_complex_bitcast_reads_memory(other: str, dtype: str, device: str) -> None:
    x = whole(2, 2) + np.complex64(0.1j)
    body = f"""%y = $bitcast_convert %x : (T<2x2xC>) -> T<{other}>
               %z = $bitcast_convert %y : (T<{other}>) -> T<2x2xC> return %y, %z"""
    y, z = call(build(device, "%x: T<2x2xC>", f"T<{other}>, T<2x2xC>", body), x)
    assert_array_equal(y.ravel(), x.ravel().view(dtype))
    assert_array_equal(z, x)


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ('"$floor"(%z) : (T<2xC>)', "floor: complex types are not supported"),
        ('"$add"(%z, %x) : (T<2xC>, T<2xf32>)', "expected operand 1 to be complex"),
        ('"$multiply"(%x, %z) : (T<2xf32>, T<2xC>)', "expected operand 0 to be complex"),
    ],
)
def test_a_misuse_of_complex_numbers_is_named(op: str, words: str) -> None:
    with pytest.raises(xrt.Error, match=words):
        build("reference", "%z: T<2xC>, %x: T<2xf32>", "T<2xC>", f"%y = {op} -> T<2xC> return %y")


# Small floats

SMALL_FLOATS = [
    *(f"f8{name}" for name in ("E4M3FN", "E5M2", "E4M3FNUZ", "E5M2FNUZ", "E4M3B11FNUZ")),
    *("f8E4M3", "f8E3M4", "f8E8M0FNU", "f6E2M3FN", "f6E3M2FN", "f4E2M1FN"),
]


def assert_same(got: Any, want: Any) -> None:
    assert got.dtype == want.dtype
    got, want = got.astype(np.float32), want.astype(np.float32)
    assert_array_equal(got, want)
    assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@on_each_device
@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_a_small_float_has_the_values_and_the_rounding_of_ml_dtypes(name: str, device: str) -> None:
    dtype = getattr(ml_dtypes, f"float{name[1]}_{name[2:].lower()}")
    codes = np.arange(2 ** int(name[1]), dtype=np.uint8).view(dtype)
    values = np.sort(codes.astype(np.float32))
    values = values[np.isfinite(values)]
    ties = np.append(values[:-1] / 2 + values[1:] / 2, values[-1] * (1 + np.arange(33) / 32))
    x = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.inf]])
    x = np.append(x, -x).astype(np.float32)
    x = x[(x == 0) | (np.abs(x) >= 2.0**-126)]  # below that, ml_dtypes always rounds E8M0 up
    body = f"""%wide = $convert %c : (T<?x{name}>) -> T<?xf32>
               %narrow = $convert %x : (T<?xf32>) -> T<?x{name}>
               %sum = $add %c, %c : T<?x{name}> return %wide, %narrow, %sum"""
    results = f"T<?xf32>, T<?x{name}>, T<?x{name}>"
    executable = build(device, f"%c: T<?x{name}>, %x: T<?xf32>", results, body)
    wide, narrow, twice = call(executable, codes, x)
    assert_same(wide, codes.astype(np.float32))
    assert_same(narrow, x.astype(dtype))
    assert_same(twice, (wide * 2).astype(dtype))


@on_each_device
@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_are_summed_in_f32_and_ordered_by_value(name: str, device: str) -> None:
    dtype = getattr(ml_dtypes, f"float{name[1]}_{name[2:].lower()}")
    x = np.random.default_rng(2).uniform(0.1 if "U" in name else -2, 2, (3, 40)).astype(dtype)
    t = f"T<3x40x{name}>"
    body = f"""%dot = $dot_general %x, %x, contracting_dims = [1] x [1] : ({t}, {t}) -> T<3x3xf32>
        %e = $constant dense<0.5> : T<{name}>
        %max = $reduce(%x init: %e) applies $maximum across dimensions = [1]
            : ({t}, T<{name}>) -> T<3x{name}>
        %top:2 = chlo.top_k(%x, k = 9) : {t} -> (T<3x9x{name}>, T<3x9xi32>)
        return %dot, %max, %top#0"""
    results = f"T<3x3xf32>, T<3x{name}>, T<3x9x{name}>"
    dot, most, top = call(build(device, f"%x: {t}", results, body), x)
    wide = x.astype(np.float32)
    assert_allclose(dot, wide @ wide.T, 1e-5, 1e-5)
    assert_same(most, wide.max(1).astype(dtype))
    assert_same(top, (-np.sort(-wide))[:, :9].astype(dtype))


# Tokens


@on_each_device
def test_a_token_is_an_empty_tensor_of_bools(device: str) -> None:
    body = """%new = $create_token : !$token
              %none = $after_all : !$token
              %all = $after_all %t, %new, %none : !$token
              return %all, %x"""
    executable = build(device, "%t: !$token, %x: T<i32>", "!$token, T<i32>", body)
    token, x = call(executable, np.zeros(0, bool), 7)
    assert (token.dtype, token.shape, x) == (np.bool_, (0,), 7)
