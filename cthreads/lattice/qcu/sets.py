"""What `applyInitQcu` makes, and how a call finds it.

`set_ptrs` holds handles, never addresses, so a stale entry cannot reach freed memory. A set keeps
what it has put on the device beside a copy of the arrays it came from. Each call compares them, so
no order of calls, and no edit between them, can bring an old field into a result.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar, cast

import numpy as np

from cthreads.gpu import device_info, use_device
from cthreads.lattice import define, options, parameters
from cthreads.lattice.fields import Array, checked_extents
from cthreads.lattice.qcu import arrays
from cthreads.lattice.qcu.arrays import Tensor
from cthreads.sync import RLock

T = TypeVar("T")

handles: dict[int, object] = {}
_numbers = itertools.count(0x7163_7500_0000)
_STRICT_SLOTS = range(define._SET_PTRS_STRICT_COARSE_BASE_, define._SET_PTRS_STRICT_HIERARCHY_ + 1)


def new_handle(thing: object) -> int:
    handles[number := next(_numbers)] = thing
    return number


def held(table: Array, slot: int, kind: type[T]) -> T | None:
    found = handles.get(int(table[slot])) if slot < len(table) else None
    return found if isinstance(found, kind) else None


def _control(value: Tensor, name: str, kinds: str, size: int, wanted: str) -> Array:
    array = arrays.view(value, name)
    if array.dtype.str[1:] not in kinds.split() or array.ndim != 1 or len(array) < size:
        raise TypeError(f"{name} must be {wanted}[{size}], not {array.dtype}{list(array.shape)}")
    return array


def table_of(set_ptrs: Tensor) -> Array:
    table = _control(set_ptrs, "set_ptrs", "i8", define._SET_PTRS_SIZE_, "int64")
    return arrays.writable(table, "set_ptrs")


def params_of(params: Tensor) -> Array:
    """A copy."""
    return _control(params, "params", "i4 i8", define._PARAMS_SIZE_, "int32").copy()


class Set:
    def __init__(self, params: Array, argv: Array) -> None:
        self.params = self.latest = params
        """`latest` is what the last `applyInitQcu` on the same table was given."""
        self.argv: list[float] = argv.tolist()
        self.ended: set[int] = set()
        """The slots of that table that have been ended since."""
        self.device, self.lock = device_info(), RLock()
        self.cleanup = ExitStack()
        self._kept: dict[str, tuple[object, list[Array], object, ExitStack]] = {}

    def resident(self, role: str, key: object, given: Sequence[Array], make: Callable[..., T]) -> T:
        """What `make(stack, *copies)` gave for an equal key and arrays. Each role keeps one."""
        if kept := self._kept.get(role):
            if kept[0] == key and all(map(arrays.is_same, given, kept[1])):
                return cast(T, kept[2])
            self._kept.pop(role)[3].close()
        copies = [np.array(array, order="C") for array in given]
        with ExitStack() as stack:
            made = make(stack, *copies)
            self._kept[role] = key, copies, made, stack.pop_all()
        return made

    def close(self) -> None:
        with self.lock, ExitStack() as everything:
            while self._kept:
                everything.push(self._kept.popitem()[1][3])
            everything.push(self.cleanup)


class Call:
    """One call's settings: its set's, with any entries of `params` that have changed since."""

    def __init__(self, own: Set, table: Array, params: Array) -> None:
        self.set, self.table = own, table
        self.params: list[int] = np.where(params != own.latest, params, own.params).tolist()
        self.dtype = options.complex_dtype(define.dtype(self.params[define._DATA_TYPE_]))
        self.extents = tuple(self.params[define._LAT_X_ : define._LAT_T_ + 1])
        if max(grid := self.params[define._GRID_X_ : define._GRID_T_ + 1]) > 1:
            raise ValueError(
                f"params has the grid {grid}, but qcu is for one rank: see ProcessGrid"
            )

    def flag(self, name: str) -> int:
        return options.count(self.params[getattr(define, name)], f"params[{name}]", 2)

    @property
    def shape(self) -> tuple[int, ...]:
        return checked_extents(self.extents, "the lattice in params")

    @property
    def half(self) -> tuple[int, ...]:
        return *self.shape[:3], self.shape[3] // 2

    @property
    def kappa(self) -> float:
        return parameters.kappa_of(None, self.set.argv[define._MASS_])

    def given(self, value: Tensor, name: str, *shape: int) -> Array:
        return arrays.checked(value, name, self.dtype, shape).reshape(shape)

    def output(self, value: Tensor, name: str, *shape: int) -> Array:
        return arrays.writable(arrays.checked(value, name, self.dtype, shape), name)


def _index(params: Array) -> int:
    return options.count(params[define._SET_INDEX_], "params[_SET_INDEX_]")


def _sets(table: Array) -> dict[int, Set]:
    return {slot: own for slot in range(len(table)) if (own := held(table, slot, Set))}


def _slot_for(table: Array, index: int) -> int | None:
    """A caller may advance the index without another `applyInitQcu`, and means the same set."""
    sets = _sets(table)
    slot = max((slot for slot in sets if slot <= index), default=None)
    is_ended = slot is None or any(slot < each <= index for each in sets[slot].ended)
    return None if is_ended else slot


@contextmanager
def call_on(set_ptrs: Tensor, params: Tensor) -> Iterator[Call]:
    table, now = table_of(set_ptrs), params_of(params)
    if (slot := _slot_for(table, _index(now))) is None or not (own := held(table, slot, Set)):
        raise ValueError(f"set_ptrs has no set for _SET_INDEX_ = {_index(now)}: call applyInitQcu")
    with own.lock, use_device(own.device):
        yield Call(own, table, now)


def _end(table: Array, slot: int) -> None:
    if own := held(table, slot, Set):
        handles.pop(int(table[slot]), None)
        table[slot] = 0
        own.close()


def applyInitQcu(set_ptrs: Tensor, params: Tensor, argv: Tensor) -> None:
    """Make a set, on this thread's device, in the slot `_SET_INDEX_`. It replaces any there."""
    table, now = table_of(set_ptrs), params_of(params)
    if (slot := _index(now)) >= len(table) or slot in _STRICT_SLOTS:
        raise ValueError(f"_SET_INDEX_ is {slot}, but sets go in the slots 0 to 59 and 81 to 99")
    if not define._SET_PLAN_N_2_ <= (plan := now[define._SET_PLAN_]) <= define._SET_PLAN2_:
        raise ValueError(f"params[_SET_PLAN_] must be from -2 to 2, not {plan}")
    own = Set(now, _control(argv, "argv", "f4 f8", define._ARGV_SIZE_, "real"))
    Call(own, table, now)
    _end(table, slot)
    table[slot] = new_handle(own)
    for each in _sets(table).values():
        each.latest = now


def applyEndQcu(set_ptrs: Tensor, params: Tensor) -> None:
    """Free the set that a call would now use, if there is one."""
    table = table_of(set_ptrs)
    if (slot := _slot_for(table, _index(params_of(params)))) is not None:
        _end(table, slot)
        for each in _sets(table).values():
            each.ended.add(slot)
