"""The hierarchy against NumPy, and solves against the independent operator.

Every level has 2 * VECTORS components, so that one coarse stencil is compiled for them all.
"""

from contextlib import closing

import numpy as np
import pytest

from cthreads.lattice import (
    Dirac,
    Multigrid,
    NoConvergence,
    join_parity,
    split_parity,
)
from tests.lattice import reference
from tests.lattice.reference import ahead, distance, gaussian

SHAPE, KAPPA, CSW, VECTORS = (8, 2, 6, 8), 0.15, 1.3, 5
# An odd width, a width of 1, and coarse extents of both 2 and 4.
BLOCKS = [(2, 1, 3, 2), (2, 1, 1, 2)]
OPTIONS = {"blocks": BLOCKS, "vectors": VECTORS, "rounds": 0}
U = reference.random_links(SHAPE, sigma=0.4)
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
    assert result.residual == pytest.approx(true, rel=0.05)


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
    assert 5 * result.iterations < mg.dirac.solve(B, "fgmres").iterations
    assert mg.dirac.solve(B, "multigrid").history == result.history
    assert mg.solve(B, x0=result.x).iterations == 0
    assert 0 < mg.solve(B, x0=mg.solve(B, 1e-3).x).iterations < result.iterations
    assert not mg.solve(0 * B).x.any()
    with pytest.raises(NoConvergence, match="multigrid reached max_iter after 2"):
        mg.solve(B, max_iter=2)


def test_a_cycle_is_a_coarse_correction_and_then_gauss_seidel(mg):
    """On two levels the correction is exact, but for the rounding of its operator to float16."""
    with Multigrid(mg.dirac, blocks=(4, 1, 3, 4), vectors=VECTORS, levels=2, smoothing=2) as two:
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


def test_dependent_vectors_still_give_an_orthonormal_basis(mg):
    with Multigrid(mg.dirac, blocks=BLOCKS[0], vectors=VECTORS, levels=2, inner=0) as made:
        made.setup(np.array([B * 1e-40, B, 0 * B, np.ones_like(B), 2j * np.ones_like(B)]))
        (prolong, restrict), c = transfers(made, 0), gaussian(made.shapes[1], 9)
        assert distance(restrict(prolong(c)), c) < 1e-5
        assert distance(prolong(restrict(B)), B) < 1e-5


def test_one_setup_serves_another_mass_and_outlives_the_first_operator(saved):
    with clover() as first:
        made = Multigrid(first, inner=0).load(saved)
    with closing(made), Dirac(U, kappa=0.16) as wilson:
        with pytest.raises(ValueError, match="Dirac is closed"):
            made.solve(B)
        operator, c = reference.dirac(U, 0.16), gaussian(made.shapes[2], 10)
        assert distance(made.use(wilson).coarse(c, 2), galerkin(made, 2, operator)(c)) < 1e-5
        assert_solves(wilson.solve(B, "multigrid"), operator)
        assert "multigrid" not in wilson.memory_report()
