"""Ops that work element by element."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from .._tensor import FAILURE, Operand, Tensor, highest, lowest
from .table import Call, lowers


def _promoted(call: Call, x: Operand, y: Operand) -> tuple[Tensor, Tensor]:
    """Both in their common type, where that is not the result's."""
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    _, dtype = elementwise_dtypes(*call.examples[:2], type_promotion_kind=kind)
    return call.builder.tensor(x, dtype).widened(), call.builder.tensor(y, dtype).widened()


def _operand(call: Call, x: Operand) -> Tensor:
    """It is rounded to the result's type first, which shows if that is a narrow float."""
    return call.builder.tensor(x, call.dtype).widened()


def _factor(call: Call, x: Operand) -> Tensor:
    """The second operand of a product or a quotient is spared that, if it is a scalar."""
    return _operand(call, x) if isinstance(x, Tensor) and x.rank else call.operand(x)


def formula(names: str, function: Callable[..., Tensor], *, complex: bool = False) -> None:
    """For an op whose operands all take the result's type."""
    lowers(names, complex=complex)(lambda call, *xs: function(*(_operand(call, x) for x in xs)))


def _named(op: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.map(op, *others)


# Ops that the builder has

for _names, _op in {
    "sqrt": "sqrt",
    "rsqrt": "rsqrt",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log": "log",
    "log1p": "log_plus_one",
    "sigmoid": "logistic",
    "sin": "sine",
    "cos": "cosine",
    "tan": "tan",
    "asin": "asin",
    "acos": "acos",
    "atan": "atan",
    "atan2": "atan2",
    "sinh": "sinh",
    "cosh": "cosh",
    "tanh": "tanh",
    "asinh": "asinh",
    "acosh": "acosh",
    "atanh": "atanh",
    "erf": "erf",
    "erfc": "erfc",
    "erfinv": "erf_inv",
    "lgamma": "lgamma",
    "special_i1e": "bessel_i1e",
    "maximum": "maximum",
    "minimum": "minimum",
    "bitwise_not": "not",
    "bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor": "and",
    "bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor": "or",
    "bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor": "xor",
    """bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar bitwise_left_shift.Scalar_Tensor
       __lshift__.Tensor __lshift__.Scalar""": "shift_left",
}.items():
    formula(_names, _named(_op))

formula("neg", _named("negate"), complex=True)


@lowers("abs", complex=True)
def _abs(call: Call, x: Tensor) -> Tensor:
    return abs(x.widened())


@lowers("nextafter")
def _next_after(call: Call, x: Tensor, toward: Tensor) -> Tensor:
    return x.to(call.dtype).map("next_after", toward)


# Arithmetic


def _scaled(call: Call, x: Operand, alpha: Operand) -> Tensor:
    """A GPU takes a term as it does a factor."""
    x = _operand(call, x) if call.builder.device.type == "cpu" else _factor(call, x)
    return x if alpha == 1 else x * alpha


@lowers("add.Tensor add.Scalar", complex=True)
def _add(call: Call, x: Operand, y: Operand, alpha: Operand) -> Tensor:
    return _operand(call, x) + _scaled(call, y, alpha)


@lowers("sub.Tensor sub.Scalar", complex=True)
def _subtract(call: Call, x: Operand, y: Operand, alpha: Operand) -> Tensor:
    return _operand(call, x) - _scaled(call, y, alpha)


@lowers("mul.Tensor mul.Scalar", complex=True)
def _multiply(call: Call, x: Operand, y: Operand) -> Tensor:
    return _operand(call, x) * _factor(call, y)


@lowers("div.Tensor div.Scalar true_divide.Tensor true_divide.Scalar", complex=True)
def _true_divide(call: Call, x: Operand, y: Operand) -> Tensor:
    return _operand(call, x) / _factor(call, y)


def _divisor(y: Tensor) -> Tensor:
    """As in PyTorch, only the CPU refuses to divide an integer by 0."""
    if not y.dtype.is_floating_point and y.builder.device.type == "cpu":
        y.ne(0).check(FAILURE + "ZeroDivisionError")
    return y


def _fmod(x: Tensor, y: Tensor) -> Tensor:
    return x.map("remainder", _divisor(y))


def _has_other_sign(rest: Tensor, y: Tensor) -> Tensor:
    return rest.ne(0) & (rest < 0).ne(y < 0)


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = _fmod(x, y)
    return _has_other_sign(rest, y).where(rest + y, rest)


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    rest = _fmod(x, y)
    too_high = _has_other_sign(rest, y).to(x.dtype)
    if not x.dtype.is_floating_point:
        return x / y - too_high
    nearly = (x - rest) / y - too_high  # an integer, but for rounding
    floor = nearly.map("floor")
    floor = (nearly - floor > 0.5).where(floor + 1, floor)
    return y.eq(0).where(x / y, nearly.eq(0).where(_copy_sign(x.like(0), x / y), floor))


@lowers("div.Tensor_mode div.Scalar_mode")
def _divide(call: Call, x: Operand, y: Operand, rounding: str | None) -> Tensor:
    x, y = _operand(call, x), _factor(call, y)
    if rounding == "floor":
        return floor_divide(x, y)
    return _truncate((x / _divisor(y)).to(call.dtype)) if rounding else x / y


# PyTorch takes these powers so too, which shows in the signs of zeros and infinities.
_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.map("sqrt"),
    -0.5: lambda x: x.map("rsqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@lowers("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def _power(call: Call, x: Operand, y: Operand) -> Tensor:
    x = _operand(call, x)
    if isinstance(y, int | float) and y in _POWERS and x.dtype.is_floating_point:
        return _POWERS[y](x)
    return x.map("power", _operand(call, y))


def _sign_bit(x: Tensor) -> Tensor:
    return (x.bits() if x.dtype.is_floating_point else x) < 0


def _copy_sign(x: Tensor, y: Tensor) -> Tensor:
    return _sign_bit(y).where(-abs(x), abs(x))


def _hypotenuse(x: Tensor, y: Tensor) -> Tensor:
    long, short = abs(x).at_least(abs(y)), abs(x).at_most(abs(y))
    ratio = long.eq(0).where(0, short / long)
    return (_is_infinite(x) | _is_infinite(y)).where(
        math.inf, long * (ratio * ratio + 1).map("sqrt")
    )


def _logarithm(x: Tensor, base: int) -> Tensor:
    """Programs round it to count digits, so it must not be on the wrong side of an integer."""
    y = x.log() / math.log(base)
    whole = y.map("round_nearest_even")
    power = x.like(base).map("power", whole)
    is_near = abs(y - whole) <= abs(whole) * float(4 * torch.finfo(x.dtype).eps)
    is_wrong = ((x >= power) & (y < whole)) | ((x <= power) & (y > whole))
    mended: Tensor = (is_near & is_wrong).where(whole, y)
    return mended


def _shift_right(x: Tensor, y: Tensor) -> Tensor:
    return x.map("shift_right_arithmetic" if x.dtype.is_signed else "shift_right_logical", y)


formula("fmod.Tensor fmod.Scalar", _fmod)
formula("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", _remainder)
lowers("floor_divide floor_divide.Scalar")(lambda call, x, y: _divide(call, x, y, "floor"))
formula("reciprocal", lambda x: 1 / x)
formula("exp2", lambda x: x.like(2).map("power", x))
formula("log2", lambda x: _logarithm(x, 2))
formula("log10", lambda x: _logarithm(x, 10))
formula("digamma", lambda x: x.eq(0).where(-1 / x, x.map("digamma")))
formula("sign", lambda x: x if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0))
formula("copysign.Tensor copysign.Scalar", _copy_sign)
formula("hypot", _hypotenuse)
formula("fmax", lambda x, y: (y.isnan() | (x > y)).where(x, y))
formula("fmin", lambda x, y: (y.isnan() | (x < y)).where(x, y))
formula(
    """bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar
       bitwise_right_shift.Scalar_Tensor __rshift__.Tensor __rshift__.Scalar""",
    _shift_right,
)


# Rounding and clamping


def _rounding(op: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.map(op) if x.dtype.is_floating_point else x


def _truncate(x: Tensor) -> Tensor:
    return (x < 0).where(x.map("ceil"), x.map("floor")) if x.dtype.is_floating_point else x


formula("floor", _rounding("floor"))
formula("ceil", _rounding("ceil"))
formula("round", _rounding("round_nearest_even"))
formula("trunc", _truncate)


@lowers("round.decimals")
def _round_to_decimals(call: Call, x: Tensor, decimals: int) -> Tensor:
    x, scale, nearest = call.operand(x), 10.0 ** abs(decimals), _rounding("round_nearest_even")
    return nearest(x * scale) / scale if decimals >= 0 else nearest(x / scale) * scale


@lowers("clamp clamp.Tensor hardtanh")
def _clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    x = call.operand(x)
    if isinstance(low, int | float) and low < lowest(x.dtype).real:
        low = None
    if isinstance(high, int | float) and high > highest(x.dtype).real:
        high = None
    x = x if low is None else x.at_least(low)
    return x if high is None else x.at_most(high)


# Tests


def _comparison(op: str) -> Callable[..., Tensor]:
    return lambda call, x, y: _named(op)(*_promoted(call, x, y))


for _names, _op in {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}.items():
    lowers(f"{_names}.Tensor {_names}.Scalar")(_comparison(_op))


def _is_infinite(x: Tensor) -> Tensor:
    return abs(x.widened()).eq(math.inf) if x.dtype.is_floating_point else x.ne(x)


formula("logical_not", _named("not"))
formula("logical_and", _named("and"))
formula("logical_or", _named("or"))
formula("logical_xor", _named("xor"))
lowers("isnan")(lambda call, x: x.isnan())
lowers("isinf")(lambda call, x: _is_infinite(x))
lowers("signbit")(lambda call, x: _sign_bit(x))


@lowers("where.self", complex=True)
def _where(call: Call, test: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return test.to(torch.bool).where(x, y.to(call.dtype))


@lowers("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return mask.where(value, x)


@lowers("_assert_async _assert_async.msg")
def _assert(call: Call, x: Tensor, message: str = "expected a value other than 0") -> None:
    x.to(torch.bool).check(FAILURE + message)


# Activations


@lowers("elu")
def _exponential_unit(call: Call, *operands: Operand) -> Tensor:
    x, alpha, scale, input_scale = map(call.operand, operands)
    below = (x * input_scale).map("exponential_minus_one") * (alpha * scale)
    return (x > 0).where(x * scale, below)


formula("relu", lambda x: x.at_least(0))
lowers("leaky_relu")(lambda call, x, slope: (x > 0).where(x.widened(), x.widened() * slope))
formula("silu", lambda x: x * x.map("logistic"))


@lowers("gelu")
def _gelu(call: Call, x: Tensor, approximate: str) -> Tensor:
    x = call.operand(x)
    if approximate == "tanh":
        return x * 0.5 * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).map("tanh") + 1)
    return x * 0.5 * ((x * math.sqrt(0.5)).map("erf") + 1)


# Complex numbers


@lowers("complex", complex=True)
def _complex(call: Call, real: Tensor, imaginary: Tensor) -> Tensor:
    return real.map("complex", imaginary)


@lowers("polar", complex=True)
def _polar(call: Call, length: Tensor, angle: Tensor) -> Tensor:
    return (length * angle.map("cosine")).map("complex", length * angle.map("sine"))


lowers("view_as_real", complex=True)(lambda call, x: x.op("as_real"))
lowers("view_as_complex", complex=True)(lambda call, x: x.op("as_complex"))
lowers("conj_physical _conj_physical", complex=True)(lambda call, x: x.map("conj"))
