"""The kernels of CG and BiCGStab, and the state that every solver keeps on the device.

Kernels of one workgroup turn sums into coefficients, and the others update vectors with them.
Once a run has stopped, further iterations change neither its solution nor its state.
"""

from typing import Any

import numpy as np

from cthreads.gpu import Gpu, ThreadIdx
from cthreads.lattice.kernels import sums
from cthreads.lattice.kernels.layout import Field
from cthreads.lattice.kernels.sums import Products
from cthreads.lattice.kernels.vectors import Elementwise, here

RUNNING, REACHED, EXHAUSTED, BROKEN = range(4)
HISTORY = 64
"""The state remembers so many iterations' residuals."""
MAX_GROWTH = 1e10
"""Of the squared residual within a run. More is taken for a breakdown."""


def state_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Norms are squared. `is_active` says whether the iteration under way counts."""
    real = np.finfo(dtype).dtype
    fields: list[Any] = [(name, dtype) for name in ("alpha", "beta", "omega", "rho")]
    fields += [(name, real) for name in ("first", "target")] + [("history", real, HISTORY)]
    fields += [(name, np.int32) for name in ("iterations", "limit", "status", "is_active")]
    return np.dtype(fields, align=True)


def products(partials: Field, state: Any) -> Products:
    return Products.of(sums.totals(partials, type(state["target"])))


def is_usable(z: Any) -> Any:
    """Whether a coefficient is well inside the range of single precision."""
    return abs(z.real) + abs(z.imag) < 1e15


def activate(state: Any, is_sound: Any) -> Any:
    """Decide whether this iteration counts."""
    if state["status"] == RUNNING and not is_sound:
        state["status"] = BROKEN
    state["is_active"] = state["status"] == RUNNING
    return state["is_active"]


def record(state: Any, norm: Any, can_go_on: Any = True) -> None:
    """End an iteration that leaves this residual."""
    state["history"][state["iterations"] % HISTORY] = max(norm, 0)
    state["iterations"] += 1
    if norm <= state["target"]:
        state["status"] = REACHED
    elif not (can_go_on and norm < MAX_GROWTH * state["first"]):
        state["status"] = BROKEN
    elif state["iterations"] >= state["limit"]:
        state["status"] = EXHAUSTED


def coefficient(states: Field, name: str, vector: Field) -> Any:
    return vector.dtype.type(states[0][name])


@Gpu(block=sums.BLOCK)
def begin(partials: Field, states: Field, reduction: float, limit: int, is_fresh: bool) -> None:
    """Needs the products of the residual and the probe. A fresh run forgets its last direction."""
    state = states[0]
    found = products(partials, state)
    if ThreadIdx.x == 0:
        state["first"], state["rho"] = found.x_x, found.probe_x
        state["target"] = type(found.x_x)(reduction) ** 2 * found.x_x
        state["iterations"], state["limit"] = 0, limit
        state["status"] = RUNNING if found.x_x else REACHED
        if is_fresh:
            state["omega"] = 0


@Gpu(block=sums.BLOCK)
def cg_beta(partials: Field, states: Field) -> None:
    """After z = A^dagger r. It keeps the last norm of z in omega."""
    state = states[0]
    z = products(partials, state)
    if ThreadIdx.x == 0:
        beta = z.y_y / state["omega"].real if state["omega"] else 0
        if activate(state, is_usable(beta)):
            state["beta"], state["omega"], state["rho"] = beta, z.y_y, z.x_x


@Elementwise
def cg_direction(states: Field, z: Field, p: Field) -> None:
    if states[0]["is_active"]:
        i = here()
        p[i] = z[i] + coefficient(states, "beta", p).real * p[i]


@Gpu(block=sums.BLOCK)
def cg_alpha(partials: Field, states: Field) -> None:
    """After q = A p, with r as the probe. This step is the best even if r has been replaced."""
    state = states[0]
    q = products(partials, state)
    if ThreadIdx.x == 0:
        alpha = q.probe_y.conjugate() / q.y_y
        if activate(state, is_usable(alpha)):
            state["alpha"] = alpha
            record(state, (state["rho"] - alpha * q.probe_y).real)


@Elementwise
def cg_update(states: Field, p: Field, q: Field, x: Field, r: Field) -> None:
    if states[0]["is_active"]:
        i, alpha = here(), coefficient(states, "alpha", x)
        x[i], r[i] = x[i] + alpha * p[i], r[i] - alpha * q[i]


@Gpu(block=sums.BLOCK)
def bicgstab_alpha(partials: Field, states: Field) -> None:
    """After v = A p, with the shadow residual as the probe."""
    state = states[0]
    v = products(partials, state)
    if ThreadIdx.x == 0:
        state["alpha"] = state["rho"] / v.probe_y
        activate(state, is_usable(state["alpha"]))


@Elementwise
def bicgstab_halfway(states: Field, v: Field, r: Field) -> None:
    if states[0]["is_active"]:
        i = here()
        r[i] -= coefficient(states, "alpha", r) * v[i]


@Gpu(block=sums.BLOCK)
def bicgstab_omega(partials: Field, states: Field) -> None:
    """After t = A s. The next residual, s - omega t, has products that follow from these."""
    state = states[0]
    t = products(partials, state)
    if ThreadIdx.x == 0 and state["is_active"]:
        omega = t.y_x / t.y_y
        omega = omega if is_usable(omega) else 0
        rho = t.probe_x - omega * t.probe_y
        beta = rho / state["rho"] * (state["alpha"] / omega)
        state["omega"], state["rho"], state["beta"] = omega, rho, beta if is_usable(beta) else 0
        record(state, t.x_x - (omega.conjugate() * t.y_x).real, state["beta"] != 0)


@Elementwise
def bicgstab_update(states: Field, v: Field, t: Field, x: Field, r: Field, p: Field) -> None:
    if states[0]["is_active"]:
        i = here()
        alpha, beta, omega = (coefficient(states, name, x) for name in ("alpha", "beta", "omega"))
        s, direction = r[i], p[i]
        residual = s - omega * t[i]
        x[i], r[i], p[i] = (
            x[i] + alpha * direction + omega * s,
            residual,
            residual + beta * (direction - omega * v[i]),
        )
