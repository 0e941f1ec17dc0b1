"""`@vectorize`: a function of numbers, applied to arrays that broadcast."""

import functools
import linecache
from collections.abc import Callable
from typing import Any

import numpy as np

from cthreads.algorithms.call import Call
from cthreads.algorithms.kernels.elements import broadcast, coordinates
from cthreads.algorithms.operands import Array, dtype_of, flattened, operand
from cthreads.gpu import GlobalIdx, Gpu, GpuCompileError

_RESULT_TYPES: dict[type, type] = {
    bool: np.bool_,
    int: np.int32,
    float: np.float32,
    complex: np.complex64,
    **{np.dtype(code).type: np.dtype(code).type for code in "?bhilBHILefdFD"},
}
_CLASSES = tuple(_RESULT_TYPES)

# A kernel's parameters are fixed, so its source is written out for each kind of call.
_APPLY = """\
def vectorized(n: int, out: np.ndarray, {parameters}) -> None:
    if GlobalIdx.x < n:
        at = coordinates(out.shape, GlobalIdx.x)
        out[at] = function({arguments})
"""
_PROBE = """\
def vectorized(n: int, out: np.ndarray, {parameters}) -> None:
    if GlobalIdx.x == 0:
        out[0] = class_index(function({arguments}) if n == 0 else False)
"""


def class_index(value: Any) -> int:
    found = -1
    for index, class_ in enumerate(_CLASSES):
        if isinstance(value, class_):
            found = index
    return found


class Vectorized:
    """What `@vectorize` gives. `function` is the original, which kernels can call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._name = getattr(function, "__name__", "function")
        self._kernels: dict[tuple[str, tuple[str, ...]], Callable[..., None]] = {}
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: Array, out: Array = None) -> Any:
        values = [self._argument(k, value) for k, value in enumerate(args, 1)]
        if any(hasattr(value, "dtype") and _is_wide(value.dtype) for value in values):
            values = [_at_full_width(value) for value in values]
        shapes = [value.shape for value in (*values, out) if hasattr(value, "shape")]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(f"{self._name}() cannot broadcast the shapes {shapes}") from None
        # Every dtype can hold a bool: the kernel converts to that of `out`, as an assignment does.
        dtype = self._result_dtype(values) if out is None else np.dtype(bool)
        with Call(self._name, out, shape, dtype) as call:
            if call.target.size:
                self._launch(call, values)
        return call.result

    def __repr__(self) -> str:
        return f"<@vectorize function {self._name}>"

    def _argument(self, number: int, value: Array) -> Array:
        if isinstance(value, int | float | complex | np.number | np.bool_):
            return value
        return operand(value, f"{self._name}()'s argument {number}")

    def _launch(self, call: Call, values: list[Any]) -> None:
        out = call.target
        values = [call.apart(v) if _is_array(v) and v is not out else v for v in values]
        arrays = [out, *filter(_is_array, values)]
        is_flat = all(x.shape == out.shape and len(flattened(x).shape) == 1 for x in arrays)
        forms = []
        for k, value in enumerate(values):
            if not _is_array(value):
                forms.append(_scalar_form(value))
            elif is_flat or not value.shape:
                values[k] = flattened(value)
                forms.append("flat" if is_flat else "broadcast")
            else:
                forms.append("broadcast")
        kernel = self._kernel(_APPLY, tuple(forms))
        call.launch(kernel, out.size, flattened(out) if is_flat else out, *values)

    def _result_dtype(self, values: list[Any]) -> np.dtype[Any]:
        """Ask the compiler, through a kernel that names the function but never runs it."""
        samples = [dtype_of(value).type(0) if _is_array(value) else value for value in values]
        kernel = self._kernel(_PROBE, tuple(map(_scalar_form, samples)))
        with Call(self._name, None, (), np.dtype(np.int32)) as call:
            try:
                call.launch(kernel, 1, call.target, *samples)
            except GpuCompileError as error:
                types = ", ".join(type(sample).__name__ for sample in samples)
                error.add_note(f"@vectorize needs {self._name}({types}) to return one number")
                raise
        return np.dtype(_RESULT_TYPES[_CLASSES[call.result]])

    def _kernel(self, template: str, forms: tuple[str, ...]) -> Callable[..., None]:
        if (template, forms) not in self._kernels:
            self._kernels[template, forms] = _write_kernel(self.function, template, forms)
        return self._kernels[template, forms]


def vectorize(function: Callable[..., Any]) -> Vectorized:
    """Make a function of numbers apply to each element of arrays that broadcast, on the device.

    The result has the dtype that the function returns in a kernel, for these arguments' types.
    """
    if not callable(function):
        raise TypeError(f"@vectorize decorates a function, not {type(function).__name__}")
    return Vectorized(function)


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def _is_wide(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == (16 if dtype.kind == "c" else 8)


def _at_full_width(value: Any) -> Any:
    """A kernel's `int` and `float` have 32 bits, which would spoil arithmetic with 64."""
    if type(value) is int:
        return value if value.bit_length() < 32 else np.asarray(value)[()]
    return np.asarray(value)[()] if type(value) in (float, complex) else value


def _scalar_form(value: object) -> str:
    if isinstance(value, np.generic):
        return "np.generic"
    return next(kind.__name__ for kind in (bool, int, float, complex) if isinstance(value, kind))


def _write_kernel(
    function: Callable[..., Any], template: str, forms: tuple[str, ...]
) -> Callable[..., None]:
    reads = {"flat": "{0}[at]", "broadcast": "broadcast({0}, at, {0}.ndim)"}
    named = {f"argument_{k}": form for k, form in enumerate(forms, 1)}
    source = template.format(
        parameters=", ".join(f"{a}: {'np.ndarray' if f in reads else f}" for a, f in named.items()),
        arguments=", ".join(reads.get(form, "{0}").format(name) for name, form in named.items()),
    )
    file = f"<vectorize{' probe' * (template is _PROBE)}({', '.join(forms)})>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope: dict[str, Any] = {
        "__name__": __name__,
        "np": np,
        "GlobalIdx": GlobalIdx,
        "broadcast": broadcast,
        "class_index": class_index,
        "coordinates": coordinates,
        "function": function,
    }
    exec(compile(source, file, "exec"), scope)
    return Gpu(scope["vectorized"])
