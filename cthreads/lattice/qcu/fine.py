"""PyQCU's calls on the fine lattice. `_PARITY_` is that of a one-parity call's output."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from math import sqrt

import numpy as np

from cthreads.lattice import define, options, parameters
from cthreads.lattice.covariant import laplacian
from cthreads.lattice.dirac import Dirac
from cthreads.lattice.fields import Array, split_parity
from cthreads.lattice.gauge import gauss_gauge
from cthreads.lattice.multigrid import Multigrid
from cthreads.lattice.qcu import matrices
from cthreads.lattice.qcu.arrays import Tensor, fill
from cthreads.lattice.qcu.operators import from_gauge, from_terms
from cthreads.lattice.qcu.sets import Call, call_on
from cthreads.lattice.solving import NoConvergence, Solution

_LEAST_ROUNDINGS, _MOST_ROUNDINGS = 4, 100
"""A relative residual is never sought below the first, and is at its limit below the second."""


def _on_one_parity(
    call: Call, fermion_out: Tensor, fermion_in: Tensor, work: Callable[[Array], Array]
) -> None:
    out = call.output(fermion_out, "fermion_out", 4, 3, *call.half)
    fill(out, work(call.given(fermion_in, "fermion_in", 4, 3, *call.half)))


def _hop(call: Call, dirac: Dirac, psi: Array) -> Array:
    """Both parities of H psi, or of its adjoint, gamma5 H gamma5."""
    split, signs = np.zeros((2, *psi.shape), psi.dtype), (1, -1)[call.flag("_DAGGER_")]
    split[1 - call.flag("_PARITY_")] = psi
    split[:, 2:] *= signs
    result = dirac.hop(split)
    result[:, 2:] *= signs
    return result


def applyWilsonDslashQcu(
    fermion_out: Tensor, fermion_in: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor
) -> None:
    """H, without kappa, from the other parity."""
    applyDslashQcu(fermion_out, fermion_in, gauge, None, set_ptrs, params)


def applyDslashQcu(
    fermion_out: Tensor,
    fermion_in: Tensor,
    gauge: Tensor,
    clover: Tensor,
    set_ptrs: Tensor,
    params: Tensor,
) -> None:
    """`clover` H, for any matrices [4, 3, 4, 3, X, Y, Z, T/2], or None."""

    def work(psi: Array) -> Array:
        result: Array = _hop(call, from_gauge(call, gauge), psi)[call.flag("_PARITY_")]
        if clover is None:
            return result
        square = call.given(clover, "clover", 4, 3, 4, 3, *call.half).reshape(12, 12, *call.half)
        term = matrices.Term(matrices.matrices_of(call, "clover matrices", square)[0])
        return matrices.apply([term], result.reshape(12, *call.half))

    with call_on(set_ptrs, params) as call:
        _on_one_parity(call, fermion_out, fermion_in, work)


def applyCloverDslashQcu(
    fermion_out: Tensor, fermion_in: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor
) -> None:
    """A^-1 H."""

    def work(psi: Array) -> Array:
        dirac = from_gauge(call, gauge, clover=True)
        return np.asarray(dirac.clover(_hop(call, dirac, psi), inverse=True)[call.flag("_PARITY_")])

    with call_on(set_ptrs, params) as call:
        _on_one_parity(call, fermion_out, fermion_in, work)


def _make_clover(call: Call, gauge: Tensor, **outputs: Tensor) -> None:
    targets = [call.output(value, name, 4, 3, 4, 3, *call.half) for name, value in outputs.items()]
    parity, dirac = call.flag("_PARITY_"), from_gauge(call, gauge, clover=True)
    for inverse, target in enumerate(targets):
        fill(target, split_parity(dirac.clover(inverse=bool(inverse)))[parity])


def applyCloverQcu(clover: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor) -> None:
    """A on one parity, with its identity."""
    with call_on(set_ptrs, params) as call:
        _make_clover(call, gauge, clover=clover)


def applyCloversQcu(
    clover: Tensor, clover_inv: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor
) -> None:
    with call_on(set_ptrs, params) as call:
        _make_clover(call, gauge, clover=clover, clover_inv=clover_inv)


def applyWilsonBistabCgDslashQcu(
    fermion_out: Tensor, fermion_in: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor
) -> None:
    """The odd sites' Schur complement, S."""
    with call_on(set_ptrs, params) as call:
        _on_one_parity(call, fermion_out, fermion_in, from_gauge(call, gauge).schur)


def applyWilsonCgDslashQcu(
    fermion_out: Tensor, fermion_in: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor
) -> None:
    """S^dagger S."""
    with call_on(set_ptrs, params) as call:
        schur = from_gauge(call, gauge).schur
        _on_one_parity(call, fermion_out, fermion_in, lambda psi: schur(schur(psi), dagger=True))


def applyCloverBistabCgDslashQcu(
    fermion_out: Tensor,
    fermion_in: Tensor,
    gauge: Tensor,
    clover_ee: Tensor,
    clover_oo: Tensor,
    clover_ee_inv: Tensor,
    clover_oo_inv: Tensor,
    set_ptrs: Tensor,
    params: Tensor,
) -> None:
    with call_on(set_ptrs, params) as call:
        dirac = from_terms(call, gauge, (clover_ee, clover_oo, clover_ee_inv, clover_oo_inv))
        _on_one_parity(call, fermion_out, fermion_in, dirac.schur)


def _solve(call: Call, fermion_out: Tensor, fermion_in: Tensor, dirac: Dirac, method: str) -> None:
    """To the absolute tolerance `_ATOL_`, or as near as rounding allows."""
    shape, eps = (2, 4, 3, *call.half), float(np.finfo(call.dtype).eps)
    out, b = (
        call.output(fermion_out, "fermion_out", *shape),
        call.given(fermion_in, "fermion_in", *shape),
    )
    atol = options.real(call.set.argv[define._ATOL_], "argv[_ATOL_]", parameters.MAX_COUPLING)
    norm = sqrt(sum(np.square(np.abs(part), dtype=float).sum() for part in b.reshape(24, -1)))
    tol = min(max(atol / norm, _LEAST_ROUNDINGS * eps), 1.0) if norm > 0 else 1.0
    x0 = out.reshape(shape) if call.flag("_MG_USE_INIT_GUESS_") else None
    try:
        solution: Solution = dirac.solve(b, method, tol, x0, call.params[define._MAX_ITER_])
    except NoConvergence as error:
        if not (solution := error.result).residual < _MOST_ROUNDINGS * eps:
            ending = error.detail.partition(",")[0]
            found = f"a residual of norm {solution.residual * norm:.3g} and _ATOL_ = {atol:g}"
            raise NoConvergence(f"{ending}, with {found}", solution) from None
    fill(out, solution.x)


def applyWilsonBistabCgQcu(
    fermion_out: Tensor, fermion_in: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor
) -> None:
    """M^-1, on both parities; and so are the other solvers."""
    with call_on(set_ptrs, params) as call:
        _solve(call, fermion_out, fermion_in, from_gauge(call, gauge), "bicgstab")


def applyWilsonCgQcu(
    fermion_out: Tensor, fermion_in: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor
) -> None:
    with call_on(set_ptrs, params) as call:
        _solve(call, fermion_out, fermion_in, from_gauge(call, gauge), "cg")


def applyCloverBistabCgQcu(
    fermion_out: Tensor,
    fermion_in: Tensor,
    gauge: Tensor,
    clover_ee: Tensor,
    clover_oo: Tensor,
    clover_ee_inv: Tensor,
    clover_oo_inv: Tensor,
    set_ptrs: Tensor,
    params: Tensor,
) -> None:
    with call_on(set_ptrs, params) as call:
        dirac = from_terms(call, gauge, (clover_ee, clover_oo, clover_ee_inv, clover_oo_inv))
        _solve(call, fermion_out, fermion_in, dirac, "bicgstab")


def applyCloverMultigridQcu(
    fermion_out: Tensor,
    fermion_in: Tensor,
    gauge: Tensor,
    clover_ee: Tensor,
    clover_oo: Tensor,
    clover_ee_inv: Tensor,
    clover_oo_inv: Tensor,
    set_ptrs: Tensor,
    params: Tensor,
) -> None:
    """It builds its own hierarchy, with the levels in `params` if they fit, and keeps it."""
    with call_on(set_ptrs, params) as call:
        dirac = from_terms(call, gauge, (clover_ee, clover_oo, clover_ee_inv, clover_oo_inv))
        count = options.count(call.params[define._MG_NUM_LEVEL_], "params[_MG_NUM_LEVEL_]", 6)
        rows = np.reshape(call.params[define._MG_LEVEL1_E_ : define._VERBOSE_], (4, -1))
        levels = rows[: max(count - 1, 0), :5].tolist()

        def make(stack: ExitStack) -> Multigrid:
            extents = np.array([call.shape, *(level[1:] for level in levels)])
            with suppress(ValueError):
                blocks = (extents[:-1] // np.maximum(extents[1:], 1)).tolist()
                vectors = [level[0] // 2 for level in levels]
                made = Multigrid(dirac, blocks=blocks, vectors=vectors, levels=count)
                return stack.enter_context(made)
            return stack.enter_context(Multigrid(dirac))

        if count != 1:
            call.set.resident("multigrid", (dirac, levels), [], make).use(dirac)
        _solve(call, fermion_out, fermion_in, dirac, "bicgstab" if count == 1 else "multigrid")


def applyLaplacianQcu(
    laplacian_out: Tensor, laplacian_in: Tensor, gauge: Tensor, set_ptrs: Tensor, params: Tensor
) -> None:
    """Minus the Laplacian, on one time slice: fields are [3, X, Y, Z], and links [3, 3, 3, ...]."""
    with call_on(set_ptrs, params) as call:
        space = call.extents[:3]
        out = call.output(laplacian_out, "laplacian_out", 3, *space)
        links = np.zeros((3, 3, 4, *space, 2), call.dtype)
        links[:, :, :3] = call.given(gauge, "gauge", 3, 3, 3, *space, 1)
        f = call.given(laplacian_in, "laplacian_in", 3, *space, 1).repeat(2, -1)
        fill(out, -laplacian(links, f)[..., 0])


def applyGaussGaugeQcu(gauge: Tensor, set_ptrs: Tensor, params: Tensor) -> None:
    with call_on(set_ptrs, params) as call:
        out = call.output(gauge, "gauge", 2, 3, 3, 4, *call.half)
        sigma, seed = call.set.argv[define._SIGMA_], call.params[define._SEED_] % 2**32
        fill(out, split_parity(gauss_gauge(call.shape, sigma, seed, dtype=call.dtype)))
