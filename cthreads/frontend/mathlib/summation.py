"""Summing floats with an error that does not grow with their number. It is inlined."""

from __future__ import annotations

from typing import Any

MAX_PLAIN_TERMS = 32
"""So few are simply added in order, which is about as accurate as NumPy's sum of them."""


def accurate_sum(terms: Any, block_sums: Any, rest: Any, zero: Any) -> Any:
    """The sum of `terms`, which is also that of `block_sums` and the terms in `rest`.

    Knuth's two-sum recovers what each addition of a block has rounded away.
    """
    if len(terms) <= MAX_PLAIN_TERMS:
        return sum(terms, zero)
    total, lost = sum(rest, zero), zero
    for block in block_sums:
        before, total = total, total + block
        taken = total - before
        lost += (before - (total - taken)) + (block - taken)
    return total + lost if lost == lost else total  # an infinite total leaves NaN in `lost`
