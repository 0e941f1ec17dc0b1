"""`GpuScratch`: an array that exists only on the device."""

from __future__ import annotations

import math
import operator
import sys
import weakref
from typing import TYPE_CHECKING, Any, NoReturn

from cthreads.abi import Element, Scalar
from cthreads.errors import GpuArgumentRangeError, GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.mirror import Mirror, Place, binding_size, takes_host_memory
from cthreads.gpu.host.numbers import INT_MAX, about
from cthreads.gpu.residency import residents
from cthreads.rt import Device

if TYPE_CHECKING:
    import numpy as np

    from cthreads.gpu.arguments.parameters import Parameter
    from cthreads.gpu.workspace import Workspace


class GpuScratch:
    """A device-only array from `GpuArena.scratch`. Only kernels can read or write it."""

    __slots__ = ("__weakref__", "_dtype", "_mirror")

    def __init__(self, workspace: Workspace, shape: Any, dtype: Any) -> None:
        self._dtype, element = checked_dtype(dtype, "a scratch array")
        shape = checked_shape(shape, "a scratch array")
        self._mirror = ScratchMirror(self, workspace, shape, element)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._mirror.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_valid(self) -> bool:
        """False after its arena's release, and while a launch's fault has spoiled it."""
        return self._mirror.bound and self._mirror.fault is None

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        """Without this, NumPy would make an array of one object."""
        self._refuse_copy()

    def __reduce__(self) -> NoReturn:
        self._refuse_copy()

    def _refuse_copy(self) -> NoReturn:
        raise GpuArgumentTypeError(
            f"{self._mirror.subject} exists only on the device: have a kernel copy it to an array"
        )

    def __del__(self) -> None:
        if hasattr(self, "_mirror") and self._mirror.bound and not sys.is_finalizing():
            residents.soon(self._mirror.give_back)

    def __repr__(self) -> str:
        state = "" if self._mirror.bound else ", released"
        return f"<GpuScratch of shape {self.shape} and dtype {self._dtype}{state}>"


class ScratchMirror(Mirror):
    """It is never `newer`, since no host object waits for its contents."""

    def __init__(
        self, scratch: GpuScratch, workspace: Workspace, shape: tuple[int, ...], element: Element
    ) -> None:
        super().__init__(object(), f"the scratch array of shape {shape}")
        self._scratch = weakref.ref(scratch)
        self._workspace, self.shape, self.element = workspace, shape, element
        self.nbytes = math.prod(shape) * element.size
        self.launched = True
        self._is_written = False

    def place(self, parameter: Parameter) -> Place:
        subject, wanted, held = parameter.subject, parameter.element, self.element
        if not self.bound:
            raise GpuInvalidArgument(f"{subject} is a scratch array whose arena was released")
        fits = held == wanted
        if parameter.form == "list" and isinstance(wanted, Scalar) and isinstance(held, Scalar):
            fits = held.dtype == wanted.dtype
        if not fits:
            raise GpuArgumentTypeError(
                f"{subject} takes {wanted} elements, not a scratch array of {held}"
            )
        shape = self.shape
        if parameter.rank not in (None, len(shape)):
            raise GpuArgumentTypeError(
                f"{subject} takes a {parameter.rank}-D array, not a scratch array of shape {shape}"
            )
        return Place(self, 0, binding_size(self.nbytes), len(shape), True, shape, math.prod(shape))

    def renew(self, device: Device, zeroed: bool = True) -> None:
        block = device.allocate_scratch(self.nbytes, self.kind, zeroed)
        self.unload()
        self.device, self.block = device, block
        self.fault, self.loss, self._is_written = None, None, False

    def give_back(self) -> bool:
        self._workspace.remove(self)
        return True

    def stands_for(self, value: object) -> bool:
        return self._scratch() is value

    def has_same_shape(self) -> bool:
        """Plans know an argument by its `id`, which a new object may take over."""
        return self._scratch() is not None

    def has_own_data(self) -> bool:
        return self._is_written

    def note_write(self, place: Place) -> None:
        self._is_written = True

    def spoil(self, fault: Exception) -> None:
        self.fault = fault
        self._workspace.note_fault(fault)

    def cure(self) -> str:
        return ": push() without names zeroes it"

    def will_raise(self, fault: Exception) -> bool:
        return self.fault is fault

    @takes_host_memory
    def capture(self) -> memoryview:
        return memoryview(bytearray(self.nbytes))

    def aliases(self) -> tuple[Mirror, ...]:
        return ()

    def check_host(self) -> None:
        """There is no host object."""

    def write_back(self, data: memoryview | None = None) -> None:
        """There is no host object."""

    def refresh(self) -> None:
        """There is no host object."""


def mirror_of(scratch: GpuScratch) -> ScratchMirror:
    return scratch._mirror


def checked_shape(shape: Any, subject: str) -> tuple[int, ...]:
    given = shape if isinstance(shape, tuple | list) else (shape,)
    try:
        if bool in map(type, given):
            raise TypeError
        sizes = tuple(map(operator.index, given))
    except TypeError:
        raise GpuArgumentTypeError(
            f"the shape of {subject} must be an int or a tuple of ints, not {shape!r}"
        ) from None
    if min(sizes, default=0) < 0:
        raise GpuInvalidArgument(f"the shape of {subject} cannot be negative: {shape!r}")
    if max((math.prod(sizes), *sizes)) > INT_MAX:
        raise GpuArgumentRangeError(f"{subject} of shape {sizes} has too many elements for an int")
    return sizes


def checked_dtype(dtype: Any, subject: str) -> tuple[np.dtype[Any], Element]:
    """Python's number types mean what they do in a kernel, not what they do to NumPy."""
    import numpy as np

    from cthreads.gpu.host.views import element_for

    for python_type, name in (int, "int32"), (float, "float32"), (complex, "complex64"):
        if dtype is python_type:
            dtype = name
    try:
        if dtype is None:
            raise TypeError
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        raise GpuArgumentTypeError(f"{subject} needs a dtype, not {dtype!r}") from None
    try:
        return found, element_for(found)
    except GpuInvalidArgument as error:
        raise about(subject, error) from None
