"""Arrays for the plain Python run. They notice races, which would make a comparison pointless."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .fixed import Number, Undecided
from .samples import Element


@dataclass
class Clock:
    """Who is running: an invocation, its workgroup, and how many barriers it has passed."""

    invocation: tuple[int, ...] = ()
    group: tuple[int, ...] = ()
    barriers: int = 0


class Cells:
    """The elements of a private array."""

    def __init__(self, type_: Element, values: list) -> None:
        self.type, self.values = type_, values

    def read(self, at: int):
        return self.values[at]

    def write(self, at: int, value) -> None:
        self.values[at] = value

    def update(self, at: int, change: Callable):
        """An atomic operation, which takes effect at once and gives the old value."""
        old = self.values[at]
        self.values[at] = change(old)
        return old


class ArgumentCells(Cells):
    """Invocations may share an element if all read, all use atomics, or a barrier parts them."""

    def __init__(self, type_: Element, values: list, clock: Clock) -> None:
        super().__init__(type_, values)
        self.clock = clock
        self.readers: dict[int, set] = {}
        self.writers: dict[int, set] = {}
        self.updaters: dict[int, set] = {}

    def _note(self, at: int, mine: dict[int, set], *rivals: dict[int, set]) -> None:
        now = self.clock
        for others in rivals:
            for invocation, group, barriers in others.get(at, ()):
                is_ordered = group == now.group and barriers != now.barriers
                if invocation != now.invocation and not is_ordered:
                    raise Undecided("a race on an argument")
        mine.setdefault(at, set()).add((now.invocation, now.group, now.barriers))

    def read(self, at: int):
        self._note(at, self.readers, self.writers, self.updaters)
        return self.values[at]

    def write(self, at: int, value) -> None:
        self._note(at, self.writers, self.readers, self.writers, self.updaters)
        self.values[at] = value

    def update(self, at: int, change: Callable):
        self._note(at, self.updaters, self.readers, self.writers)
        return super().update(at, change)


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


def _loaded(cells: Cells, at: int) -> Number | Struct:
    value = cells.read(at)
    return value if isinstance(value, Struct) else Number(cells.type, value)


def _stored(cells: Cells, value: Number | Struct):
    """A number is converted. A struct is shared and not copied, as in Python."""
    return value.to(cells.type).value if isinstance(cells.type, str) else value


class Struct:
    """An instance of a `@Threadable` class, or an element of a structured dtype."""

    def __init__(self, fields: dict[str, Element], values: list, clock: Clock) -> None:
        vars(self)["cells"] = {name: ArgumentCells(t, [None], clock) for name, t in fields.items()}
        for cells, value in zip(self.cells.values(), values, strict=True):
            cells.values[0] = _stored(cells, value)

    def __getattr__(self, name: str) -> Number | Struct:
        if name not in self.cells:
            raise AttributeError(name)
        return _loaded(self.cells[name], 0)

    def __setattr__(self, name: str, value: Number | Struct) -> None:
        self.cells[name].write(0, _stored(self.cells[name], value))

    __getitem__, __setitem__ = __getattr__, __setattr__


@dataclass
class Array:
    """A view. `places` holds the number of each element's cell, so NumPy does the indexing."""

    cells: Cells
    places: np.ndarray = field(repr=False)

    def select(self, key):
        keys = key if isinstance(key, tuple) else (key,)
        for part, length in zip(keys, self.places.shape):
            if isinstance(part, Number) and not -length <= part.value < length:
                raise IndexError(part)  # NumPy would overflow on the largest
        return self.places[tuple(k.value if isinstance(k, Number) else k for k in keys)]

    def _item(self, places):
        if places.ndim:
            return Array(self.cells, places)
        return _loaded(self.cells, int(places))

    def __getitem__(self, key):
        return self._item(self.select(key))

    def __setitem__(self, key, item: Number | Struct) -> None:
        places = self.select(key)
        value = _stored(self.cells, item)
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
