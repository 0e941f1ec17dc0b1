"""Whether an index is a multiple of a vector's length."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from cthreads.ir.analysis.polynomial import Monomial, Poly
from cthreads.ir.preconditions import canonical

MAX_CHOICES = 4
"""Nested ones that are looked into. The start of a slice has three."""


def alignment_needs(
    index: Poly, count: int, *, assume: bool, denied: Collection[str], depth: int = MAX_CHOICES
) -> list[str] | None:
    """The preconditions under which `index` is a multiple of `count`, or None if there are none.

    `row * w + 4 * col` is a multiple of four whenever `w` is, and so is `min(4 * col, w)`.
    """

    def ways(monomial: Monomial, factor: int) -> Iterator[list[str]]:
        for atom in monomial:
            if atom.name and assume:
                if (text := canonical(("*", -1, ("%", atom.name, factor)))) not in denied:
                    yield [text]
            elif atom.cases and depth:
                each = [
                    alignment_needs(
                        case.poly, factor, assume=assume, denied=denied, depth=depth - 1
                    )
                    for _, case in atom.cases()
                ]
                if None not in each:
                    yield [text for texts in each for text in texts or ()]

    needs = []
    for monomial, coefficient in index.terms.items():
        if coefficient % count:
            factor = count // 2 if coefficient % 2 == 0 else count
            if (way := next(ways(monomial, factor), None)) is None:
                return None
            needs += way
    return needs
