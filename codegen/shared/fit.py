#!/usr/bin/env python3
"""Fits the coefficients of the math functions. It needs mpmath.

    python3 codegen/shared/fit.py > codegen/shared/coefficients.h
    clang-format -i codegen/shared/coefficients.h

Every fit minimises the largest relative error of the whole function, not of its polynomial.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import mpmath as mp
from mpmath import mpf

mp.mp.dps = 90
POINTS = 120
ROUNDS = 16
SINGLE, DOUBLE = 24, 53


class Row(NamedTuple):
    """One point. The error of coefficients c there is (basis . c - target) / scale(c)."""

    basis: list[mpf]
    target: mpf
    scale: Callable[[list[mpf]], mpf]


class Fit(NamedTuple):
    coefficients: list[mpf]
    error: mpf


def rounded(x: mpf, bits: int, rounding: str = "n") -> mpf:
    return mpf(x, prec=bits, rounding=rounding)


def grid(low: mpf, high: mpf) -> list[mpf]:
    """Chebyshev nodes: they crowd at the ends, as the peaks of the error do."""
    angles = (mp.pi * (i + 0.5) / POINTS for i in range(POINTS))
    return [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]


def normal_equations(rows: list[Row], weights: list[mpf]) -> tuple[mp.matrix, mp.matrix]:
    columns = list(zip(*(row.basis for row in rows), strict=True))
    weighted = [[w * x for w, x in zip(weights, column, strict=True)] for column in columns]
    targets = [row.target for row in rows]
    left = mp.matrix([[mp.fdot(a, b) for b in columns] for a in weighted])
    return left, mp.matrix([mp.fdot(a, targets) for a in weighted])


def errors(rows: list[Row], c: list[mpf]) -> list[mpf]:
    return [abs((mp.fdot(row.basis, c) - row.target) / row.scale(c)) for row in rows]


def solve_rounded(left: mp.matrix, right: mp.matrix, bits: int) -> list[mpf]:
    """Rounds one coefficient at a time, and lets the later ones make up for it."""
    c: list[mpf] = []
    for i in range(len(right)):
        rest = [
            right[j] - mp.fdot((left[j, k], c[k]) for k in range(i)) for j in range(i, len(right))
        ]
        c.append(rounded(mp.lu_solve(left[i:, i:], mp.matrix(rest))[0], bits))
    return c


def minimax(rows: list[Row], bits: int) -> Fit:
    """Lawson's method: least squares, with the weight moved to where the error is large."""
    c = [mpf(0)] * len(rows[0].basis)
    emphasis = [mpf(1)] * len(rows)
    for step in range(ROUNDS):
        weights = [e / row.scale(c) ** 2 for e, row in zip(emphasis, rows, strict=True)]
        left, right = normal_equations(rows, weights)
        c = list(mp.lu_solve(left, right))
        if step >= 4:  # by now a rational function's denominator has settled
            emphasis = [e * error for e, error in zip(emphasis, errors(rows, c), strict=True)]
    c = solve_rounded(left, right, bits)
    return Fit(c, max(errors(rows, c)))


class Series(NamedTuple):
    """function(x) = head(x) + x^first * P(x^step) on [low, high]."""

    name: str
    formula: str
    function: Callable[[mpf], mpf]
    head: Callable[[mpf], mpf]
    first: int
    step: int
    low: mpf
    high: mpf
    terms: tuple[int, int]  # for f32 and f64

    def fit(self, terms: int, bits: int) -> Fit:
        def row(x: mpf) -> Row:
            y = self.function(x)
            basis = [x ** (self.first + self.step * i) for i in range(terms)]
            return Row(basis, y - self.head(x), lambda _: y)

        return (
            minimax([row(x) for x in grid(self.low, self.high)], bits) if terms else Fit([], mpf(0))
        )


class Sigmoid(NamedTuple):
    """function(x) = A / (A + B) on [0, limit], with A = x + x^2 P(x) and B = b0 + x Q(x)."""

    name: str
    function: Callable[[mpf], mpf]
    b0: mpf
    limits: tuple[float, float]  # where the function has rounded to 1
    terms: tuple[tuple[int, int], tuple[int, int]]  # of P and Q

    def fit(self, limit: float, terms: tuple[int, int], bits: int) -> Fit:
        def row(x: mpf, y: mpf, tolerance: float) -> Row:
            p = [x ** (2 + i) for i in range(terms[0])]
            q = [x ** (1 + i) for i in range(terms[1])]
            return Row(
                [t * (1 - y) for t in p] + [-t * y for t in q],
                y * self.b0 - x * (1 - y),
                lambda c: tolerance * y * (x + self.b0 + mp.fdot(p + q, c)),
            )

        rows = [row(x, self.function(x), 1) for x in grid(mpf(0), mpf(limit))]
        # All larger arguments are clamped to the limit, so it must give exactly 1.
        return minimax([*rows, row(mpf(limit), mpf(1), 0.05)], bits)


def twice_atanh(s: mpf) -> mpf:
    return 2 * mp.atanh(s)


ZERO, LN2 = mpf(0), mp.log(2)
LOG_END = 3 - 2 * mp.sqrt(2)  # (m - 1) / (m + 1) at m = sqrt(2)
TRIG_END = mpf("0.795")  # pi / 4, and room for a quadrant that was rounded the wrong way

SERIES = [
    Series("EXP", "exp(r) = 1 + r + r^2 P(r)", mp.exp, lambda r: 1 + r, 2, 1, -LN2, LN2, (6, 12)),
    Series(
        "EXPM1", "expm1(r) = r + r^2 P(r)", mp.expm1, lambda r: r, 2, 1, -LN2 / 2, LN2 / 2, (5, 11)
    ),
    Series(
        "LOG",
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        twice_atanh,
        lambda s: 2 * s,
        3,
        2,
        ZERO,
        LOG_END,
        (3, 7),
    ),
    Series(
        "LONG_LOG",
        "2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        twice_atanh,
        lambda s: 2 * s + 2 * s**3 / 3,
        5,
        2,
        ZERO,
        LOG_END,
        (0, 7),
    ),
    Series("TANH", "tanh(r) = r + r^3 P(r^2)", mp.tanh, lambda r: r, 3, 2, ZERO, LN2 / 4, (3, 6)),
    Series("SIN", "sin(r) = r + r^3 P(r^2)", mp.sin, lambda r: r, 3, 2, ZERO, TRIG_END, (3, 6)),
    Series("COS", "cos(r) = 1 + r^2 P(r^2)", mp.cos, lambda _: 1, 2, 2, ZERO, TRIG_END, (4, 7)),
    Series("ATAN", "atan(t) = t + t^3 P(t^2)", mp.atan, lambda t: t, 3, 2, ZERO, mpf(1), (8, 20)),
    Series(
        "CBRT",
        "cbrt(a) = P(a), roughly",
        mp.cbrt,
        lambda _: 0,
        0,
        1,
        mpf("0.35"),
        mpf("2.83"),
        (5, 5),
    ),
]
# A short B keeps its alternating terms from cancelling.
SIGMOIDS = [
    Sigmoid("ERF", mp.erf, mp.sqrt(mp.pi) / 2, (4.0, 6.0), ((7, 6), (24, 9))),
]


def parts(x: mpf, bits: int, count: int) -> list[mpf]:
    """Floats that sum to x. All are positive, so that subtracting 0 times each keeps a -0."""
    result: list[mpf] = []
    for _ in range(count):
        result.append(rounded(x - sum(result), bits, "d"))
    return result


def literal(x: mpf) -> str:
    mantissa, exponent = float(x).hex().split("p")
    return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}"


def print_table(name: str, comment: str, lists: Iterable[list[mpf]]) -> None:
    bodies = (f"{{{len(c)}, {{{', '.join(map(literal, c)) or 0}}}}}" for c in lists)
    print(f"\n// {comment}\nstatic const coefficients {name}[2] = {{{', '.join(bodies)}}};")


def error_note(fits: list[Fit]) -> str:
    return "Relative error " + " and ".join(f"{float(f.error):.1e}" for f in fits if f.error) + "."


def print_sigmoid(s: Sigmoid) -> None:
    fits = [s.fit(*case) for case in zip(s.limits, s.terms, (SINGLE, DOUBLE), strict=True)]
    a = [f.coefficients[:p] for f, (p, _) in zip(fits, s.terms, strict=True)]
    b = [[s.b0, *f.coefficients[p:]] for f, (p, _) in zip(fits, s.terms, strict=True)]
    formula = f"{s.name.lower()}(x) = A / (A + B), where A = x + x^2 P(x)."
    print_table(f"{s.name}_A", f"{formula} {error_note(fits)}", a)
    print_table(f"{s.name}_B", "B = P(x).", b)
    print_table(f"{s.name}_LIMIT", "Where the fit ends, at 1.", ([mpf(x)] for x in s.limits))


def main() -> None:
    print("// Written by fit.py. Each table has a row for f32 and one for f64, lowest power first.")
    print('#pragma once\n\n#include "codegen/shared/real.h"')
    for s in SERIES:
        fits = [s.fit(*case) for case in zip(s.terms, (SINGLE, DOUBLE), strict=True)]
        print_table(
            f"{s.name}_SERIES", f"{s.formula}. {error_note(fits)}", (f.coefficients for f in fits)
        )
    for sigmoid in SIGMOIDS:
        print_sigmoid(sigmoid)
    print_table(
        "LN2_PARTS", "log(2), as a sum.", (parts(LN2, bits, 2) for bits in (SINGLE, DOUBLE))
    )
    print_table(
        "HALF_PI_PARTS",
        "pi / 2, as a sum.",
        (parts(mp.pi / 2, bits, 3) for bits in (SINGLE, DOUBLE)),
    )
    with mp.workprec(1400):
        bits = int(mp.ldexp(2 / mp.pi, 64 * 19))
    words = ", ".join(f"0x{bits >> 64 * i & (2**64 - 1):016x}" for i in reversed(range(20)))
    print("\n// 2 / pi in base 2^64, from its integer part on.")
    print(f"static const uint64_t TWO_OVER_PI[20] = {{{words}}};")


if __name__ == "__main__":
    main()
