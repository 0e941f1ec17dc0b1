"""What `Dirac` and `laplacian` refuse, and that a refusal spoils nothing."""

import numpy as np
import pytest

from cthreads.gpu import VulkanOutOfMemory
from cthreads.lattice import Dirac, laplacian, split_parity
from tests.lattice import reference
from tests.lattice.problem import DTYPES, KAPPA, PSI, SHAPE, M, U, assert_matches

pytestmark = pytest.mark.needs(max_bindings=10)

ODD = split_parity(PSI)[1]


def spoiled(field, value):
    copy = field.copy()
    copy.flat[-7] = value
    return copy


@pytest.mark.parametrize(
    ("links", "error", "cause"),
    [
        (U[..., :3], ValueError, "even"),
        (U[:, :, :, :0], ValueError, "even"),
        (U[:, :, :3], ValueError, r"shape \[3, 3, 4, X, Y, Z, T\]"),
        (PSI, ValueError, r"shape \[3, 3, 4, X, Y, Z, T\]"),
        ("links.milc", TypeError, "numbers"),
        (spoiled(U, np.nan), ValueError, "U holds.*NaN"),
        (spoiled(U, complex(0, np.inf)), ValueError, "U holds.*inf"),
        (spoiled(U, 1e60), ValueError, "too large for complex64"),
    ],
)
def test_bad_links(links, error, cause):
    with pytest.raises(error, match=cause):
        Dirac(links, KAPPA)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({}, TypeError, "give kappa or mass"),
        ({"kappa": 0.1, "mass": 1}, TypeError, "not both"),
        ({"kappa": np.nan}, ValueError, "kappa must be finite"),
        ({"kappa": 0.1j}, TypeError, "kappa must be a real number"),
        ({"mass": -4}, ValueError, "no finite kappa"),
        ({"mass": 0, "csw": np.inf}, ValueError, "csw must be finite"),
        ({"mass": 0, "t_boundary": 0}, ValueError, "t_boundary must be 1"),
        ({"mass": 0, "dtype": np.float32}, TypeError, "complex64 or complex128"),
    ],
)
def test_bad_parameters(options, error, cause):
    with pytest.raises(error, match=cause):
        Dirac(U, **options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d: d.apply(PSI[:2]), r"psi must have shape \[4, 3, 6, 2, 6, 4\]"),
        (lambda d: d.hop(ODD), "psi must have shape"),
        (lambda d: d.schur(PSI), r"psi_odd must have shape \[4, 3, 6, 2, 6, 2\]"),
        (lambda d: d.apply(spoiled(PSI, np.nan)), "psi holds.*NaN"),
        (lambda d: d.schur(spoiled(ODD, np.inf)), "psi_odd holds.*inf"),
        (lambda d: d.reconstruct(ODD, spoiled(PSI, np.nan)), "b holds.*NaN"),
        (lambda d: d.solve(spoiled(PSI, np.nan)), "b holds.*NaN"),
        (lambda d: d.solve(PSI, x0=spoiled(PSI, np.nan)), "x0 holds.*NaN"),
        (lambda d: d.solve(PSI, x0=ODD), "x0 must have shape"),
        (lambda d: d.solve(1e305 * PSI), "out of range for complex"),
        (lambda d: d.solve(PSI, "jacobi"), "method must be one of bicgstab, cg, fgmres"),
        (lambda d: d.solve(PSI, tol=0), "tol must be positive"),
        (lambda d: d.solve(PSI, tol=np.nan), "tol must be finite"),
        (lambda d: d.solve(PSI, max_iter=-1), "max_iter must be from 0"),
    ],
)
def test_a_refused_call_leaves_the_operator_usable(dirac, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(dirac)
    assert_matches(dirac.apply(PSI), M(PSI), dirac.dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("site", [(4, 1, 3, 2), (0, 0, 5, 2)])
def test_a_singular_clover_block_names_its_site(site, dtype):
    """A = 1 + kappa csw F, so the coupling -1/f cancels an eigenvalue f of F."""
    field = reference.clover(U, 1, 1)[(..., *site)].reshape(12, 12) - np.eye(12)
    csw = -1 / np.linalg.eigvalsh(field)[0] / KAPPA
    with pytest.raises(ValueError, match=r"singular at the site \(%d, %d, %d, %d\)" % site):  # noqa: UP031
        Dirac(U, KAPPA, csw=csw, dtype=dtype)


def test_a_lattice_too_large_for_the_device_is_refused_before_it_is_copied():
    vast = np.broadcast_to(U[..., :1, :1, :1, :1], (3, 3, 4, 128, 128, 128, 256))
    with pytest.raises(VulkanOutOfMemory, match=r"lattice is too large for .* bytes"):
        Dirac(vast, KAPPA)


def test_a_closed_operator_says_so():
    with Dirac(U, KAPPA) as dirac:
        dirac.solve(PSI)
    dirac.close()
    assert dirac.memory_report() == {"total": 0}
    with pytest.raises(ValueError, match="closed"):
        dirac.apply(PSI)


def test_the_laplacian_checks_its_operands():
    with pytest.raises(ValueError, match=r"f must have shape \[..., 3, 6, 2, 6, 4\]"):
        laplacian(U, np.zeros((4, *SHAPE)))
    with pytest.raises(ValueError, match=r"f holds.*NaN"):
        laplacian(U, spoiled(PSI, np.nan))
