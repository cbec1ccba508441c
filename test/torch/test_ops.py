"""The values at the edges, which PyTorch's own samples (tools/opinfo.py) seldom hold."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import strictly

INF, NAN = math.inf, math.nan
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 0.1, 20.0, -90.0, 1e30, 1e-40, INF, -INF, NAN]

UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc erfinv exp exp2 expm1 floor
    frac isinf isnan lgamma log log10 log1p log2 logical_not nan_to_num neg reciprocal relu round
    rsqrt sigmoid sign signbit sin sinh sqrt tan tanh trunc"""
BINARY = """add atan2 copysign div eq floor_divide fmax fmin fmod ge hypot logaddexp logical_xor lt
    maximum minimum mul ne nextafter pow remainder sub xlogy"""
ON_INTEGERS = """add bitwise_and bitwise_left_shift bitwise_right_shift bitwise_xor floor_divide
    fmod lt maximum mul remainder sub true_divide"""


def agree(function, *xs):
    """`function` gives a dictionary, so that a failure names the op."""
    torch.testing.assert_close(strictly(function)(*xs), function(*xs), equal_nan=True)


def apply_each(names):
    functions = {name: getattr(torch, name) for name in names.split()}
    return lambda *xs: {name: function(*xs) for name, function in functions.items()}


def test_unary_ops(device):
    agree(apply_each(UNARY), torch.tensor(FLOATS, device=device))


def test_binary_ops(device):
    x = torch.tensor([value for value in FLOATS if value not in (1e30, 1e-40)], device=device)
    agree(apply_each(BINARY), x[:, None], x.clone())


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int64], ids=str)
def test_integer_ops(dtype, device):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    x = torch.tensor([low + 1, -7, -1, 1, 2, 7, 64, high]).to(device, dtype)
    agree(apply_each(ON_INTEGERS), x[:, None], x.clone())


def test_numbers_beyond_the_type(device):
    def f(small, half):
        return {
            "compare": [small == -1, small < 300, small > -0.5, half < 1e6, half == 0.1],
            "wrap": [small + 300, small * -1, 3 - small, small**2],
            "clamp": [small.clamp(0, 255), F.hardtanh(half), half.clamp(-INF, NAN)],
            "scale": [half * 1e5, half / 1e5],
        }

    half = torch.tensor([0.1, -1e-3, 6e4], dtype=torch.float16, device=device)
    agree(f, torch.tensor([0, 44, 255], dtype=torch.uint8, device=device), half)


def test_operands_are_rounded_to_the_type_of_the_result():
    def f(half, whole):
        return {
            "numbers": [half % 0.1, half.fmod(0.1), half + 7e4, half // 0.1, half * 1e-9],
            "tensors": [half - whole, whole * half, whole / half, whole.maximum(half) % 2],
        }

    agree(f, torch.tensor([1, 2048, -6e4]).half(), torch.tensor([70000, 2049, 3]))


def test_floats_wrap_wherever_they_become_bytes():
    def f(x):
        return {
            "sums": [x.sum(dtype=torch.uint8), x.cumsum(0, dtype=torch.uint8)],
            "writes": [x.byte().fill_(x[0]), x.byte().slice_scatter(x[:2], 0, 1)],
        }

    agree(f, torch.tensor([-3.5, 200.0, 300.0]))


def test_a_deviation_may_have_a_square_beyond_float32():
    def f(x):
        return {"std": x.std(1) / x.amax(1), "var": x.var(1)[2] * 1e4}

    agree(f, torch.tensor([[1e20, 2e20, -1e20], [1e-25, 2e-25, 0], [1e4, 1e4 + 0.01, 1e4 + 0.03]]))


def test_a_diagonal_may_be_any_integer(device):
    agree(lambda x: [x.tril(2**63 - 1), x.triu(2**63 - 1)], torch.ones(3, 3, device=device))


def test_a_fill_takes_the_type_of_what_it_fills(device):
    def f(x, seven, half):
        assigned = x.clone()
        assigned[x > 0] = seven.cpu()  # from a GPU, eager mode takes only the same type
        return {
            "tensor": [x.masked_fill(x > 0, seven), x.masked_fill(x > 0, half)],
            "size": x.masked_fill(x > 0, x.shape[0]),
            "assigned": assigned,
            "where": [torch.where(x > 0, seven, x), torch.where(x > 0, x, seven)],
        }

    x = torch.tensor([-2.7, 1.5, -0.1], device=device)
    torch._dynamo.mark_dynamic(x, 0)
    agree(f, x, torch.tensor(7, device=device), torch.tensor(0.5, device=device).half())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_logarithm_of_a_power_is_whole(dtype, device):
    exponents = list(range(-120, 121)), list(range(11))
    twos = torch.tensor([2.0**k for k in exponents[0]], dtype=dtype, device=device)
    tens = torch.tensor([10**k for k in exponents[1]], dtype=dtype, device=device)
    found = strictly(lambda x, y: (x.log2(), y.log10()))(twos, tens)
    assert tuple(x.tolist() for x in found) == exponents


def test_nans_and_infinities_in_rows(device):
    def f(x):
        mask = torch.arange(4, device=device)[:, None] > torch.arange(4, device=device)
        qkv = x.nan_to_num(1, 2, 3).view(1, 1, 4, 4)
        return {
            "extremes": [*x.max(1), *x.min(1), x.argmax(), x.amin(0), *x.cummax(1)],
            "orders": [*x.sort(stable=True, descending=True), x.topk(2)[0], x.topk(3, 1, False)[0]],
            "pool": F.max_pool2d(x[None], 2, 1, 1, return_indices=True),
            "softmax": [x.softmax(1), x.log_softmax(1), x.logsumexp(1)],
            "a row that is all masked": F.scaled_dot_product_attention(qkv, qkv, qkv, mask),
        }

    x = [[1, -NAN, 3, NAN], [-INF] * 4, [INF, 0, -INF, INF], [2, 5, 5, -1]]
    agree(f, torch.tensor(x, device=device))


def test_masks_among_indices(device):
    def f(x, rows, values):
        return {"put": x.index_put((rows,), values), "fill": x.index_put((rows,), x[0, 0])}

    rows = torch.tensor([True, False, True], device=device)
    agree(f, torch.randn(3, 4, device=device), rows, torch.randn(2, 4, device=device))


def test_interpolation_at_symbolic_sizes(device):
    def f(x):
        return [F.interpolate(x, scale_factor=s, mode="bilinear") for s in (2.0, 0.7)]

    compiled = strictly(f, dynamic=True)
    for shape in ((2, 3, 5, 8), (2, 3, 11, 7)):
        x = torch.randn(shape, device=device)
        torch.testing.assert_close(compiled(x), f(x), rtol=1e-4, atol=1e-4)
