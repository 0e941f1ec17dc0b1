"""Arrays for the plain Python run. They notice races, which would make a comparison pointless."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .fixed import Number, Undecided


@dataclass
class Clock:
    """Who is running: an invocation, its workgroup, and how many barriers it has passed."""

    invocation: tuple[int, ...] = ()
    group: tuple[int, ...] = ()
    barriers: int = 0


class Cells:
    """The elements of a private array."""

    def __init__(self, type_: str, values: list) -> None:
        self.type, self.values = type_, values

    def read(self, at: int):
        return self.values[at]

    def write(self, at: int, value) -> None:
        self.values[at] = value


class ArgumentCells(Cells):
    """Two invocations may share an element only to read it, or with a barrier between them."""

    def __init__(self, type_: str, values: list, clock: Clock) -> None:
        super().__init__(type_, values)
        self.clock = clock
        self.readers: dict[int, set] = {}
        self.writers: dict[int, set] = {}

    def _note(self, at: int, mine: dict[int, set], *rivals: dict[int, set]) -> None:
        now = self.clock
        for others in rivals:
            for invocation, group, barriers in others.get(at, ()):
                is_ordered = group == now.group and barriers != now.barriers
                if invocation != now.invocation and not is_ordered:
                    raise Undecided("a race on an argument")
        mine.setdefault(at, set()).add((now.invocation, now.group, now.barriers))

    def read(self, at: int):
        self._note(at, self.readers, self.writers)
        return self.values[at]

    def write(self, at: int, value) -> None:
        self._note(at, self.writers, self.readers, self.writers)
        self.values[at] = value


class SharedCells(Cells):
    """Writes wait until the whole workgroup has run the statement."""

    def __init__(self, type_: str, values: list) -> None:
        super().__init__(type_, values)
        self.pending: dict = {}

    def write(self, at: int, value) -> None:
        if repr(self.pending.setdefault(at, value)) != repr(value):
            raise Undecided("a race on a shared array")

    def commit(self) -> None:
        for at, value in self.pending.items():
            self.values[at] = value
        self.pending.clear()


@dataclass
class Array:
    """A view. `places` holds the number of each element's cell, so NumPy does the indexing."""

    cells: Cells
    places: np.ndarray = field(repr=False)

    def _select(self, key):
        keys = key if isinstance(key, tuple) else (key,)
        for part, length in zip(keys, self.places.shape):
            if isinstance(part, Number) and not -length <= part.value < length:
                raise IndexError(part)  # NumPy would overflow on the largest
        return self.places[tuple(k.value if isinstance(k, Number) else k for k in keys)]

    def _item(self, places):
        if places.ndim:
            return Array(self.cells, places)
        return Number(self.cells.type, self.cells.read(int(places)))

    def __getitem__(self, key):
        return self._item(self._select(key))

    def __setitem__(self, key, number: Number) -> None:
        places = self._select(key)
        value = number.to(self.cells.type).value
        for at in places.ravel().tolist():
            self.cells.write(at, value)

    def __iter__(self):
        return map(self._item, self.places)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def shape(self) -> tuple[Number, ...]:
        is_constant = not isinstance(self.cells, ArgumentCells)
        return tuple(Number("int", length, is_constant) for length in self.places.shape)


def zeroed(kind: type[Cells], type_: str, shape) -> Array:
    lengths = [n.value for n in (shape if isinstance(shape, tuple) else (shape,))]
    places = np.arange(np.prod(lengths)).reshape(lengths)
    return Array(kind(type_, [Number("int", 0).to(type_).value] * places.size), places)
