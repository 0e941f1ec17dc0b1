"""Derives the math library's polynomials, and writes cthreads/frontend/mathlib/coefficients.py.

Each is a weighted least-squares fit at Chebyshev nodes, which is within a small factor of the
minimax fit. It has the lowest degree that keeps the error within its share of a rounding error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill

import mpmath as mp
import numpy as np

mp.mp.dps = 120
NODES = 80
OUTPUT = Path(__file__).parents[1] / "cthreads/frontend/mathlib/coefficients.py"
HEAD = '''"""Polynomials, highest power first, fitted and written by scripts/fit_polynomials.py."""

from cthreads.frontend.mathlib.floats import Polynomial

# fmt: off
'''
Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    low: float
    high: float
    target: Function
    weight: Function
    """What an error of 1 in the polynomial does to the final result, relatively."""
    tolerance: float = 0.3
    """In rounding errors."""
    types: tuple[type, ...] = (np.float32, np.float64)


def odd(name: str, f: Function, limit: float, tolerance: float = 0.3) -> Fit:
    def ratio(z: mp.mpf) -> mp.mpf:
        return f(mp.sqrt(z)) / mp.sqrt(z)

    meaning = f"{name.lower()}(x) = x + x**3 * P(x**2)"
    return Fit(
        name, meaning, 0, limit**2, lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z), tolerance
    )


def scaled_erfc(q: mp.mpf) -> mp.mpf:
    x = 3 * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def stirling_rest(w: mp.mpf) -> mp.mpf:
    x = 1 / mp.sqrt(w)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


# fmt: off
FITS = (
    Fit("EXP", "exp(x) = 1 + x + x**2 * P(x)", -0.3468, 0.3468,
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.exp(x), 0.1),
    Fit("LOG", "log(1 + x) = x + x**2 * P(x)", -0.293, 0.4143,
        lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / mp.log1p(x), 0.9, (np.float32,)),
    Fit("ATANH", "atanh(x) = x + x**3 / 3 + x**5 * P(x**2)", 0, 0.1716**2,
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2, lambda z: z * z, 0.0005),
    odd("SIN", mp.sin, 0.7865),
    Fit("COS", "cos(x) = 1 - x**2 / 2 + x**4 * P(x**2)", 0, 0.7865**2,
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, lambda z: z * z / mp.cos(mp.sqrt(z))),
    odd("TAN", mp.tan, 0.7865),
    odd("ASIN", mp.asin, 0.5625),
    odd("ATAN", mp.atan, 1),
    odd("SINH", mp.sinh, 1),
    odd("TANH", mp.tanh, 1),
    Fit("ERF", "erf(x) = x + x * P(x**2)", 0, 1,
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: 1, 0.3),
    Fit("LOG2_ERFC", "erfc(x) = 2 ** P(x)", 1, 4,
        lambda x: mp.log(mp.erfc(x), 2), mp.erfc, 0.5, (np.float32,)),
    Fit("LOG_ERFC", "erfc(x) = exp(P(x))", 1, 6,
        lambda x: mp.log(mp.erfc(x)), lambda x: mp.erfc(x) + 1e-15, 0.5, (np.float64,)),
    Fit("ERFC", "erfc(x) = exp(-x**2) * (1 + P(q)) / (1 + 2 * x), with q = (x - 3) / (x + 3)",
        -0.7143, 0.8065, scaled_erfc, lambda q: 1),
    Fit("LGAMMA_1", "lgamma(1 + x) = x * P(x)", -0.25, 0.25,
        lambda x: mp.loggamma(1 + x) / x, lambda x: x / mp.loggamma(1 + x)),
    Fit("LGAMMA_2", "lgamma(2 + x) = x * P(x)", -0.25, 0.5,
        lambda x: mp.loggamma(2 + x) / x, lambda x: x / mp.loggamma(2 + x)),
    Fit("STIRLING", "lgamma(x) = (x - 0.5) * log(x) - x + log(2 * pi) / 2 + P(x**-2) / x",
        0, 1 / 64, stirling_rest, mp.sqrt, 0.005),
    Fit("LOG_SINC", "log(sin(pi * x) / (pi * x)) = x**2 * P(x**2)", 0, 0.25,
        lambda z: mp.log(mp.sincpi(mp.sqrt(z))) / z, lambda z: z, 0.1),
)
# fmt: on


def coefficients(fit: Fit, type_: type) -> list[np.floating]:
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(2 * k + 1) / (2 * NODES)) for k in range(NODES)]
    weights = [fit.weight(x) for x in nodes]
    wanted = [w * fit.target(x) for x, w in zip(nodes, weights, strict=True)]
    allowed = fit.tolerance * float(np.finfo(type_).eps) / 2
    columns: list[list[mp.mpf]] = []
    while True:
        columns.insert(0, [w * x ** len(columns) for x, w in zip(nodes, weights, strict=True)])
        if max(map(abs, _solve(columns, wanted)[1])) < allowed:
            break
    # Lowest power first, each is rounded and the rest are fitted again to make up for it.
    found = []
    while columns:
        found.insert(0, type_(_solve(columns, wanted)[0][len(columns) - 1]))
        wanted = [y - float(found[0]) * c for y, c in zip(wanted, columns.pop(), strict=True)]
    return found


def _solve(columns: list[list[mp.mpf]], wanted: list[mp.mpf]) -> tuple[mp.matrix, list[mp.mpf]]:
    """The least-squares solution and its residuals."""
    normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    solution = mp.lu_solve(normal, [mp.fdot(a, wanted) for a in columns])
    rows = zip(*columns, strict=True)
    return solution, [mp.fdot(row, solution) - y for row, y in zip(rows, wanted, strict=True)]


def source(fit: Fit) -> str:
    lines = [f"{fit.name} = Polynomial("]
    for type_ in fit.types:
        numbers = ", ".join(map(str, coefficients(fit, type_)))
        text = f"{'single' if type_ is np.float32 else 'double'}=({numbers}),"
        lines.append(fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 12))
    return "\n".join([*lines, ")", f'"""{fit.meaning}"""\n'])


if __name__ == "__main__":
    OUTPUT.write_text(HEAD + "\n".join(map(source, FITS)) + "# fmt: on\n", encoding="utf-8")
