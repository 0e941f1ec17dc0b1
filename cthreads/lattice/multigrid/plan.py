"""Choosing and checking the levels of a hierarchy."""

from collections.abc import Sequence
from math import log, prod
from typing import Any, NamedTuple

import numpy as np

from cthreads.gpu import DeviceInfo
from cthreads.lattice import options
from cthreads.lattice.kernels.dense import MAX_SIZE

Extents = tuple[int, ...]
Blocks = Sequence[int] | Sequence[Sequence[int]] | None
Counts = int | Sequence[int] | None

VECTORS, MAX_VECTORS, MAX_LEVELS = 24, MAX_SIZE // 2, 8
FIRST_WIDTH, LATER_WIDTH = 4, 2
DIRECT, DIRECT_IN_SOFTWARE = 6400, 800
"""The most unknowns in a Schur complement that is inverted outright."""


class Step(NamedTuple):
    """From one level to the next. The fine one has `components` numbers at each site."""

    extents: Extents
    components: int
    block: Extents
    vectors: int

    @property
    def coarse(self) -> Extents:
        return tuple(n // b for n, b in zip(self.extents, self.block, strict=True))

    def is_direct(self, device: DeviceInfo) -> bool:
        limit = DIRECT_IN_SOFTWARE if device.software else DIRECT
        unknowns = prod(self.coarse) * self.vectors
        return unknowns <= limit and 16 * (unknowns + MAX_SIZE) ** 2 <= device.max_binding_bytes


def bounded(value: object, name: str, least: int, most: int) -> int:
    if not least <= (number := options.count(value, name)) <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {number}")
    return number


def _widths(length: int) -> list[int]:
    """Those that leave an even number of blocks, as even-odd preconditioning needs."""
    return [width for width in range(1, length // 2 + 1) if length % (2 * width) == 0]


def _default_block(extents: Extents, level: int) -> Extents:
    wanted = LATER_WIDTH if level else FIRST_WIDTH
    return tuple(
        min(_widths(length), key=lambda width: (abs(log(width / wanted)) + (width == 1), width))
        for length in extents
    )


def _checked_block(block: Any, extents: Extents, level: int) -> Extents:
    if np.ndim(block) != 1 or len(block) != 4:
        raise ValueError(f"a block needs four widths (X, Y, Z, T), not {block!r}")
    widths = tuple(options.count(width, "a block's width") for width in block)
    faults = [
        f"{axis} = {length} takes {', '.join(map(str, _widths(length)))} but not {width}"
        for axis, length, width in zip("XYZT", extents, widths, strict=True)
        if width not in _widths(length)
    ]
    if faults:
        raise ValueError(
            f"blocks of {widths} must divide level {level}, which is {extents}, an even number of "
            f"times along each axis: {'; '.join(faults)}. {_default_block(extents, level)} would do"
        )
    return widths


def _checked_vectors(vectors: object, block: Extents, components: int, level: int) -> int:
    room = prod(block) * components // 2
    if vectors is None:
        return max(1, min(VECTORS, room // 2))
    if (count := bounded(vectors, "vectors", 1, MAX_VECTORS)) > room:
        raise ValueError(
            f"a block of {block} on level {level} has room for {room} vectors, not {count}"
        )
    return count


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def steps(
    shape: Extents, blocks: Any, vectors: Any, levels: int | None, device: DeviceInfo
) -> tuple[Step, ...]:
    """What is not given is chosen. Without `levels`, they go on until one can be inverted."""
    if blocks is None:
        blocks = []
    elif not (_is_sequence(blocks) and all(map(_is_sequence, blocks))):
        blocks = [blocks]
    counts, usual = (list(vectors), None) if _is_sequence(vectors) else ([], vectors)
    given = max(len(blocks), len(counts), 1)
    most = MAX_LEVELS if levels is None else bounded(levels, "levels", 2, MAX_LEVELS)
    if given >= most:
        raise ValueError(f"{most} levels take at most {most - 1} blocks or counts, not {given}")
    found: list[Step] = []
    extents, components = shape, 12
    for level in range(most - 1):
        if level < len(blocks):
            block = _checked_block(blocks[level], extents, level)
        else:
            block = _default_block(extents, level)
        if level >= given and levels is None and (found[-1].is_direct(device) or max(block) == 1):
            break
        wanted = counts[level] if level < len(counts) else usual
        count = _checked_vectors(wanted, block, components, level)
        found.append(Step(extents, components, block, count))
        extents, components = found[-1].coarse, 2 * count
    return tuple(found)
