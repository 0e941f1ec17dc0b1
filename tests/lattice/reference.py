"""The operators in plain NumPy and double precision, written from their formulas."""

import numpy as np

GAMMA = np.array(
    [
        np.kron([[0, 1j], [-1j, 0]], [[0, 1], [1, 0]]),
        np.kron([[0, -1j], [1j, 0]], [[0, -1j], [1j, 0]]),
        np.kron([[0, 1j], [-1j, 0]], [[1, 0], [0, -1]]),
        np.kron([[0, 1], [1, 0]], [[1, 0], [0, 1]]),
    ]
)
GAMMA5 = GAMMA[0] @ GAMMA[1] @ GAMMA[2] @ GAMMA[3]


def gaussian(shape, seed):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0]


def random_su3(shape, seed, sigma=1.0):
    """[3, 3, *shape]: the exponentials of random traceless anti-Hermitian matrices."""
    h = gaussian((*shape, 3, 3), seed)
    values, vectors = np.linalg.eigh(sigma * (h + h.conj().swapaxes(-1, -2)) / 2)
    phases = np.exp(1j * (values - values.mean(-1, keepdims=True)))
    u = np.einsum("...ak,...k,...bk->...ab", vectors, phases, vectors.conj())
    u[..., 2, :] = np.cross(u[..., 0, :], u[..., 1, :]).conj()
    return np.ascontiguousarray(np.moveaxis(u, (-2, -1), (0, 1)))


def random_links(shape, seed=0, sigma=1.0):
    return random_su3((4, *shape), seed, sigma)


def ahead(f, mu, steps=1):
    """The field whose value at x is f(x + steps mu)."""
    return np.roll(f, -steps, mu - 4)


def dagger(u):
    return u.conj().swapaxes(0, 1)


def product(first, *rest):
    for u in rest:
        first = np.einsum("ab...,bc...->ac...", first, u)
    return first


def colour(u, psi):
    return np.einsum("abxyzt,...bxyzt->...axyzt", u, psi)


def spin(matrix, psi):
    return np.tensordot(matrix, psi, 1)


def hop(U, psi, t_boundary=1):
    U = U.astype(complex)
    U[:, :, 3, ..., -1] *= t_boundary
    return sum(
        spin(np.eye(4) - GAMMA[mu], colour(U[:, :, mu], ahead(psi, mu)))
        + spin(np.eye(4) + GAMMA[mu], ahead(colour(dagger(U[:, :, mu]), psi), mu, -1))
        for mu in range(4)
    )


def clover(U, kappa, csw):
    """A, as [4, 3, 4, 3, X, Y, Z, T]."""
    A = np.multiply.outer(np.eye(12, dtype=complex).reshape(4, 3, 4, 3), np.ones(U.shape[3:]))
    for nu in range(4):
        for mu in range(nu):
            u, v = U[:, :, mu].astype(complex), U[:, :, nu].astype(complex)
            a, b, c, d = u, ahead(v, mu), dagger(ahead(u, nu)), dagger(v)
            Q = (
                product(a, b, c, d)
                + ahead(product(b, c, d, a), mu, -1)
                + ahead(ahead(product(c, d, a, b), mu, -1), nu, -1)
                + ahead(product(d, a, b, c), nu, -1)
            )
            pair = GAMMA[mu] @ GAMMA[nu]
            A -= kappa * csw / 8 * np.einsum("st,ab...->satb...", pair, Q - dagger(Q))
    return A


def site_times(A, psi):
    return np.einsum("satb...,tb...->sa...", A, psi)


def site_inverse(A):
    flat = np.moveaxis(A.reshape(12, 12, -1), -1, 0)
    return np.moveaxis(np.linalg.inv(flat), 0, -1).reshape(A.shape)


def dirac(U, kappa, csw=0.0, t_boundary=1):
    """M, as a function of a spinor."""
    A = clover(U, kappa, csw)
    return lambda psi: site_times(A, psi) - kappa * hop(U, psi, t_boundary)


def laplacian(U, f):
    return sum(
        colour(U[:, :, k], ahead(f, k)) + ahead(colour(dagger(U[:, :, k]), f), k, -1) - 2 * f
        for k in range(3)
    )


def distance(got, want):
    assert got.shape == want.shape
    return np.linalg.norm(got - want) / np.linalg.norm(want)
