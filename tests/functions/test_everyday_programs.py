"""Short programs of the kinds that scientists write, each held to NumPy under `@jit`."""

import copy
import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.functions.agreement import agrees

pytestmark = pytest.mark.needs("float64", "int64")
rng = np.random.default_rng(0)
normal = rng.standard_normal
PROGRAMS = []
IN_CI = ("logistic", "cleaning")


def program(*args):
    def register(function):
        marks = [] if function.__name__ in IN_CI else [pytest.mark.thorough]
        PROGRAMS.append(pytest.param(function, args, marks=marks, id=function.__name__))
        return function

    return register


@program(normal((50, 3)), 4)
def kmeans(X, k):
    centers = X[:k].copy()
    for _ in range(20):
        d = np.linalg.norm(X[:, None, :] - centers[None, :, :], axis=2)
        labels = np.argmin(d, axis=1)
        new = np.array([X[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(new, centers):
            break
        centers = new
    return centers, labels


@program(normal((40, 6)))
def pca(X):
    X = X - X.mean(axis=0)
    C = np.cov(X, rowvar=False)
    comps = []
    for _ in range(2):
        v = np.ones(C.shape[0]) / np.sqrt(C.shape[0])
        for _ in range(50):
            v = C @ v
            v /= np.linalg.norm(v)
        lam = v @ C @ v
        C = C - lam * np.outer(v, v)
        comps.append(v.copy())
    return X @ np.array(comps).T


@program(np.cov(normal((20, 60))), normal(20))
def cg(A, b, tol=1e-10, x0=None):
    x = np.zeros_like(b) if x0 is None else x0.copy()
    r = b - A.dot(x)
    p = r.copy()
    rs = np.dot(r, r)
    for _ in range(len(b)):
        Ap = A @ p
        alpha = rs / np.dot(p, Ap)
        x += alpha * p
        r -= alpha * Ap
        new = r.T @ r
        if np.sqrt(new) < tol:
            break
        p = r + (new / rs) * p
        rs = new
    return x


@program(normal((40, 3)), rng.integers(0, 2, 40))
def logistic(X, y, lr=0.1):
    X = np.c_[np.ones(len(X)), X]
    w = np.zeros(X.shape[1])
    losses = np.zeros(10)
    for i in range(10):
        z = X @ w
        p = 1 / (1 + np.exp(-z))
        losses[i] = np.mean(np.logaddexp(0, z) - y * z)
        w -= lr * X.T @ (p - y) / y.size
    return w, losses, np.mean((p > 0.5) == y)


@program(normal((30, 12)))
def asian_option(Z, S0=100.0, K=100, r=0.05, sigma=0.2, T=1.0):
    dt = T / Z.shape[1]
    S = S0 * np.cumprod(np.exp((r - 0.5 * sigma**2) * dt + sigma * np.sqrt(dt) * Z), axis=1)
    payoff = np.maximum(S.mean(axis=1) - K, 0)
    return np.exp(-r * T) * payoff.mean(), np.percentile(S[:, -1], [5, 50, 95])


@program(rng.random((14, 15)))
def sobel(img):
    kx = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    w = sliding_window_view(np.pad(img, 1, mode="reflect"), (3, 3))
    gx = np.einsum("ijkl,kl->ij", w, kx)
    gy = (w * kx.T).sum(axis=(-1, -2))
    med = np.median(w, axis=(2, 3))
    mag = np.hypot(gx, gy)
    return (255 * mag / mag.max()).astype(np.uint8), med


@program(rng.integers(0, 2, (12, 13)), 5)
def life(Z, steps):
    for _ in range(steps):
        n = sum(
            np.roll(np.roll(Z, i, 0), j, 1)
            for i in (-1, 0, 1)
            for j in (-1, 0, 1)
            if (i != 0 or j != 0)
        )
        Z = ((n == 3) | (Z & (n == 2))).astype(int)
    return Z


def W(x, y, z, h):
    r = np.sqrt(x**2 + y**2 + z**2)
    return (1.0 / (h * np.sqrt(np.pi))) ** 3 * np.exp(-(r**2) / h**2)


@program(normal((20, 3)), 0.1, 0.5)
def sph(pos, m, h):
    M = pos.shape[0]
    rx, ry, rz = pos[:, 0].reshape((M, 1)), pos[:, 1].reshape((M, 1)), pos[:, 2].reshape((M, 1))
    dx, dy, dz = rx - rx.T, ry - ry.T, rz - rz.T
    rho = np.sum(m * W(dx, dy, dz, h), 1).reshape((M, 1))
    Pr = 0.1 * rho**2
    ax = -np.sum(m * (Pr / rho**2 + Pr.T / rho.T**2) * dx, 1).reshape((M, 1))
    return np.hstack((ax, ax, rho)) - pos


@program(1 + 0.01 * normal((10, 12, 9)), 3)
def lbm(F, Nt):
    Ny, Nx, NL = F.shape
    idxs = np.arange(NL)
    cxs = np.array([0, 0, 1, 1, 1, 0, -1, -1, -1])
    cys = np.array([0, 1, 1, 0, -1, -1, -1, 0, 1])
    weights = np.array([4 / 9, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36])
    X, Y = np.meshgrid(range(Nx), range(Ny))
    cylinder = (X - Nx / 4) ** 2 + (Y - Ny / 2) ** 2 < (Ny / 4) ** 2
    for _ in range(Nt):
        for i, cx, cy in zip(idxs, cxs, cys, strict=True):
            F[:, :, i] = np.roll(F[:, :, i], cx, axis=1)
            F[:, :, i] = np.roll(F[:, :, i], cy, axis=0)
        bndryF = F[cylinder, :]
        bndryF = bndryF[:, [0, 5, 6, 7, 8, 1, 2, 3, 4]]
        rho = np.sum(F, 2)
        ux = np.sum(F * cxs, 2) / rho
        uy = np.sum(F * cys, 2) / rho
        Feq = np.zeros(F.shape)
        for i, cx, cy, w in zip(idxs, cxs, cys, weights, strict=True):
            Feq[:, :, i] = (
                rho
                * w
                * (
                    1
                    + 3 * (cx * ux + cy * uy)
                    + 9 * (cx * ux + cy * uy) ** 2 / 2
                    - 3 * (ux**2 + uy**2) / 2
                )
            )
        F += -(1.0 / 0.6) * (F - Feq)
        F[cylinder, :] = bndryF
    return F


@program(normal((16, 16)), 3)
def vorticity(w, steps, nu=1e-3, dt=0.01):
    n = w.shape[0]
    k = 2 * np.pi * np.fft.fftfreq(n, d=1 / n)
    kx, ky = np.meshgrid(k, k)
    k2 = kx**2 + ky**2
    inv = np.divide(1.0, k2, out=np.zeros_like(k2), where=k2 != 0)
    wh = np.fft.fft2(w)
    for _ in range(steps):
        u = np.real(np.fft.ifft2(1j * ky * wh * inv))
        wh = (wh - dt * np.fft.fft2(u * np.fft.ifft2(1j * kx * wh).real)) / (1 + dt * nu * k2)
    return np.fft.fftshift(np.abs(wh))


@program(np.sort(normal(12)), normal(12))
def resample(x, y):
    xs = np.linspace(x.min(), x.max(), 40)
    ys = np.interp(xs, x, y)
    return np.gradient(ys, xs), np.trapezoid(ys, xs), np.polyval(np.polyfit(x, y, 2), xs)


@program(normal(64), 8.0)
def signal(x, fs):
    smooth = np.convolve(x, np.ones(5) / 5, mode="same")
    ac = np.correlate(x, x, mode="full")[len(x) - 1 :]
    spec = np.fft.rfft(x * np.hanning(len(x)))
    f = np.fft.rfftfreq(len(x), 1 / fs)
    peaks = np.where((smooth[1:-1] > smooth[:-2]) & (smooth[1:-1] > smooth[2:]))[0] + 1
    return (
        ac / ac[0],
        f[np.argmax(np.abs(spec))],
        np.unwrap(np.angle(spec[1:-1])),
        peaks,
        np.sinc(f),
    )


def sdf(p):
    return np.minimum(np.linalg.norm(p - np.array([0, 0, 3.0]), axis=-1) - 1, p[..., 1] + 1)


@program(12, 10)
def raymarch(w, h):
    y, x = np.mgrid[-1 : 1 : h * 1j, -1 : 1 : w * 1j]
    d = np.dstack([x, y, np.ones_like(x)])
    d /= np.linalg.norm(d, axis=2, keepdims=True)
    t = np.zeros((h, w))
    active = np.ones((h, w), dtype=bool)
    for _ in range(20):
        dist = sdf(d * t[..., np.newaxis])
        t[active] += dist[active]
        active &= (dist > 1e-3) & (t < 20)
    n = np.cross(d, [0, 1, 0])
    return np.clip(np.nan_to_num(n @ np.array([1, 1, -1]) / t), 0, 1)


@program(100 + normal((30, 4)).cumsum(0))
def portfolio(prices):
    ret = np.diff(np.log(prices), axis=0)
    cov = np.cov(ret.T)
    w = np.linalg.solve(cov, np.ones(len(cov)))
    w /= w.sum()
    wealth = (1 + ret @ w).cumprod()
    drawdown = 1 - wealth / np.maximum.accumulate(wealth)
    return (
        drawdown.max(),
        np.quantile(ret @ w, 0.05),
        np.average(ret, axis=1, weights=w),
        np.linalg.multi_dot([w, cov, w]),
    )


@program(12)
def binomial(n, S=100.0, K=95.0):
    u = math.exp(0.2 * math.sqrt(1 / n))
    V = np.maximum(K - S * u ** np.arange(-n, n + 1, 2), 0)
    for i in range(n - 1, -1, -1):
        V = 0.99 * (0.5 * V[1:] + 0.5 * V[:-1])
        V = np.maximum(V, K - S * u ** np.arange(-i, i + 1, 2))
    return V[0].item()


G = (rng.random((12, 12)) < 0.25) * rng.random((12, 12))


@program(G)
def floyd(G):
    D = np.where(G > 0, G, np.inf)
    np.fill_diagonal(D, 0)
    for k in range(len(D)):
        D = np.minimum(D, D[:, k, None] + D[None, k, :])
    A = (G + G.T > 0).astype(int)
    return D, np.trace(np.linalg.matrix_power(A, 3)) // 6, D[np.triu_indices(len(D), 1)]


@program(G > 0, 0)
def bfs(adj, s):
    dist = np.full(len(adj), -1)
    dist[s] = 0
    frontier = np.array([s])
    level = 0
    while frontier.size:
        level += 1
        nbrs = np.unique(np.nonzero(adj[frontier])[1])
        frontier = nbrs[dist[nbrs] < 0]
        dist[frontier] = level
    return dist, np.setdiff1d(np.arange(len(adj)), np.flatnonzero(dist >= 0))


@program(rng.integers(0, 10, 40), rng.integers(0, 10, 40), 10)
def pagerank(src, dst, n):
    deg = np.bincount(src, minlength=n)
    r = np.ones(n) / n
    while True:
        new = 0.15 / n + 0.85 * np.bincount(dst, weights=r[src] / deg[src], minlength=n)
        if np.abs(new - r).sum() < 1e-9:
            return new, np.argsort(-new)[:3]
        r = new


@program(normal((30, 2)), rng.integers(0, 3, 30), normal((7, 2)))
def knn(X, y, Q, k=5):
    d = ((Q[:, None] - X) ** 2).sum(-1)
    idx = np.argpartition(d, k, axis=1)[:, :k]
    votes = np.eye(3)[y[idx]].sum(1)
    return votes.argmax(1), np.apply_along_axis(np.ptp, 1, d)


@program(np.where(rng.random((8, 9)) < 0.2, np.nan, normal((8, 9))))
def cleaning(a):
    z = (a - np.nanmean(a, axis=0)) / np.nanstd(a, axis=0)
    i, j = np.unravel_index(np.nanargmax(a), a.shape)
    return np.where(np.isnan(z), np.nanmedian(z), z), i, j, np.select([a < -1, a > 0], [-1, 1], 0)


@program(normal(50), normal(50))
def mutual_information(x, y):
    H, _, _ = np.histogram2d(x, y, bins=5)
    p = H / H.sum()
    q = p.sum(1)[:, None] * p.sum(0)
    nz = p > 0
    return np.sum(p[nz] * np.log(p[nz] / q[nz]))


@program(normal((30, 3)), normal(30))
def regression(X, y):
    A = np.column_stack([np.ones(len(X)), X])
    beta, _, _, _ = np.linalg.lstsq(A, y, rcond=None)
    return beta, np.linalg.pinv(A) @ y


@program(normal((20, 1)), normal(20))
def gaussian_process(X, y):
    K = np.exp(-0.5 * (X - X.T) ** 2)
    K[np.diag_indices_from(K)] += 0.1
    _, logdet = np.linalg.slogdet(K)
    return -0.5 * y @ np.linalg.solve(K, y) - 0.5 * logdet, np.linalg.det(K)


def lorenz(s):
    x, y, z = s
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


@program(normal(3), np.linspace(0, 0.1, 11))
def midpoint_rule(y0, t):
    ys = [y0.copy()]
    for dt in np.diff(t):
        y = ys[-1]
        k1 = lorenz(y)
        k2 = lorenz(y + dt / 2 * k1)
        ys.append(y + dt * k2)
    return np.array(ys)


@program(rng.choice([-1, 1], (8, 8)), rng.random((4, 8, 8)), 0.4)
def ising(s, rand, beta):
    board = np.add.outer(np.arange(8), np.arange(8)) % 2
    for u in rand:
        for colour in (0, 1):
            nb = np.roll(s, 1, 0) + np.roll(s, -1, 0) + np.roll(s, 1, 1) + np.roll(s, -1, 1)
            flip = (u < np.exp(-2 * beta * s * nb)) & (board == colour)
            s[flip] *= -1
    return abs(s.mean())


@program(rng.integers(0, 9, 20), normal((6, 6)))
def building_idioms(Z, M):
    a = np.r_[0, Z[::-1], 1:4]
    b = np.delete(Z, [1, 2])
    c = np.insert(Z, 2, 7)
    return (
        a,
        b,
        c,
        np.isin(Z, [1, 2]),
        np.intersect1d(Z, Z + 5),
        M[np.ix_([0, 2], [1, 3])],
        np.array_equal(Z, Z),
        np.add.reduce(Z),
        np.block([[M, M], [M, -M]]),
    )


@program(rng.integers(0, 9, 20), normal((6, 6)))
def indexing_idioms(Z, M):
    Z[(3 < Z) & (Z < 8)] *= -1
    M[M.argmax() // 6] = 0
    near = M.flat[np.abs(M - 0.5).argmin()]
    return (
        np.copysign(np.ceil(np.abs(M)), M),
        near,
        M[M[:, 1].argsort()],
        np.bincount(abs(Z)).argmax(),
        np.size(M),
        np.shape(M),
        np.ndim(M),
        np.float32(M),
        np.lexsort((Z, Z % 2)),
        np.add.reduceat(M, np.arange(0, 6, 2), axis=0),
    )


@program(rng.random((3, 3)), rng.random((3, 4)), rng.integers(0, 4, 15))
def viterbi(A, B, obs):
    T, K = len(obs), A.shape[0]
    d = np.log(B[:, obs[0]])
    back = np.zeros((T, K), dtype=int)
    for t in range(1, T):
        s = d[:, None] + np.log(A)
        back[t] = s.argmax(0)
        d = s.max(0) + np.log(B[:, obs[t]])
    path = np.empty(T, dtype=np.int64)
    path[-1] = np.argmax(d)
    for t in reversed(range(T - 1)):
        path[t] = back[t + 1, path[t + 1]]
    return path, np.logaddexp.reduce(d)


@program(normal((16, 4)), rng.integers(0, 3, 16), normal((4, 5)), normal((5, 3)))
def backprop(X, y, W1, W2):
    for _ in range(3):
        h = np.maximum(0, X.dot(W1))
        s = h @ W2
        e = np.exp(s - s.max(axis=1, keepdims=True))
        p = e / np.sum(e, axis=1, keepdims=True)
        loss = -np.log(p[range(len(y)), y]).mean()
        p[np.arange(len(y)), y] -= 1
        dh = p @ W2.T
        dh[h <= 0] = 0
        W2 -= 0.01 * h.T @ p
        W1 -= 0.01 * X.T @ dh
    return loss


@program(rng.random((14, 2)) * 4, 4.0)
def lennard_jones(pos, L):
    r = pos[:, np.newaxis] - pos
    r -= L * np.rint(r / L)
    r2 = np.square(r).sum(axis=-1)
    np.fill_diagonal(r2, np.inf)
    f = np.sum((48 / r2**7 - 24 / r2**4)[:, :, None] * r, axis=1)
    g, _ = np.histogram(np.sqrt(r2[np.triu_indices_from(r2, k=1)]), bins=np.arange(0, 2, 0.25))
    return f, g


@program(60)
def sieve(n):
    is_prime = np.ones(n + 1, dtype=bool)
    is_prime[:2] = False
    for i in range(2, int(n**0.5) + 1):
        if is_prime[i]:
            is_prime[i * i :: i] = False
    return np.nonzero(is_prime)[0]


@program(20)
def schroedinger(n):
    x, dx = np.linspace(-5, 5, n, retstep=True)
    H = (np.diag(np.full(n, 2.0)) - np.eye(n, k=1) - np.eye(n, k=-1)) / (2 * dx**2) + np.diag(
        x**2 / 2
    )
    return np.linalg.eigvalsh(H)[:3]


@program(normal((12, 12)))
def heat(u):
    gy, gx = np.gradient(u)
    f = np.vectorize(lambda v: v if v > 0 else 0.0)
    out = np.empty_like(u)
    np.copyto(out, gx)
    return (
        f(gy),
        out,
        np.piecewise(u, [u < 0, u >= 0], [lambda v: -v, 1]),
        np.zeros((2, 2), order="F"),
        np.ones_like(u, shape=3),
    )


@pytest.mark.parametrize(("function", "args"), PROGRAMS)
def test_a_program_agrees_with_numpy(function, args):
    agrees(function, *copy.deepcopy(args))
