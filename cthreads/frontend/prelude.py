"""Parts of the language that are written in the language. They are inlined where they are used."""

from __future__ import annotations

from typing import Any


def apply(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def integer_power(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        raise ValueError(f"an integer cannot be raised to the negative power {exponent}")
    result = base * 0 + 1
    for _ in range(64):  # as it is plainly short, a whole function's host may run it
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent == 0:  # a last, unused square could overflow
            break
        base *= base
    return result


def modular_power(base: Any, exponent: Any, modulus: Any, multiply: Any) -> Any:
    if modulus == 0:
        raise ValueError("the third argument of pow() cannot be 0")
    if exponent < 0:
        raise ValueError(f"pow() with a modulus needs an exponent of at least 0, not {exponent}")
    result, base = 1 % modulus, base % modulus
    while exponent != 0:
        if exponent & 1:
            result = multiply(result, base, modulus)
        base = multiply(base, base, modulus)
        exponent >>= 1
    return result


def modular_product(x: Any, y: Any, modulus: Any) -> Any:
    """`x * y % modulus` for reduced operands, by doubling, so that nothing overflows."""
    total = x * 0
    sign = -1 if modulus < 0 else 1
    if sign < 0:
        x, y, modulus = -x, -y, -modulus
    while y != 0:
        if y & 1:
            total = total - (modulus - x) if total >= modulus - x else total + x
        x = x - (modulus - x) if x >= modulus - x else x + x
        y >>= 1
    return total - modulus if sign < 0 and total != 0 else total


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def extreme(items: Any, pick: Any, name: str) -> Any:
    if len(items) == 0:
        raise ValueError(f"{name}() of an empty sequence")
    best = items[0]
    for k in range(1, len(items)):
        best = pick(best, items[k])
    return best


def has_any(items: Any) -> bool:
    for item in items:  # noqa: SIM110 (this is what `any` compiles to)
        if item:
            return True
    return False


def has_all(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def any_in_list(items: Any) -> bool:
    """Python computes all of a list comprehension, so a later item can still raise."""
    found = False
    for item in items:
        found |= bool(item)
    return found


def all_in_list(items: Any) -> bool:
    holds = True
    for item in items:
        holds &= bool(item)
    return holds


def contains(items: Any, wanted: Any) -> bool:
    return has_any(item == wanted for item in items)


def extreme_by(items: Any, beats: Any, key: Any, name: str, default: Any) -> Any:
    """`min` or `max` with a `key`. `default` is a tuple of at most one value."""
    if len(items) == 0:
        if default:
            return default[0]
        raise ValueError(f"{name}() of an empty sequence")
    best = items[0]
    best_key = key(best)
    for k in range(1, len(items)):
        item = items[k]
        item_key = key(item)
        if beats(item_key, best_key):
            best, best_key = item, item_key
    return best


def extreme_of_kept(items: Any, pick: Any, name: str, default: Any) -> Any:
    """`min` or `max` of a generator with an `if`, whose length is not known beforehand."""
    found, best = False, 0
    for item in items:
        found, best = True, pick(best, item) if found else item
    if not found:
        if default:
            return default[0]
        raise ValueError(f"{name}() of an empty sequence")
    return best


def identity(value: Any) -> Any:
    return value


def fold(array: Any, function: Any, start: Any) -> Any:
    """Combine all the elements of an array of any rank with `function`, beginning at `start`."""
    for item in array:
        start = function(start, item) if array.ndim == 1 else fold(item, function, start)
    return start


def array_extreme(array: Any, pick: Any, name: str) -> Any:
    if array.size == 0:
        raise ValueError(f"{name}() of an empty array")
    return fold(array, pick, array[(0,) * array.ndim])
