"""The gamma function and its logarithm, both from Stirling's series in pairs of floats."""

from __future__ import annotations

import math

from cthreads.frontend.mathlib import pairs
from cthreads.frontend.mathlib.coefficients import LGAMMA_1, LGAMMA_2, LOG_SINC, STIRLING
from cthreads.frontend.mathlib.constants import HALF_LOG_TAU, pieces
from cthreads.frontend.mathlib.exponentials import scaled_exp
from cthreads.frontend.mathlib.floats import Real, evaluate, format_of, rint
from cthreads.frontend.mathlib.logarithms import log, log_pair
from cthreads.frontend.mathlib.native import divide, floor, fma, isinf
from cthreads.frontend.mathlib.pairs import Pair

_STIRLING_FROM = 8
_CONSTANT = pieces((2 * HALF_LOG_TAU - 1) / 2, 24)


def _log(x: Pair) -> Pair:
    high, low = log_pair(x[0])
    return pairs.exact_sum(high, low + x[1] / x[0])


def _stirling(z: Pair) -> Pair:
    """`(z - 0.5) * (log(z) - 1) + (log(2 * pi) - 1) / 2`, and the series."""
    high, low = _log(z)
    main = pairs.multiply(pairs.add(z, (-0.5, 0.0)), (high - 1, low))
    inverse = 1 / z[0]
    series = fma(evaluate(STIRLING, inverse * inverse), inverse, _CONSTANT[1])
    return pairs.add(main, pairs.exact_sum(series, _CONSTANT[0]))


def _log_gamma(x: Real) -> Pair:
    """`log(abs(gamma(x)))`, for an x that is neither tiny nor huge nor a pole."""
    size, zero = abs(x), type(x)(0)
    # gamma(z) = gamma(z + 1) / z, and gamma(-z) = -1 / (z * f * sinc(f) * gamma(z))
    steps = _STIRLING_FROM - floor(size) if size < _STIRLING_FROM else zero
    product = zero + 1, zero
    for k in range(int(steps)):
        product = pairs.multiply(product, pairs.exact_sum(size, zero + k))
    result = pairs.subtract(_stirling(pairs.exact_sum(size, steps)), _log(product))
    if x < 0:
        f = abs(x - rint(x))
        result = pairs.add(result, _log(pairs.exact_product(size, f)))
        result = pairs.subtract((-evaluate(LOG_SINC, f * f) * f * f, zero), result)
    return result


def gamma(x: Real) -> Real:
    if abs(x) < format_of(x).epsilon / 4:
        return divide(1.0, x)
    if x < 0 and x == floor(x):
        return math.nan
    high, low = _log_gamma(min(x, 200.0))
    size = scaled_exp(type(x)(1), high, low)
    return -size if x < 0 and floor(x * 0.5) * 2 != floor(x) else size


def lgamma(x: Real) -> Real:
    epsilon = format_of(x).epsilon
    if isinf(x) or (x <= 0 and x == floor(x)):
        return math.inf
    if not epsilon / 4 < abs(x) < 1024 / epsilon:
        logarithm = log(abs(x))
        return -logarithm if abs(x) < 1 else x * (logarithm - 1)
    if 0.75 < x < 1.25:
        return fma(evaluate(LGAMMA_1, x - 1), x - 1, 0.0)  # adding 0.0 makes a zero positive
    if 1.75 < x < 2.5:
        return evaluate(LGAMMA_2, x - 2) * (x - 2)
    high, low = _log_gamma(x)
    return high + low
