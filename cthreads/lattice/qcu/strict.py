"""PyQCU's calls on a bound strict hierarchy."""

from functools import partial
from typing import Any

from cthreads.lattice import define
from cthreads.lattice.dirac import Dirac
from cthreads.lattice.fields import Array
from cthreads.lattice.multigrid import Multigrid
from cthreads.lattice.multigrid.plan import bounded
from cthreads.lattice.qcu import sets
from cthreads.lattice.qcu.arrays import Tensor, fill
from cthreads.lattice.qcu.hierarchy import QcuStrictAssetBinding, QudaStrictMultigrid
from cthreads.lattice.qcu.operators import from_terms
from cthreads.lattice.qcu.sets import Call, call_on
from cthreads.lattice.solving import NoConvergence

_BOUND = define._SET_PTRS_STRICT_COARSE_BASE_ + define._SET_PTRS_STRICT_ONSITE_PAIR_
_RUNNING = define._SET_PTRS_STRICT_HIERARCHY_


def solver_bytes(multigrid: Multigrid, kind: str) -> int:
    """The outer solver's vectors: those "planned", or those "resident"."""
    entries: list[Any] = multigrid.memory_report()["entries"]
    return sum(each[kind] for each in entries if (each["level"], each["owner"]) == (0, "solver"))


def require_budget(multigrid: Multigrid, budget: int | None) -> None:
    if budget is not None and (need := solver_bytes(multigrid, "planned")) > budget:
        raise MemoryError(
            f"FGMRES needs {need:,} bytes, past the budget of {budget:,}: "
            "give the hierarchy a smaller restart"
        )


def _running(call: Call) -> QudaStrictMultigrid:
    if not (binding := sets.held(call.table, _RUNNING, QcuStrictAssetBinding)):
        raise RuntimeError("no strict hierarchy is running: call applyMultigridStrictInitQcu")
    return binding.hierarchy


def _stop(table: Array) -> None:
    table[_RUNNING] = 0


def applyMultigridStrictInitQcu(set_ptrs: Tensor, params: Tensor, start_level: int = 1) -> int:
    """Start the hierarchy that is bound to `set_ptrs`. Gives its bytes on the device."""
    with call_on(set_ptrs, params) as call:
        if not (binding := sets.held(call.table, _BOUND, QcuStrictAssetBinding)):
            raise RuntimeError("no hierarchy is bound to set_ptrs: call bind_qcu_strict_assets")
        if (shape := binding.hierarchy.fine_shape) != call.shape:
            raise ValueError(f"the hierarchy's lattice is {shape}, but params has {call.shape}")
        bounded(start_level, "start_level", 1, len(binding.hierarchy._multigrid.blocks))
        call.table[_RUNNING] = call.table[_BOUND]
        call.set.cleanup.callback(partial(_stop, call.table))
        return binding.memory_report()["resident_bytes"]


def applyMultigridStrictEndQcu(set_ptrs: Tensor, params: Tensor) -> None:
    """A sealed hierarchy's memory is returned here; any other's, by its `close`."""
    table = sets.table_of(set_ptrs)
    if binding := sets.held(table, _RUNNING, QcuStrictAssetBinding):
        binding.hierarchy._release()
    _stop(table)


def applyMultigridStrictVCycleQcu(
    full_out: Tensor, full_rhs: Tensor, set_ptrs: Tensor, params: Tensor, start_level: int = 1
) -> int:
    """A rough solution on a coarse level, for fields [E, Xc, Yc, Zc, Tc]."""
    with call_on(set_ptrs, params) as call:
        multigrid = (hierarchy := _running(call))._multigrid
        if multigrid.dirac._resident is None:  # the operator of an earlier set
            hierarchy.setup()
        shape = multigrid.shapes[bounded(start_level, "start_level", 1, len(multigrid.blocks))]
        out = call.output(full_out, "full_out", *shape)
        fill(out, multigrid.vcycle(call.given(full_rhs, "full_rhs", *shape), start_level))
        return multigrid.memory_report()["resident"]


def solve(
    call: Call, dirac: Dirac, full_out: Tensor, full_rhs: Tensor, x0: Tensor, tol: float, limit: int
) -> dict[str, Any]:
    shape = 2, 4, 3, *call.half
    out, b = call.output(full_out, "full_out", *shape), call.given(full_rhs, "full_rhs", *shape)
    x0 = None if x0 is None else call.given(x0, "x0", *shape)
    multigrid = _running(call)._turned_to(dirac)
    try:
        solution, converged = multigrid.solve(b, tol, x0, limit), True
    except NoConvergence as error:
        solution, converged = error.result, False
    fill(out, solution.x)
    return {
        "iterations": solution.iterations,
        "converged": converged,
        "final_true_residual": solution.residual,
        "allocated_bytes": solver_bytes(multigrid, "resident"),
        "history": solution.history,
    }


def applyMultigridStrictFgmresQcu(
    full_out: Tensor,
    full_rhs: Tensor,
    gauge: Tensor,
    clover_ee: Tensor,
    clover_oo: Tensor,
    clover_ee_inv: Tensor,
    clover_oo_inv: Tensor,
    fine_null_vectors: Tensor,
    set_ptrs: Tensor,
    params: Tensor,
    restart: int,
    max_iter: int,
    tolerance: float,
    nu_pre: int = 1,
    nu_post: int = 1,
    max_workspace_bytes: int | None = None,
) -> dict[str, Any]:
    """Solve with these fields. The vectors, restart and smoothing are the hierarchy's own."""
    with call_on(set_ptrs, params) as call:
        hierarchy = _running(call)
        if fine_null_vectors is not None:
            call.given(fine_null_vectors, "fine_null_vectors", *hierarchy._blocked_shape(0))
        require_budget(hierarchy._multigrid, max_workspace_bytes)
        dirac = from_terms(call, gauge, (clover_ee, clover_oo, clover_ee_inv, clover_oo_inv))
        x0 = full_out if call.flag("_MG_USE_INIT_GUESS_") else None
        return solve(call, dirac, full_out, full_rhs, x0, tolerance, max_iter)
