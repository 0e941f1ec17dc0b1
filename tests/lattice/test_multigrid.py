"""The hierarchy against NumPy, and solves against the independent operator.

Every level has 2 * VECTORS components, so that one coarse stencil is compiled for them all.
"""

import gc
import hashlib
import json
import struct
import warnings
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from cthreads.gpu import VulkanOutOfMemory, trim_memory
from cthreads.gpu.launch.devices import current_device
from cthreads.lattice import (
    Dirac,
    LatticeFileError,
    Multigrid,
    NoConvergence,
    join_parity,
    memory,
    split_parity,
)
from cthreads.lattice.multigrid import plan, setup, solver
from tests.lattice import reference
from tests.lattice.problem import needs_double
from tests.lattice.reference import ahead, distance, gaussian

pytestmark = pytest.mark.needs(max_bindings=10)

SHAPE, KAPPA, CSW, VECTORS = (8, 2, 6, 4), 0.142, 1.3, 5
# An odd width, a width of 1, and coarse extents of both 2 and 4.
BLOCKS = [(2, 1, 3, 2), (2, 1, 1, 1)]
OPTIONS = {"blocks": BLOCKS, "vectors": VECTORS, "rounds": 0}
U = reference.random_links(SHAPE, sigma=0.3)
M, B = reference.dirac(U, KAPPA, CSW, -1), gaussian((4, 3, *SHAPE), 1)


def clover(links=U, kappa=KAPPA, **options):
    return Dirac(links, kappa=kappa, csw=CSW, t_boundary=-1, **options)


@pytest.fixture(scope="module")
def mg():
    with clover() as dirac, Multigrid(dirac, **OPTIONS | {"rounds": 1}) as made:
        yield made.setup()


@pytest.fixture(scope="module")
def saved(mg, tmp_path_factory):
    mg.save(path := tmp_path_factory.mktemp("multigrid") / "setup.mg")
    return path


def spread(c, block):
    for axis, width in enumerate(block):
        c = np.repeat(c, width, axis - 4)
    return c


def block_sums(f, block):
    split = [n for length, width in zip(f.shape[-4:], block) for n in (length // width, width)]
    return f.reshape(*f.shape[:-4], *split).sum((-7, -5, -3, -1))


def transfers(mg, level):
    """P and R in NumPy, from nothing but the vectors."""
    shapes, block, vectors = mg.shapes, mg.blocks[level], mg.basis(level).astype(complex)
    v = vectors.reshape(len(vectors), 2, -1, *shapes[level][-4:])

    def prolong(c):
        weights = spread(c.reshape(2, len(v), *c.shape[1:]), block)
        return np.einsum("nsk...,sn...->sk...", v, weights).reshape(shapes[level])

    def restrict(f):
        overlaps = np.einsum("nsk...,sk...->sn...", v.conj(), f.reshape(v.shape[1:]))
        return block_sums(overlaps, block).reshape(shapes[level + 1])

    return prolong, restrict


def galerkin(mg, level, operator=M):
    for above in range(level):
        p, r = transfers(mg, above)
        operator = lambda c, m=operator, p=p, r=r: r(m(p(c)))
    return operator


def assert_solves(result, operator=M, b=B, tol=1e-6):
    true = distance(operator(result.x), b)
    assert true <= 1.05 * tol
    assert result.residual == pytest.approx(true, rel=0.05, abs=0.02 * tol)


def pretend(monkeypatch, **limits):
    info = replace(current_device().info, **limits)
    monkeypatch.setattr(memory, "device_info", lambda: info)


def held_bytes():
    """In the blocks that the device's allocator has handed out."""
    gc.collect()
    trim_memory()
    allocator = current_device()._allocator
    sizes = {id(spare): size for (_, size), spare in allocator._spare.items()}
    return sum(slab.used * sizes[id(slab.spare)] for slab in allocator._slabs)


@pytest.mark.parametrize("level", [0, 1])
def test_restriction_is_the_adjoint_of_prolongation_and_undoes_it(mg, level):
    prolong, restrict = transfers(mg, level)
    f, c = gaussian(mg.shapes[level], 2), gaussian(mg.shapes[level + 1], 3)
    assert distance(restrict(prolong(c)), c) < 1e-6
    assert distance(mg.prolong(c, level), prolong(c)) < 1e-6
    assert distance(mg.restrict(f, level), restrict(f)) < 1e-6
    for parity, half in enumerate(split_parity(f)):
        alone = join_parity([half * (p == parity) for p in range(2)])
        assert distance(mg.restrict(half, level, parity), restrict(alone)) < 1e-6
        assert distance(mg.prolong(c, level, parity), split_parity(prolong(c))[parity]) < 1e-6


@pytest.mark.parametrize("level", [1, 2])
def test_a_coarse_operator_is_the_galerkin_product(mg, level):
    c = gaussian(mg.shapes[level], 4)
    want = galerkin(mg, level)(c)
    assert distance(mg.coarse(c, level), want) < 1e-5
    assert distance(mg.coarse(split_parity(c), level), split_parity(want)) < 1e-5
    X, Y = mg.stencil(level)
    terms = [(X, c)] + [(Y[s, mu], ahead(c, mu, 1 - 2 * s)) for s in range(2) for mu in range(4)]
    assert distance(sum(np.einsum("ij...,j...->i...", *term) for term in terms), want) < 1e-5


@pytest.mark.parametrize("level", [1, 2])
def test_a_coarse_operator_is_gamma5_hermitian(mg, level):
    a, b = gaussian(mg.shapes[level], 5), gaussian(mg.shapes[level], 6)
    gamma5 = np.repeat([1, -1], VECTORS).reshape(-1, 1, 1, 1, 1)
    left, right = np.vdot(a, gamma5 * mg.coarse(b, level)), np.vdot(gamma5 * mg.coarse(a, level), b)
    assert abs(left - right) < 1e-5 * abs(left)


def test_a_coarse_schur_system_has_the_solution_of_the_whole(mg):
    x = gaussian(mg.shapes[1], 7)
    b, odd = galerkin(mg, 1)(x), split_parity(x)[1]
    assert distance(mg.schur(odd), mg.prepare(b)) < 1e-5
    assert distance(mg.reconstruct(odd, b), x) < 1e-5


def test_it_solves_in_far_fewer_iterations_than_without_a_preconditioner(mg):
    result = mg.solve(B)
    assert_solves(result)
    assert 2 * result.iterations < mg.dirac.solve(B, "fgmres").iterations
    Multigrid(mg.dirac).close()
    assert mg.dirac.solve(B, "multigrid").history == result.history
    assert mg.solve(B, x0=result.x).iterations == 0
    assert 0 < mg.solve(B, x0=mg.solve(B, 1e-3).x).iterations < result.iterations
    assert not mg.solve(0 * B).x.any()
    with pytest.raises(NoConvergence, match="multigrid reached max_iter after 2"):
        mg.solve(B, max_iter=2)


def test_a_cycle_is_a_coarse_correction_and_then_gauss_seidel(mg):
    """On two levels the correction is exact, but for the rounding of its operator to float16."""
    with Multigrid(mg.dirac, blocks=(4, 1, 3, 2), vectors=VECTORS, levels=2, smoothing=2) as two:
        two.setup(mg.basis())
        (prolong, restrict), coarse, shape = transfers(two, 0), galerkin(two, 1), two.shapes[1]
        matrix = [coarse(unit.reshape(shape)).ravel() for unit in np.eye(np.prod(shape))]
        is_odd = np.indices(SHAPE).sum(0) % 2 == 1
        r = B * is_odd
        z = prolong(np.linalg.solve(np.transpose(matrix), restrict(r).ravel()).reshape(shape))
        inverse = reference.site_inverse(reference.clover(U, KAPPA, CSW))
        for sites in (~is_odd, is_odd) * 2:
            z = np.where(
                sites, reference.site_times(inverse, r + KAPPA * reference.hop(U, z, -1)), z
            )
        assert distance(two.vcycle(split_parity(r)[1] * 1e20) / 1e20, split_parity(z)[1]) < 1e-3
        whole = two.vcycle(r)
        assert distance(whole * is_odd, z * is_odd) < 1e-3
        assert np.linalg.norm(M(whole) * ~is_odd) < 1e-5 * np.linalg.norm(r)


def test_near_the_critical_mass_the_vectors_that_setup_finds_beat_noise():
    with Dirac(U, kappa=0.136, csw=CSW) as dirac, Multigrid(dirac, **OPTIONS) as made:
        result = made.solve(B, 1e-4)
        assert_solves(result, reference.dirac(U, 0.136, CSW), tol=1e-4)
        made.setup(gaussian((VECTORS, *B.shape), 8))
        with pytest.raises(NoConvergence):
            made.solve(B, 1e-4, max_iter=3 * result.iterations // 2)


def test_dependent_vectors_still_give_an_orthonormal_basis(mg):
    with Multigrid(mg.dirac, blocks=BLOCKS[0], vectors=VECTORS, levels=2, inner=0) as made:
        made.setup(np.array([B * 1e-40, B, 0 * B, np.ones_like(B), 2j * np.ones_like(B)]))
        (prolong, restrict), c = transfers(made, 0), gaussian(made.shapes[1], 9)
        assert distance(restrict(prolong(c)), c) < 1e-5
        assert distance(prolong(restrict(B)), B) < 1e-5


def test_one_setup_serves_another_mass_and_outlives_the_first_operator(saved):
    with clover() as first:
        made = Multigrid(first, inner=0).load(saved)
    with closing(made), Dirac(U, kappa=0.14) as wilson:
        with pytest.raises(ValueError, match=r"Dirac is closed: .* use\(\)"):
            made.solve(B)
        operator, c = reference.dirac(U, 0.14), gaussian(made.shapes[2], 10)
        assert distance(made.use(wilson).coarse(c, 2), galerkin(made, 2, operator)(c)) < 1e-5
        assert_solves(wilson.solve(B, "multigrid"), operator)
        assert "multigrid" not in wilson.memory_report()


@needs_double
def test_double_precision_is_reached_on_a_single_precision_hierarchy(saved):
    with clover(dtype=np.complex128) as dirac, Multigrid(dirac).load(saved) as made:
        assert_solves(made.solve(B, 1e-12), tol=1e-12)


@needs_double
def test_a_hierarchy_can_be_in_double_precision_too(mg):
    options = {"blocks": (4, 1, 3, 2), "vectors": VECTORS, "mixed": False}
    with clover(dtype=np.complex128) as dirac, Multigrid(dirac, **options) as made:
        c = gaussian(made.setup(mg.basis()).shapes[1], 11)
        assert distance(made.restrict(made.prolong(c)), c) < 1e-13
        assert distance(made.coarse(c), galerkin(made, 1)(c)) < 1e-12
        assert_solves(made.solve(B, 1e-12), tol=1e-12)


def test_a_dirac_makes_keeps_and_frees_its_own_hierarchy(monkeypatch):
    monkeypatch.setattr(plan, "VECTORS", VECTORS)
    links = U[..., :4, :, :2, :4]
    operator, b = reference.dirac(links, 0.12), B[..., :4, :, :2, :4]
    with Dirac(links, kappa=0.12) as dirac:
        assert_solves(dirac.solve(b, "multigrid"), operator, b)
        monkeypatch.delattr(Multigrid, "setup")
        assert_solves(dirac.solve(1j * b, "multigrid"), operator, 1j * b)
        report = dirac.memory_report()
        assert 0 < report["multigrid"] < report["total"] == sum(report.values()) / 2
    assert dirac.memory_report() == {"total": 0}


@pytest.mark.parametrize("kappa", [0, 1e-4, -0.1])
def test_an_operator_with_nothing_near_null_is_solved_too(kappa):
    links, b = U[..., :4, :, :2, :], B[..., :4, :, :2, :]
    with Dirac(links, kappa=kappa) as dirac, Multigrid(dirac, vectors=VECTORS, rounds=1) as made:
        assert_solves(made.solve(b), reference.dirac(links, kappa), b)


def test_a_singular_operator_raises():
    """Massless free quarks, and a source along their zero mode."""
    free = np.multiply.outer(np.eye(3), np.ones((4, 4, 2, 2, 4)))
    with Dirac(free, mass=0) as dirac, Multigrid(dirac, vectors=VECTORS, rounds=1) as made:
        with pytest.raises(NoConvergence):
            made.solve(np.ones(made.shapes[0]), max_iter=30)


def test_a_hierarchy_that_is_never_closed_goes_quietly(saved):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before = held_bytes()
        Multigrid(clover()).load(saved).solve(B, 0.1)
        assert held_bytes() <= before
    assert not caught


def test_a_device_with_small_arrays_splits_the_basis_and_iterates_on_the_coarsest(mg, monkeypatch):
    pretend(monkeypatch, max_binding_bytes=65_000)
    options = {"blocks": (4, 1, 3, 2), "vectors": VECTORS, "levels": 2, "restart": 2}
    with Multigrid(mg.dirac, **options) as made:
        c = gaussian(made.setup(mg.basis()).shapes[1], 12)
        assert len(made._hierarchy.levels[0].basis._slabs) > 2
        assert "inverse" not in {entry["owner"] for entry in made.memory_report()["entries"]}
        assert distance(made.coarse(c), galerkin(made, 1)(c)) < 1e-5
        assert_solves(made.solve(B, 1e-3), tol=1e-3)


def test_memory_is_as_planned_and_all_of_it_comes_back(mg, monkeypatch):
    before = held_bytes()
    with pytest.raises(KeyError), Multigrid(mg.dirac, **OPTIONS) as made:
        planned = made.memory_report()
        assert (planned["resident"], held_bytes()) == (0, before)
        assert planned["setup"] > VECTORS * B.size * 4
        made.setup().solve(B, 0.1)
        report = made.memory_report()
        sizes = {(entry["level"], entry["owner"]): entry["resident"] for entry in report["entries"]}
        assert all(entry["planned"] == entry["resident"] for entry in report["entries"])
        assert sum(sizes.values()) == report["resident"] == planned["planned"]
        assert sizes[0, "basis"] == B.size * (8 * VECTORS + 4)  # and a place for each number
        assert report["resident"] <= held_bytes() - before
        raise KeyError
    assert (made.memory_report(), held_bytes()) == (planned, before)
    with pytest.raises(ValueError, match="Multigrid is closed"):
        made.solve(B)


def test_setup_frees_its_test_vectors_and_if_interrupted_everything(mg, monkeypatch):
    memories, before = [], held_bytes()

    def tracked():
        memories.append(memory.Memory())
        return memories[-1]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(solver, "Memory", tracked)
    with Multigrid(mg.dirac, blocks=(4, 1, 3, 2), vectors=VECTORS, rounds=0) as made:
        made.setup()
        assert [m.report()["total"] > 0 for m in memories] == [True, True, False]
        monkeypatch.setattr(setup, "coarsen", interrupt)
        with pytest.raises(KeyboardInterrupt):
            made.setup()
        assert (made.setup_seconds, made.memory_report()["resident"]) == (None, 0)
        assert held_bytes() == before


def test_a_hierarchy_that_cannot_fit_is_refused_at_once(mg, monkeypatch):
    pretend(monkeypatch, memory=mg.memory_report()["planned"])
    with pytest.raises(VulkanOutOfMemory, match=r"multigrid would take [\d,]+ bytes"):
        Multigrid(mg.dirac, **OPTIONS)


def test_a_loaded_setup_is_the_one_that_was_saved(mg, saved):
    with Multigrid(mg.dirac).load(saved) as loaded:
        assert (loaded.blocks, loaded.vectors) == (tuple(BLOCKS), (VECTORS,) * 2)
        assert np.array_equal(loaded.basis(1), mg.basis(1))
        assert np.array_equal(loaded.vcycle(B), mg.vcycle(B))


def test_the_file_has_its_documented_layout(mg, saved):
    data = saved.read_bytes()
    signature, version, length = struct.unpack_from("<20sII", data)
    assert (signature, version) == (b"cthreads multigrid\r\n", 1)
    rows = np.moveaxis(U[:2], 2, 0).astype("<c8")
    assert json.loads(data[28 : 28 + length]) == {
        "lattice": list(SHAPE),
        "gauge_sha256": hashlib.sha256(rows.tobytes()).hexdigest(),
        "dtype": "complex64",
        "blocks": [list(block) for block in BLOCKS],
        "vectors": [VECTORS] * 2,
    }
    want = data[: 28 + length] + (digest := hashlib.sha256(data[: 28 + length]).digest())
    for vector in *mg.basis(0), *mg.basis(1):
        field = split_parity(vector).astype("<c8").tobytes()
        want += field + (digest := hashlib.sha256(digest + field).digest())
    assert data == want


def test_any_damage_is_refused_by_name_and_costs_nothing(mg, saved, tmp_path, monkeypatch):
    data, path, rng = saved.read_bytes(), tmp_path / "bad.mg", np.random.default_rng(0)
    start, field = data.index(b"}") + 33, B.size * 8 + 32

    def flipped(at):
        return data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]

    def resigned(old, new):
        text = data[28 : start - 32].replace(old, new)
        header = data[:24] + struct.pack("<I", len(text)) + text
        return header + hashlib.sha256(header).digest() + data[start:]

    first, second = data[start : start + field], data[start + field : start + 2 * field]
    cases = [
        (b"", "is not a multigrid setup"),
        (data[:20] + b"\x02" + data[21:], "has format version 2"),
        (data[:50], "header does not match"),
        (data[:-1], "is truncated"),
        (data + b"\0", "is too long"),
        (flipped(start + field), "vector 1 of level 0 does not match"),
        (flipped(len(data) - 1), f"vector {VECTORS - 1} of level 1 does not match"),
        (data[:start] + second + first + data[start + 2 * field :], "vector 0 of level 0"),
        (resigned(b"[8, 2, 6, 4]", b"[8, 2, 6, 8]"), r"made for a lattice of \(8, 2, 6, 8\)"),
        (resigned(b"[2, 1, 3, 2]", b"[3, 1, 3, 2]"), "makes no sense"),
        (resigned(b"vectors", b"others"), "makes no sense"),
        (resigned(b"{", b"("), "not JSON"),
    ]
    cases += [(flipped(at), "") for at in (*range(start), *rng.integers(len(data), size=10))]
    monkeypatch.delattr(Multigrid, "_building")
    for contents, message in cases:
        path.write_bytes(contents)
        with pytest.raises(LatticeFileError, match=f"bad.mg .*{message}"):
            mg.load(path)
    assert_solves(mg.solve(B, 0.01), tol=0.01)


def test_a_setup_for_another_gauge_field_is_refused(saved):
    links = U.copy()
    links[:, :, 2, 1, 0, 3, 2] = np.eye(3)
    with clover(links) as dirac, Multigrid(dirac) as other:
        with pytest.raises(LatticeFileError, match=r"setup\.mg was made for another gauge field"):
            other.load(saved)


def test_a_save_that_fails_leaves_the_old_file(mg, tmp_path, monkeypatch):
    def one_column(*_):
        yield split_parity(B)
        raise OSError("no space left")

    (path := tmp_path / "setup.mg").write_text("old")
    monkeypatch.setattr(solver, "_columns", one_column)
    with pytest.raises(OSError, match="no space"):
        mg.save(path)
    assert [(p, p.read_text()) for p in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"blocks": (3, 1, 1, 2)}, ValueError, r"X = 8 takes 1, 2, 4 but not 3\. \(4, 1, 3, 2\) w"),
        ({"blocks": (4, 2, 2, 2)}, ValueError, "Y = 2 takes 1 but not 2; Z = 6 takes 1, 3 but"),
        ({"blocks": [(2, 1, 3, 2), (4, 1, 1, 1)]}, ValueError, r"level 1, which is \(4, 2, 2, 2\)"),
        ({"blocks": (0, 1, 1, 1)}, ValueError, "but not 0"),
        ({"blocks": 4}, ValueError, "four widths"),
        ({"blocks": (2.0, 1, 1, 1)}, TypeError, "must be an integer"),
        ({"blocks": (2, 1, 1, 1), "vectors": 13}, ValueError, "room for 12 vectors, not 13"),
        ({"vectors": 65}, ValueError, "vectors must be from 1 to 64"),
        ({"vectors": [4, 4], "levels": 2}, ValueError, "2 levels take at most 1"),
        ({"levels": 1}, ValueError, "levels must be from 2"),
        ({"smoothing": 0}, ValueError, "smoothing must be from 1"),
        ({"seed": "a"}, TypeError, "seed must be an integer"),
    ],
)
def test_bad_options_are_refused(mg, options, error, message):
    with pytest.raises(error, match=message):
        Multigrid(mg.dirac, **options)


def test_bad_arguments_are_refused_and_cost_nothing(mg):
    c = np.zeros(mg.shapes[1])
    with Dirac(U[..., :2], kappa=KAPPA) as other:
        for call, error, message in [
            (lambda: Multigrid(U), TypeError, "must be a Dirac"),
            (lambda: mg.use(other), ValueError, r"a Dirac of shape \(8, 2, 6, 4\)"),
            (lambda: mg.restrict(c), ValueError, r"f must have shape \[4, 3, 8, 2, 6, 4\]"),
            (lambda: mg.restrict(B, parity=1), ValueError, r"shape \[4, 3, 8, 2, 6, 2\]"),
            (lambda: mg.prolong(c, parity=2), ValueError, "parity must be from 0 to 1"),
            (lambda: mg.coarse(c, 0), ValueError, "level must be from 1 to 2"),
            (lambda: mg.coarse(c + np.nan), ValueError, "c holds NaN"),
            (lambda: mg.coarse(c + 1e300), ValueError, "too large for complex64"),
            (lambda: mg.setup([B]), ValueError, r"null_vectors must have shape \[5, 4"),
            (lambda: mg.save("/no/such/folder/file"), FileNotFoundError, "No such directory"),
        ]:
            with pytest.raises(error, match=message):
                call()
    assert mg.setup_seconds > 0


@pytest.mark.parametrize(
    ("shape", "coarse"),
    [
        ((32, 32, 32, 32), [(8, 8, 8, 8), (4, 4, 4, 4)]),
        ((32, 32, 32, 64), [(8, 8, 8, 16), (4, 4, 4, 8), (2, 2, 2, 4)]),
        ((24, 24, 24, 48), [(6, 6, 6, 12), (2, 2, 2, 6)]),
        ((12, 10, 4, 2), [(4, 2, 2, 2)]),
    ],
)
def test_default_levels_end_at_one_that_can_be_inverted(shape, coarse):
    card = replace(current_device().info, kind="discrete", max_binding_bytes=1 << 31)
    assert [step.coarse for step in plan.steps(shape, None, None, None, card)] == coarse
