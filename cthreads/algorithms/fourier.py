"""The transforms of `np.fft`: their arguments, shapes and dtypes. `transforms` computes them."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cthreads.algorithms.axes import checked_axis
from cthreads.algorithms.call import Call
from cthreads.algorithms.operands import Array, dtype_of, is_contiguous, operand
from cthreads.algorithms.transforms import MAX_LENGTH, Transform, transform_into, workspace
from cthreads.gpu import replayed

Ints: TypeAlias = Sequence[int] | None
Norm: TypeAlias = str | None

_NORMS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
"""The power of the length by which a forward transform is divided. An inverse takes the rest."""


def fft(
    a: Array, *, n: int | None = None, axis: int = -1, norm: Norm = None, out: Array = None
) -> Any:
    """The discrete Fourier transform along an axis, which is cropped or padded to length `n`."""
    return _accept("fft", a, (n,), (axis,), norm, out)


def ifft(
    a: Array, *, n: int | None = None, axis: int = -1, norm: Norm = None, out: Array = None
) -> Any:
    """The inverse of `fft`."""
    return _accept("ifft", a, (n,), (axis,), norm, out)


def rfft(
    a: Array, *, n: int | None = None, axis: int = -1, norm: Norm = None, out: Array = None
) -> Any:
    """The first `n // 2 + 1` terms of the transform of real numbers. The rest mirror them."""
    return _accept("rfft", a, (n,), (axis,), norm, out)


def irfft(
    a: Array, *, n: int | None = None, axis: int = -1, norm: Norm = None, out: Array = None
) -> Any:
    """The inverse of `rfft`. Without `n`, the result's length is even."""
    return _accept("irfft", a, (n,), (axis,), norm, out)


def fftn(
    a: Array, *, s: Ints = None, axes: Ints = None, norm: Norm = None, out: Array = None
) -> Any:
    """`fft` along some or all axes, with the lengths `s`."""
    return _accept("fftn", a, s, axes, norm, out)


def ifftn(
    a: Array, *, s: Ints = None, axes: Ints = None, norm: Norm = None, out: Array = None
) -> Any:
    """The inverse of `fftn`."""
    return _accept("ifftn", a, s, axes, norm, out)


def rfftn(
    a: Array, *, s: Ints = None, axes: Ints = None, norm: Norm = None, out: Array = None
) -> Any:
    """`rfft` along the last of some or all axes, and `fft` along the rest."""
    return _accept("rfftn", a, s, axes, norm, out)


def irfftn(
    a: Array, *, s: Ints = None, axes: Ints = None, norm: Norm = None, out: Array = None
) -> Any:
    """The inverse of `rfftn`."""
    return _accept("irfftn", a, s, axes, norm, out)


def fft2(
    a: Array, *, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = None, out: Array = None
) -> Any:
    """`fft` along two axes, with the lengths `s`."""
    return _accept("fft2", a, s, axes, norm, out)


def ifft2(
    a: Array, *, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = None, out: Array = None
) -> Any:
    """The inverse of `fft2`."""
    return _accept("ifft2", a, s, axes, norm, out)


def rfft2(
    a: Array, *, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = None, out: Array = None
) -> Any:
    """`rfft` along the last of two axes, and `fft` along the rest."""
    return _accept("rfft2", a, s, axes, norm, out)


def irfft2(
    a: Array, *, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = None, out: Array = None
) -> Any:
    """The inverse of `rfft2`."""
    return _accept("irfft2", a, s, axes, norm, out)


def _accept(
    name: str, a: Array, lengths: Sequence[int | None] | None, axes: Ints, norm: Norm, out: Array
) -> Any:
    """Check the arguments, and give each axis its length."""
    a = operand(a, f"{name}()'s a", kinds="biuf" if name.startswith("r") else "biufc")
    if not isinstance(norm, str | None) or norm not in _NORMS:
        raise ValueError(f"{name}()'s norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if axes is None:
        axes = range(-(a.ndim if lengths is None else len(lengths)), 0)
    axes = [checked_axis(name, axis, a.ndim) for axis in axes]
    given = [None] * len(axes) if lengths is None else list(lengths)
    if not axes or len(given) != len(axes):
        raise ValueError(f"{name}() needs at least one axis, and a length for each if it has any")
    numbers = []
    for k, (axis, length) in enumerate(zip(axes, given, strict=True)):
        if length is None:
            is_halved = name.startswith("ir") and k == len(axes) - 1
            length = 2 * (a.shape[axis] - 1) if is_halved else a.shape[axis]
        elif length == -1 and name[-1] in "2n":
            length = a.shape[axis]
        if not 1 <= operator.index(length) <= MAX_LENGTH:
            raise ValueError(f"{name}() needs a length from 1 to {MAX_LENGTH}, not {length}")
        numbers += [axis, operator.index(length)]
    return _transform(name, a, _NORMS[norm], out, *numbers)


class _Step(NamedTuple):
    axis: int
    transform: Transform
    shape: tuple[int, ...]
    """Of its result."""


@replayed
def _transform(name: str, a: Array, power: float, out: Array, *numbers: int) -> Any:
    """`numbers` has each axis and then its length, since a call with tuples is not replayed."""
    dtype = np.result_type(dtype_of(a), 1j)
    steps = _steps(name, a.shape, dtype, power, list(zip(numbers[::2], numbers[1::2], strict=True)))
    result = dtype
    if name.startswith("ir"):  # float16 stays so, unless an earlier step has made it complex
        result = np.finfo(np.result_type(dtype_of(a), 1.0) if len(steps) == 1 else dtype).dtype
    with Call(name, out, steps[-1].shape, result, a) as call:
        if not (a.size and call.target.size):
            call.fill(call.target, 0)
        else:
            _run(call, steps, result, call.apart(call.contiguous(a)))
    return call.result


def _steps(
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    power: float,
    lengths: list[tuple[int, int]],
) -> list[_Step]:
    """From the last axis to the first, except that the step which gives real numbers is last."""
    is_inverse, gives_real = name.startswith("i"), name.startswith("ir")
    steps = list[_Step]()
    for axis, length in lengths if gives_real else lengths[::-1]:
        kept = length // 2 + 1 if name.startswith("r") and not steps else length
        shape = (*shape[:axis], kept, *shape[axis + 1 :])
        scale = length ** (power - 1 if is_inverse else -power)
        is_hermitian = gives_real and len(steps) == len(lengths) - 1
        steps.append(_Step(axis, Transform(dtype, length, is_inverse, scale, is_hermitian), shape))
    return steps


def _run(call: Call, steps: list[_Step], result: np.dtype[Any], x: Array) -> None:
    """A pass keeps real parts only if it writes a real array, so `out` must be of that kind too."""
    target = call.target
    if not is_contiguous(target) or target.dtype.kind != result.kind:
        target = call.scratch(target.shape, result)
    for step in steps:
        to = target if step is steps[-1] else workspace(call, step.transform, *step.shape)
        transform_into(call, step.transform, _around(x, step.axis), _around(to, step.axis))
        x = to
    if target is not call.target:
        call.copy(target, call.target)


def _around(x: Array, axis: int) -> Array:
    """A 3-D view of a contiguous array, with this axis in the middle."""
    return x.reshape(prod(x.shape[:axis]), x.shape[axis], -1)
