"""Arrays that a kernel makes for itself, and reinterpreting a number's bits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from numpy.typing import NDArray

T = TypeVar("T")


def local(dtype: Any, shape: int | tuple[int, ...]) -> NDArray[Any]:
    """A zeroed array that is private to the invocation. The shape must be a constant."""
    import numpy as np

    from cthreads.lang.types import element_of

    element = element_of(dtype)
    return np.zeros(shape, getattr(element, "dtype", dtype))


def shared(dtype: Any, shape: int | tuple[int, ...]) -> NDArray[Any]:
    """A zeroed array that the workgroup shares. The compiler places the barriers it needs."""
    raise RuntimeError("shared() works only inside a @Gpu kernel run by gpu() or simulate()")


def bitcast(value: Any, dtype: type[T]) -> T:
    """The number of type `dtype` that has the same bits as `value`, which is as wide."""
    import numpy as np

    narrow: dict[type, type] = {int: np.int32, float: np.float32}
    source = np.array(value, narrow.get(type(value)))
    result: Any = source.view(narrow.get(dtype, dtype))[()]
    convert: Any = dtype
    return convert(result)  # type: ignore[no-any-return]
