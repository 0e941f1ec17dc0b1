"""Measures the worst error of every real function, in ULP, and prints it as a Markdown table.

python -m benchmarks.accuracy [--count N] [--simulate] [NAME ...]
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from benchmarks.accuracy_cases import CASES, Array, Case
from cthreads.gpu import GlobalIdx, Gpu, device_name, gpu, simulate

T = TypeVar("T", bound=np.generic)
R = TypeVar("R", bound=np.generic)
FLOATS = (np.float16, np.float32, np.float64)
Launch = Callable[..., None]


def on_device(kernel: Callable[..., None], *args: object, grid: int) -> None:
    gpu(kernel, *args, grid=grid).join()


def kernel_for(function: Callable[..., Any], arity: int, fast_math: bool = False) -> Launch:
    """A kernel that stores `function(*operands[:, i])` in `out[i]`."""

    @Gpu(fast_math=fast_math)
    def mapped(operands: NDArray[T], out: NDArray[R]) -> None:
        i = GlobalIdx.x
        if i < len(out):
            out[i] = function(*[operands[k, i] for k in range(arity)])

    return mapped


def mapped(
    function: Callable[..., Any],
    *operands: Array,
    dtype: Any = None,
    launch: Launch = on_device,
    fast_math: bool = False,
) -> Array:
    """Run a function over arrays in a kernel."""
    out = np.zeros(len(operands[0]), dtype or operands[0].dtype)
    launch(kernel_for(function, len(operands), fast_math), np.stack(operands), out, grid=len(out))
    return out


def special_values(dtype: Any) -> Array:
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.5, 1 - info.epsneg, 1, 1 + info.eps]
    sizes += [1.5, 2, 3, 10, 1 / info.eps + 1, info.max / 3, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def samples(case: Case, dtype: Any, count: int) -> Array:
    """One row for each operand: special values, and `count` each of several kinds of number."""
    rng, arity = np.random.default_rng(0), len(case.spans)
    size, shape = np.dtype(dtype).itemsize, (arity, count)
    signs = rng.choice([-1, 1], (3, *shape))
    with np.errstate(all="ignore"):
        groups = [
            np.array(list(itertools.product(special_values(dtype), repeat=arity))).T,
            np.frombuffer(rng.bytes(arity * count * size), dtype).reshape(shape),
            np.array([rng.uniform(*span, count) for span in case.spans]),
            signs[0] * 2 ** rng.uniform(-12, 16, shape),
            signs[1] * (rng.integers(1, 4, shape) + signs[2] * 2 ** rng.uniform(-30, 0, shape)),
            *([np.array(case.extra(rng, dtype, count))] if case.extra else []),
        ]
        return np.concatenate([group.astype(dtype) for group in groups], axis=1)


def ulp_errors(got: Array, exact: Array, least_size: Array | float = 0.0) -> Array:
    """A wrong NaN, infinity or sign of zero is infinitely wrong. A denormal may become zero."""
    info = np.finfo(got.dtype)
    rounded, wide = exact.astype(got.dtype), exact.astype(np.longdouble)
    size = np.clip(np.maximum(np.abs(wide), least_size), info.tiny, info.max)
    unit = np.ldexp(np.longdouble(1), np.frexp(size)[1] - info.nmant - 1)
    end = np.ldexp(np.longdouble(1), info.maxexp)
    errors = np.abs(np.clip(got.astype(np.longdouble), -end, end) - np.clip(wide, -end, end)) / unit
    errors[np.isinf(exact) & (got != rounded)] = np.inf
    errors[np.isnan(errors)] = np.inf
    errors[np.isnan(got) & np.isnan(exact)] = 0
    if got.dtype != np.float16:
        errors[(got == 0) & (np.abs(wide) < info.tiny * (1 + 4 * np.longdouble(info.eps)))] = 0
    errors[(got == 0) & (rounded == 0) & (np.signbit(got) != np.signbit(rounded))] = np.inf
    return np.asarray(errors, np.float64)


@dataclass(frozen=True)
class Worst:
    error: float
    operands: tuple[float, ...]
    got: float


def measure(case: Case, dtype: Any, count: int, launch: Launch = on_device) -> Worst:
    operands = samples(case, dtype, count)
    got = mapped(case.function, *operands, launch=launch)
    with np.errstate(all="ignore"):
        errors = _errors(case, operands, got)
        # A device may read a denormal operand as zero.
        is_denormal = (np.abs(operands) < np.finfo(dtype).tiny) & (dtype != np.float16)
        some = is_denormal.any(axis=0)
        flushed = np.where(is_denormal, operands * 0, operands)[:, some]
        errors[some] = np.minimum(errors[some], _errors(case, flushed, got[some]))
    at = errors.argmax()
    return Worst(errors[at], tuple(operands[:, at].tolist()), float(got[at]))


def _errors(case: Case, operands: Array, got: Array) -> Array:
    wider = np.longdouble if got.dtype == np.float64 else np.float64
    exact = case.reference(*(operands.astype(wider) if case.bound else operands))
    return ulp_errors(got, exact, case.least_size(*operands) if case.least_size else 0.0)


def measure_fast(case: Case, count: int, launch: Launch = on_device) -> float:
    """For float32 operands in the usual spans, counted in ULP of the result or of 1, if larger."""
    rng = np.random.default_rng(0)
    operands = np.array([rng.uniform(*span, count) for span in case.spans], np.float32)
    got = mapped(case.function, *operands, launch=launch, fast_math=True)
    with np.errstate(all="ignore"):
        return float(ulp_errors(got, case.reference(*operands.astype(np.float64)), 1.0).max())


def _row(index: int, count: int, simulated: bool) -> str:
    case, launch = CASES[index], simulate if simulated else on_device
    cells = [f"{measure(case, dtype, count, launch).error:.1f}" for dtype in FLOATS]
    fast = f"{measure_fast(case, count, launch):.1f}" if case.fast else ""
    return f"| `{case.name}` | {' | '.join(cells)} | {fast} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="the functions to measure (default: all)")
    parser.add_argument("--count", type=int, default=20_000, help="operands of each kind")
    parser.add_argument("--simulate", action="store_true", help="measure simulate() instead")
    parser.add_argument("--jobs", type=int, default=1, help="processes to measure in")
    options = parser.parse_args()
    chosen = [k for k, case in enumerate(CASES) if case.name in (options.names or [case.name])]
    print("simulate" if options.simulate else device_name(), end="\n\n")
    print("| Function | float16 | float32 | float64 | `fast_math` |\n|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for row in pool.map(partial(_row, count=options.count, simulated=options.simulate), chosen):
            print(row, flush=True)


if __name__ == "__main__":
    main()
