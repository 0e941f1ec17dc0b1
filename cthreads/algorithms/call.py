"""One call of an algorithm: where its result and its workspace live, and whether it waits."""

import threading
from collections.abc import Callable
from math import prod
from types import TracebackType
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from cthreads.algorithms.kernels.elements import copy, fill
from cthreads.algorithms.operands import (
    MAX_SIZE,
    Array,
    dtype_of,
    flattened,
    is_contiguous,
    may_overlap,
    operand,
)
from cthreads.gpu import (
    CudaView,
    GpuArena,
    GpuInvalidArgument,
    GpuJob,
    GpuScratch,
    arena_of,
    device_info,
    fetch,
    gpu,
    is_recording,
)

Shape = tuple[int, ...]


class Call:
    """Kernels write `target`. Leaving the `with` block makes `result` what the user gets.

    A resident `out` is the target itself, and nothing waits. Otherwise the target is a new array
    in an arena of our own, so that fetching it brings back none of the user's resident inputs.
    A reduction's `shape` is `()`, and it takes any `out` of one element. Kernels must write all
    of the target, unless the call `keeps` what `out` held. A new array is of the library of the
    first CUDA array among the `inputs`, or else NumPy's.
    """

    def __init__(
        self,
        name: str,
        out: Array,
        shape: Shape,
        dtype: np.dtype[Any],
        *inputs: Array,
        keeps: bool = False,
    ) -> None:
        if prod(shape) > MAX_SIZE:
            raise ValueError(f"{name}() would give {shape}, past the limit of {MAX_SIZE} elements")
        checked = None if out is None else _checked_out(name, out, shape, dtype)
        arena = None if checked is None else arena_of(checked)
        self._waits, self._arena = arena is None, GpuArena() if arena is None else arena
        self._out, self._shape, self._last = checked, shape, list[GpuJob]()
        self.result: Any = out
        self.target: Array = checked
        if self._waits:
            refuse_to_record(name)
            label, stored = f"result of {name}()", dtype if checked is None else dtype_of(checked)
            models = (checked,) if checked is not None else inputs if shape else ()
            like = next((x for x in models if type(x) is CudaView), None)
            self._new = self.target = self._arena.empty(label, shape, stored, like=like)
            if like:
                self.target = CudaView.of(self._new)
            if keeps and checked is not None:
                fetch(checked)
                self._new[...] = _elements_of(checked)
                self._arena.push(label)
        if not shape:
            self.target = flattened(self.target)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self._waits:
            return
        if error is not None:
            self._arena.__exit__(kind, error, traceback)
            return
        with self._arena:
            for job in self._last:
                job.join(download=False)
            self._arena.sync()
        if self._out is None:
            self.result = self._new if self._shape else self._new[()]
        else:
            fetch(self._out)
            _assign(self._out, self._new.reshape(self._out.shape))

    def launch(self, kernel: Callable[..., None], *args: object, grid: Any = None) -> None:
        self._last = [gpu(kernel, *args, grid=grid)]

    def scratch(self, shape: int | Shape, dtype: Any) -> Array:
        """It holds anything until a kernel writes it."""
        return self._arena.scratch(shape, dtype, zeroed=False)

    def zeros(self, shape: int | Shape, dtype: Any) -> Array:
        return self._arena.scratch(shape, dtype)

    def fill(self, out: Array, value: object) -> None:
        if out.size:
            self.launch(fill, out.size, dtype_of(out).type(value), flattened(out))

    def copy(self, x: Array, out: Array) -> None:
        self.launch(copy, x.size, flattened(x), flattened(out))

    def overlaps(self, x: Array) -> bool:
        """Whether writing the target may change `x`."""
        return may_overlap(x, self.target)

    def apart(self, x: Array) -> Array:
        """`x`, or a copy if writing the target may change it."""
        return self._copy_of(x) if self.overlaps(x) else x

    def resident(self, x: Array) -> Array:
        """`x`, or a copy on the device if each launch would upload it again."""
        return self._copy_of(x) if arena_of(x) is None else x

    def contiguous(self, x: Array) -> Array:
        """`x`, or a copy if some `reshape` of it would be no view."""
        return x if is_contiguous(x) else self._copy_of(x)

    def _copy_of(self, x: Array) -> Array:
        self.copy(x, kept := self.scratch(x.shape or 1, dtype_of(x)))
        return kept


def _elements_of(x: Array) -> Any:
    """An array that its own library can read."""
    return x.array() if type(x) is CudaView else x


def _assign(out: Array, values: Any) -> None:
    """`out[...] = values`. PyTorch can only copy a reversed view, so then reverse both sides."""
    if type(out) is CudaView and min(out.strides, default=0) < 0:
        forward = tuple(slice(None, None, -1 if step < 0 else 1) for step in out.strides)
        out, values = out[forward], _elements_of(operand(values, "the result")[forward])
    _elements_of(out)[...] = values


class _Cells(threading.local):
    """The scratch arrays of one element through which this thread fetches numbers."""

    def __init__(self) -> None:
        self.by_arena: WeakKeyDictionary[GpuArena, dict[object, GpuScratch]] = WeakKeyDictionary()


_cells = _Cells()


def run_reduction(
    function: Callable[..., Any], dtype: np.dtype[Any], out: Array, x: Array, *others: Any
) -> Any:
    """`function(x, *others, out)`, for a `@replayed` function whose result is one number.

    Without `out`, a resident `x` is reduced into a scratch array that its arena keeps for that.
    So the call can be replayed, and allocates nothing.
    """
    arena = arena_of(x) if out is None else None
    if arena is None or is_recording():
        return function(x, *others, out)
    cells, key = _cells.by_arena.setdefault(arena, {}), (dtype, device_info().index)
    if (cell := cells.get(key)) is None or not cell.is_valid:
        cell = cells[key] = arena.scratch(1, dtype)
    function(x, *others, cell)
    return arena.read(cell)[0]


def refuse_to_record(name: str) -> None:
    """For a call that waits, before it launches anything."""
    if is_recording():
        raise GpuInvalidArgument(
            f"{name}() waits for its result; to be recorded in a graph, "
            "it needs a bound array or scratch as out="
        )


def _checked_out(name: str, out: Array, shape: Shape, dtype: np.dtype[Any]) -> Array:
    subject = f"{name}()'s out"
    if not isinstance(out, np.ndarray | GpuScratch) and not CudaView.of(out, subject):
        raise TypeError(f"{subject} must be an array or scratch, not {type(out).__name__}")
    out = operand(flattened(out) if isinstance(out, GpuScratch) and not shape else out, subject)
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"{subject} has dtype {out.dtype}, which cannot hold results of {dtype}")
    if out.shape != shape and (shape or out.size != 1):
        wanted = f"shape {shape}" if shape else "one element"
        raise ValueError(f"{subject} must have {wanted}, but has shape {out.shape}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError(f"{subject} is read-only")
    return out
