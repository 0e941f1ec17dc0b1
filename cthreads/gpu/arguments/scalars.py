"""Which argument fills which slots of the scalar buffer, worked out once for each signature."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from operator import itemgetter

from cthreads.abi import GRID_NAMES, Extent, Scalar, Signature, scalar_slots
from cthreads.gpu.host.codecs import NumberCodec
from cthreads.gpu.host.numbers import Converter, Real
from cthreads.gpu.arguments.parameters import Parameter


class Layout:
    """Arguments are named by their position, and slots by their index."""

    def __init__(self, parameters: Sequence[Parameter], signature: Signature) -> None:
        self.signature = signature
        slots, codes, end = scalar_slots(signature), "<", 0
        for slot in slots:
            codes += f"{slot.offset - end}x" * (slot.offset > end) + slot.stored.code
            end = slot.offset + slot.stored.size
        self.slot_count, self.pack = len(slots), struct.Struct(codes).pack
        self.integers = {s.name: k for k, s in enumerate(slots) if s.type.kind in "biu"}
        self.integers_of: Callable[[list[Real]], object] = (
            itemgetter(*self.integers.values()) if self.integers else len
        )
        """All that preconditions can depend on, as a key."""
        self.reals: list[tuple[int, int, Converter]] = []
        self.compounds: list[tuple[int, slice]] = []
        """Complex numbers and structs."""
        self.arrays: list[tuple[int, slice]] = []
        self.count: int | None = None
        """The slot of the integer `n`, which sizes the grid."""
        start = 0
        for position, parameter in enumerate(parameters):
            stop = start + len(scalar_slots(signature[position : position + 1]))
            codec, element = parameter.codec, parameter.element
            if parameter.form != "value":
                self.arrays.append((position, slice(start, stop)))
            elif isinstance(codec, NumberCodec) and not codec.is_complex:
                self.reals.append((position, start, codec.convert))
                if parameter.name == "n" and isinstance(element, Scalar) and element.kind in "iu":
                    self.count = start
            else:
                self.compounds.append((position, slice(start, stop)))
            start = stop

    def values_of(self, numbers: Sequence[Real], extent: Extent) -> dict[str, int]:
        """What preconditions are tested on, by name."""
        values = {name: int(numbers[k]) for name, k in self.integers.items()}
        return values | dict(zip(GRID_NAMES, extent, strict=True))
