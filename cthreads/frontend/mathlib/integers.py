"""Functions of integers. They are inlined, so that they can raise."""

from __future__ import annotations

import math

import numpy as np

from cthreads.frontend.mathlib.floats import Integer


def gcd(a: Integer, b: Integer) -> Integer:
    while b != 0:
        a, b = b, a % b
    return abs(a)


def lcm(a: Integer, b: Integer) -> Integer:
    return 0 if a == 0 or b == 0 else abs(a // gcd(a, b) * b)


def isqrt(n: Integer) -> Integer:
    """Newton's method, which falls to the root from any start above it."""
    if n < 0:
        raise ValueError(f"isqrt() needs a number of at least 0, not {n}")
    root = type(n)(math.sqrt(np.float32(n)) * 1.000001) + 1
    while root != 0 and n // root < root:
        root = (root + n // root) >> 1
    return root


def perm(n: Integer, k: Integer) -> Integer:
    if n < 0 or k < 0:
        raise ValueError(f"factorial() and perm() need numbers of at least 0, not {min(n, k)}")
    result = type(n)(k <= n)
    while k != 0 and result != 0:  # a product that has wrapped soon becomes 0
        result *= n
        n, k = n - 1, k - 1
    return result


def comb(n: Integer, k: Integer) -> Integer:
    """Common factors go first, so nothing overflows unless the result does."""
    if n < 0 or k < 0:
        raise ValueError(f"comb() needs numbers of at least 0, not {min(n, k)}")
    result, taken = type(n)(k <= n), type(n)(0)
    while result != 0 and taken < min(k, n - k, 64):  # after 64 steps, no type holds the result
        taken += 1
        common = gcd(result, taken)
        result = result // common * ((n - taken + 1) // (taken // common))
    return result


def round_to(n: Integer, digits: Integer) -> Integer:
    unit = type(n)(1)
    while digits < 0:
        if abs(n // 5 + (n < 0 and n % 5 != 0)) < unit:
            return type(n)(0)
        unit, digits = unit * 10, digits + 1
    q, r = divmod(n, unit)
    return (q + 1 if r > unit - r or (r == unit - r and q & 1) else q) * unit
