"""Cooperative matrices against NumPy: with and without matrix units, and what is refused."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import abi
from cthreads.compiler import pipeline
from cthreads.gpu import (
    BlockIdx,
    Gpu,
    GpuCompileError,
    ThreadIdx,
    devices,
    gpu,
    matrix,
    shared,
    simulate,
)
from cthreads.ir.interpreter import Settings
from cthreads.passes import default_pipeline

Halves, Floats = NDArray[np.float16], NDArray[np.float32]
UNITS = [
    abi.MatrixUnit(16, 16, 16, 32),
    abi.MatrixUnit(8, 16, 16, 16),
    abi.MatrixUnit(16, 16, 16, 64),
]


@pytest.fixture(params=["device", "simulate", *UNITS], ids=str)
def run(request, monkeypatch):
    """Besides the usual two, the final IR for other vendors' units, in the interpreter."""
    if request.param == "device":
        return lambda *args, **keywords: gpu(*args, **keywords).join()
    if request.param == "simulate":
        return simulate
    unit = request.param

    def lower(definition, signature, reader):
        with pipeline.compiling():
            lowered = pipeline.lower_kernel(definition, signature, unit, reader)
            pipeline.run_passes(lowered.module, default_pipeline(assume=False))
        return lowered

    monkeypatch.setattr(pipeline, "lower_for_simulation", lower)
    monkeypatch.setattr(pipeline, "Settings", lambda **_: Settings(subgroup_size=unit.lanes))
    return lambda kernel, *args, **keywords: simulate(_fresh(kernel), *args, **keywords)


def _fresh(kernel):
    """The same kernel, with nothing compiled yet."""
    return Gpu(block=kernel.__cthreads_definition__.options.block)(kernel.__wrapped__)


def halves(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float16)


def assert_product(got, a, b, start=0.0):
    """Within the documented tolerance."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    bound = (a.shape[1] + 1) * 2.0**-23 * (abs(a) @ abs(b) + abs(start))
    assert (abs(got - (a @ b + start)) <= bound).all()


@cache
def product(rows, columns, block):
    @Gpu(block=block)
    def add_product(a: Halves, b: Halves, out: Floats) -> None:
        top, left = BlockIdx.y * rows, BlockIdx.x * columns
        tile = out[top : top + rows, left : left + columns]
        total = matrix.load(tile, (rows, columns))
        matrix.multiply_add(total, a[top : top + rows], b[:, left : left + columns])
        matrix.store(tile, total)

    return add_product


@pytest.mark.parametrize(("tile", "block"), [((32, 32), 64), ((16, 48), 192)])
@pytest.mark.needs(max_bindings=5)
def test_any_sizes_fit_a_matrix(run, tile, block, needs):
    needs(max_workgroup_invocations=block)
    for m, k, n in (37, 41, 50), (32, 0, 16), (1, 1, 1):
        a, b = halves(m, k), halves(k, n, seed=1)
        start = halves(m, n, seed=2).astype(np.float32)
        out = start.copy()
        grid = (-(-n // tile[1]) * block, -(-m // tile[0]))
        run(product(*tile, block), a, b, out, grid=grid)
        assert_product(out, a, b, start)


@pytest.mark.needs(max_bindings=5)
def test_missing_columns_are_zeros_that_an_infinity_multiplies(run):
    @Gpu
    def kernel(a: Halves, b: Halves, out: Floats) -> None:
        total = matrix.load(out, (16, 16))
        matrix.multiply_add(total, a, b)
        matrix.store(out, total)

    a, b = np.full((1, 1), np.inf, np.float16), np.ones((1, 2), np.float16)
    for call in kernel, lambda *args: run(kernel, *args, grid=(64,)):
        with np.errstate(invalid="ignore"):
            call(a, b, out := np.ones((2, 3), np.float32))
        np.testing.assert_array_equal(out, [[np.inf, np.inf, np.nan], [1, 1, 1]])


@Gpu(block=(64, 2))
def from_shared(a: Halves, b: Halves, out: Floats) -> None:
    """The left tile lies transposed, and the right ones take turns."""
    left, right = shared(np.float16, (16, 40)), shared(np.float16, (2, 16, 32))
    total = matrix.zeros((32, 32))
    y, x = divmod(ThreadIdx.y * 64 + ThreadIdx.x, 8)
    for k in range(a.shape[1] // 16):
        for j in range(4):
            left[y, 4 * x + j] = a[4 * x + j, 16 * k + y]
        row = tuple(b[16 * k + y, 4 * x + j] for j in range(4))
        for j, value in enumerate(row):
            right[k % 2, y, 4 * x + j] = value
        matrix.multiply_add(total, left[:, :32].T, right[k % 2])
    matrix.store(out[:, : total.shape[1]].T, total)


@pytest.mark.needs(max_bindings=5)
def test_shared_operands_need_no_barriers(run):
    a, b, out = halves(32, 48), halves(48, 32), np.full((32, 33), 7, np.float32)
    run(from_shared, a, b, out, grid=(64, 2))
    assert_product(out[:, :32].T, a, b)
    assert (out[:, 32] == 7).all()


@Gpu(block=64)
def chained(a: Halves, out: Halves) -> None:
    square, total = shared(np.float16, (16, 16)), matrix.zeros((16, 16))
    matrix.multiply_add(total, a, a)
    matrix.store(square, total)
    cube = matrix.zeros((16, 16))
    matrix.multiply_add(cube, square, a)
    matrix.store(out, cube)


def test_a_result_feeds_the_next_product(run):
    a = np.random.default_rng(3).integers(-2, 3, (16, 16)).astype(np.float16)
    a[3, 4], a[5, 6] = np.inf, np.nan
    for source in np.nan_to_num(a, posinf=1), a:
        out, wide = np.zeros_like(a), source.astype(np.float32)
        run(chained, source, out, grid=(64,))
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(
                out, np.einsum("ij,jk", np.einsum("ij,jk", wide, wide), wide)
            )


@pytest.mark.parametrize(
    ("a", "out", "text"),
    [
        ((16, 15), (16, 16), r"cannot multiply shapes \(16, 15\) and \(16, 15\)"),
        ((17, 17), (16, 16), r"shape \(17, 17\) does not fit a matrix of shape \(16, 16\)"),
        ((16, 16), (16, 17), r"store\(\): shape \(16, 17\) does not fit"),
    ],
)
def test_wrong_shapes_fault(run, a, out, text):
    with pytest.raises(ValueError, match=text):
        run(chained, halves(*a), np.zeros(out, np.float16), grid=(64,))


@Gpu(block=64)
def gathering(rows: list[int], a: Halves, out: Floats) -> None:
    tile, total = shared(np.float16, (16, 16)), matrix.zeros((16, 16))
    for k in range(4):
        i, j = divmod(k * 64 + ThreadIdx.x, 16)
        tile[i, j] = a[rows[i], j]
    matrix.multiply_add(total, tile, tile)
    matrix.store(out, total)


@pytest.mark.needs(max_bindings=5)
def test_a_fault_in_some_invocations_strands_no_other(run):
    a, out, rows = halves(20, 16), np.zeros((16, 16), np.float32), list(range(4, 20))
    run(gathering, rows, a, out, grid=(64,))
    assert_product(out, a[4:], a[4:])
    with pytest.raises(IndexError, match="index 20 is out of range"):
        run(gathering, [*rows[1:], 20], a, out, grid=(64,))


def test_the_functions_work_as_plain_python():
    a, b, out = halves(5, 7), halves(7, 3), np.ones((5, 3), np.float32)
    total = matrix.load(out, (16, 16))
    matrix.multiply_add(total, a, b)
    matrix.store(out, total)
    assert_product(out, a, b, 1.0)
    with pytest.raises(ValueError, match="does not fit"):
        matrix.store(np.zeros((17, 1), np.float32), total)


def test_units_are_used_where_the_device_has_them():
    info = devices()[0]
    assert (info.target.matrix_unit is not None) == ("cooperativeMatrix" in info.features)
    definition = chained.__cthreads_definition__
    square = abi.Array(abi.Scalar("float16"), 2, group=0)
    signature = (abi.Parameter("a", square), abi.Parameter("out", replace(square, group=1)))
    for unit in None, UNITS[0]:
        program = pipeline.compile_program(definition, signature, abi.Target(matrix_unit=unit))
        assert ("cooperativeMatrix" in [r.feature for r in program.requirements]) == bool(unit)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("matrix.zeros((16, 24))", r"cannot have the shape \(16, 24\)"),
        ("matrix.zeros(16)", r"cannot have the shape \(16,\)"),
        ("matrix.zeros((len(h), 16))", "the shape of a matrix"),
        ("matrix.zeros((256, 256))", "needs 1024 registers in each of 64 invocations"),
        ("matrix.multiply_add(m, f, h)", "needs a 2-D array of float16, not 2-D array of float32"),
        ("matrix.multiply_add(m, h[0], h)", "needs a 2-D array of float16, not 1-D"),
        ("matrix.multiply_add(m, m, h)", "not matrix"),
        ("matrix.multiply_add(f, h, h)", "needs a matrix here"),
        ("matrix.multiply_add(m, h, local(np.float16, (16, 16)))", "cannot use a local array"),
        ("matrix.store(shared(np.float32, (32, 16)), m)", r"shape \(32, 16\) does not fit"),
        ("matrix.store(shared(int, (16, 16)), m)", "needs a 2-D array of floats"),
        ("if ThreadIdx.x < 32: matrix.store(f, m)", "matrix operation may be reached by only some"),
        ("matrix.store(f[ThreadIdx.x :], m)", "may differ between invocations"),
        ("if ThreadIdx.x: return\n    matrix.store(f, m)", "some may have returned"),
        (
            "for k in range(2):\n        matrix.store(f, m)\n        if ThreadIdx.x: return",
            "some may have returned",
        ),
        ("f[0, 0] = m[0, 0]", "matrix cannot be indexed"),
        ("matrix.store(f, m + m)", "matrix"),
        ("matrix.store(f, m if len(f) else matrix.zeros((16, 16)))", "one matrix or another"),
    ],
)
def test_refusals(module_from, body, text):
    source = f"@Gpu\ndef k(h: NDArray[np.float16], f: NDArray[np.float32]) -> None:\n"
    kernel = module_from(f"{source}    m = matrix.zeros((16, 16))\n    {body}\n").k
    with pytest.raises(GpuCompileError, match=text) as caught:
        simulate(kernel, halves(16, 16), np.zeros((16, 16), np.float32))
    assert caught.value.frames[-1].file.endswith("kernels_0.py")
