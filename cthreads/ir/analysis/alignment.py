"""Whether an index is a multiple of a vector's length."""

from __future__ import annotations

from collections.abc import Collection

from cthreads.ir.analysis.polynomial import Poly
from cthreads.ir.preconditions import canonical


def alignment_needs(
    index: Poly, count: int, *, assume: bool, denied: Collection[str]
) -> list[str] | None:
    """The preconditions under which `index` is a multiple of `count`, or None if there are none.

    `row * w + 4 * col` is a multiple of four whenever `w` is.
    """
    needs = []
    for monomial, coefficient in index.terms.items():
        if coefficient % count:
            factor = count // 2 if coefficient % 2 == 0 else count
            names = (atom.name for atom in monomial if atom.name and assume)
            texts = (canonical(("*", -1, ("%", name, factor))) for name in names)
            if (text := next((text for text in texts if text not in denied), None)) is None:
                return None
            needs.append(text)
    return needs
