"""The operators against plain NumPy, and against what physics says of them."""

import numpy as np
import pytest

from cthreads.lattice import Dirac, join_parity, laplacian, split_parity
from cthreads.lattice.kernels import stencil
from cthreads.lattice.kernels.geometry import Lattice
from tests.lattice import reference
from tests.lattice.problem import (
    CSW,
    DTYPES,
    KAPPA,
    PHI,
    PSI,
    SHAPE,
    TOLERANCE,
    M,
    U,
    assert_matches,
    needs_double,
)
from tests.lattice.reference import GAMMA, GAMMA5, site_inverse, site_times, spin

pytestmark = pytest.mark.needs(max_bindings=10)

A = reference.clover(U, KAPPA, CSW)


def hop(psi):
    return reference.hop(U, psi, t_boundary=-1)


def only_odd(odd):
    return join_parity(np.stack([np.zeros_like(odd), odd]))


def schur(odd):
    whole = only_odd(odd)
    inner = site_times(site_inverse(A), hop(whole))
    return split_parity(site_times(A, whole) - KAPPA**2 * hop(inner))[1]


def test_the_reference_has_the_gamma_matrices_of_degrand_and_rossi():
    assert GAMMA[0].tolist() == [[0, 0, 0, 1j], [0, 0, 1j, 0], [0, -1j, 0, 0], [-1j, 0, 0, 0]]
    assert GAMMA[1].tolist() == [[0, 0, 0, -1], [0, 0, 1, 0], [0, 1, 0, 0], [-1, 0, 0, 0]]
    assert GAMMA[2].tolist() == [[0, 0, 1j, 0], [0, 0, 0, -1j], [-1j, 0, 0, 0], [0, 1j, 0, 0]]
    assert GAMMA5.tolist() == np.diag([1, 1, -1, -1]).tolist()


def test_hop_and_dirac_operator(dirac):
    assert_matches(dirac.hop(PSI), hop(PSI), dirac.dtype)
    assert_matches(dirac.apply(PSI), M(PSI), dirac.dtype)
    assert_matches(dirac.apply(split_parity(PSI)), split_parity(M(PSI)), dirac.dtype)


def test_the_adjoint_is_the_operator_between_two_gamma5(dirac):
    adjoint = dirac.apply_dagger(PSI)
    assert_matches(adjoint, spin(GAMMA5, M(spin(GAMMA5, PSI))), dirac.dtype)
    assert np.vdot(adjoint, PHI) == pytest.approx(
        np.vdot(PSI, dirac.apply(PHI)), rel=10 * TOLERANCE[dirac.dtype.name]
    )


def test_clover_term_and_its_inverse(dirac):
    one = np.eye(12).reshape(4, 3, 4, 3, 1, 1, 1, 1).astype(dirac.dtype)
    assert_matches(dirac.clover() - one, A - one, dirac.dtype)
    assert_matches(dirac.clover(inverse=True), site_inverse(A), dirac.dtype)
    assert_matches(dirac.clover(PSI), site_times(A, PSI), dirac.dtype)
    assert_matches(dirac.clover(site_times(A, PSI), inverse=True), PSI, dirac.dtype)


@needs_double
def test_a_clover_term_far_from_one_is_inverted():
    want = site_inverse(reference.clover(U, 1.0, 20.0))
    with Dirac(U, kappa=1.0, csw=20.0, dtype=np.complex128) as dirac:
        assert reference.distance(dirac.clover(inverse=True), want) < 1e-10


def test_schur_system(dirac):
    odd, b = split_parity(PSI)[1], M(PSI)
    assert_matches(dirac.schur(odd), schur(odd), dirac.dtype)
    adjoint = spin(GAMMA5, schur(spin(GAMMA5, odd)))
    assert_matches(dirac.schur(odd, dagger=True), adjoint, dirac.dtype)
    assert_matches(dirac.prepare(b), schur(odd), dirac.dtype)
    assert_matches(dirac.reconstruct(odd, b), PSI, dirac.dtype)


@pytest.mark.parametrize(
    "shape", [(2, 2, 2, 2), (2, 4, 2, 6), (10, 2, 4, 2), (4, 4, 4, 8), (2, 6, 2, 34)]
)
@pytest.mark.parametrize(("csw", "t_boundary"), [(0, 1), (0, -1), (0.9, 1)])
def test_any_even_extents(shape, csw, t_boundary):
    links, psi = reference.random_links(shape, 3), reference.gaussian((4, 3, *shape), 4)
    with Dirac(links, mass=0.5, csw=csw, t_boundary=t_boundary) as dirac:
        assert_matches(dirac.apply(psi), reference.dirac(links, 1 / 9, csw, t_boundary)(psi))


def test_a_lattice_that_is_swept_in_slabs(monkeypatch):
    """Two slabs, and two workgroups too many."""
    shape = 4, 10, 6, 14
    monkeypatch.setattr(stencil, "SLAB_BYTES", 250 * 96)
    assert stencil.grid_for(Lattice.of(shape), 8) == (256, 4, 2)
    links, psi = reference.random_links(shape, 3), reference.gaussian((4, 3, *shape), 4)
    b = reference.dirac(links, 0.1)(psi)
    with Dirac(links, kappa=0.1) as dirac:
        assert_matches(dirac.apply(psi), b)
        assert_matches(dirac.solve(b, max_iter=20).x, psi)


def test_links_outside_su3_keep_their_third_row():
    links = U + 0.1 * reference.gaussian(U.shape, 5)
    with Dirac(links, kappa=KAPPA, csw=CSW) as dirac:
        assert_matches(dirac.apply(PSI), reference.dirac(links, KAPPA, CSW)(PSI))


def rotated(g):
    turn = [
        reference.product(g, U[:, :, mu], reference.dagger(reference.ahead(g, mu)))
        for mu in range(4)
    ]
    return np.stack(turn, 2)


def test_gauge_covariance(dirac):
    g = reference.random_su3(SHAPE, 6)
    with Dirac(rotated(g), KAPPA, csw=CSW, t_boundary=-1, dtype=dirac.dtype) as other:
        got = other.apply(reference.colour(g, PSI))
    assert_matches(got, reference.colour(g, dirac.apply(PSI)), dirac.dtype)


@pytest.mark.parametrize("t_boundary", [1, -1])
def test_free_dispersion_relation(t_boundary):
    """On a plane wave, M^dagger M / (2 kappa)^2 = (m + sum(1 - cos p))^2 + sum(sin^2 p)."""
    mass, modes = 0.3, np.array([1, 1, 2, 1 if t_boundary == 1 else 1.5])
    p = 2 * np.pi * modes / SHAPE
    phases = np.exp(1j * np.tensordot(p, np.indices(SHAPE), 1))
    wave = np.multiply.outer(reference.gaussian((4, 3), 7), phases)
    unit = np.multiply.outer(np.eye(3), np.ones((4, *SHAPE)))
    with Dirac(unit, mass=mass, csw=1, t_boundary=t_boundary) as dirac:
        got = dirac.apply_dagger(dirac.apply(wave)) * (mass + 4) ** 2
    assert_matches(got, ((mass + sum(1 - np.cos(p))) ** 2 + sum(np.sin(p) ** 2)) * wave)


@pytest.mark.parametrize("dtype", DTYPES)
def test_laplacian(dtype):
    for f in PSI, PSI[0]:
        got = laplacian(U.astype(dtype), f.astype(dtype))
        assert_matches(got, reference.laplacian(U, f), dtype)


def test_inputs_may_be_strided_real_or_read_only_and_are_left_alone(dirac):
    psi = np.asfortranarray(PSI.real).astype(">f8")
    psi.flags.writeable = False
    assert_matches(dirac.apply(psi), M(PSI.real), dirac.dtype)
    assert np.array_equal(psi, PSI.real)
