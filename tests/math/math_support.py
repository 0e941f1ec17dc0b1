"""Running one expression over arrays in a kernel, and comparing exactly."""

import itertools

import numpy as np
from numpy.typing import NDArray

from benchmarks.accuracy import R, T, special_values
from cthreads.gpu import GlobalIdx, Gpu


def columns(function, *operands, dtype=None, launch, count):
    """For a function that gives `count` numbers, an array of each. One kernel serves them all."""
    arity = len(operands)

    @Gpu
    def kernel(rows: NDArray[T], out: NDArray[R]) -> None:
        i = GlobalIdx.x
        if i < rows.shape[1]:
            for k, value in enumerate(function(*[rows[j, i] for j in range(arity)])):
                out[k, i] = value

    out = np.zeros((count, len(operands[0])), dtype or operands[0].dtype)
    launch(kernel, np.stack(operands), out, grid=out.shape[1])
    return out


def assert_like_python(function, *operands, dtype=None, launch, reference=None):
    """A function that gives a tuple gives the very same in a kernel as it does in Python."""
    with np.errstate(all="ignore"):
        rows = [(reference or function)(*row) for row in zip(*operands)]
        expected = np.array(rows, dtype or operands[0].dtype).T
    got = columns(function, *operands, dtype=dtype, launch=launch, count=len(expected))
    same = (got == expected) | ((got != got) & (expected != expected))
    if got.dtype.kind == "f":
        same &= (np.signbit(got) == np.signbit(expected)) | np.isnan(got)
        if got.dtype != np.float16:  # a device may flush denormals
            same |= (got == 0) & (np.abs(expected) < np.finfo(operands[0].dtype).tiny)
    wrong = [
        f"item {k} of {[x[i].item() for x in operands]} is {got[k, i]!r}, not {expected[k, i]!r}"
        for k, i in np.argwhere(~same)
    ]
    assert not wrong, "\n".join(wrong[:: len(wrong) // 10 + 1])


def normal_specials(dtype):
    values = special_values(dtype)
    is_denormal = (values != 0) & (np.abs(values) < np.finfo(dtype).tiny)
    return values[~is_denormal | (dtype == np.float16)]


def combinations(values, arity):
    return np.array(list(itertools.product(values, repeat=arity)), values.dtype).T


def assert_same(got, expected, *operands, may_flush=True):
    """Bit for bit, but for NaN's payload and, past float16, a denormal that has become zero."""
    same = (got == expected) & (np.signbit(got) == np.signbit(expected))
    same |= np.isnan(got) & np.isnan(expected)
    if may_flush and got.dtype != np.float16:
        same |= (got == 0) & (np.abs(expected) <= np.finfo(got.dtype).tiny)
    wrong = [
        f"{[x[i].item() for x in operands]} gave {got[i]!r}, not {expected[i]!r}"
        for i in np.flatnonzero(~same)[:10]
    ]
    assert not wrong, "\n".join([f"{np.sum(~same)} of {same.size} are wrong", *wrong])
