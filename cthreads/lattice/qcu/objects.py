"""PyQCU's objects that own a set. They read the gauge and clover fields once, when made."""

import weakref
from contextlib import ExitStack, nullcontext
from time import perf_counter
from typing import Any, Self

import numpy as np

from cthreads.gpu import use_device
from cthreads.lattice import define
from cthreads.lattice.qcu import arrays, sets, strict
from cthreads.lattice.qcu.arrays import Tensor
from cthreads.lattice.qcu.hierarchy import QudaStrictMultigrid
from cthreads.lattice.qcu.operators import from_terms
from cthreads.lattice.qcu.sets import Call, applyEndQcu, applyInitQcu, call_on, params_of


def _params_for(gauge: Tensor) -> Any:
    links, params = arrays.view(gauge, "gauge"), define.new_params()
    if links.ndim != 8:
        raise ValueError(f"gauge must be [2, 3, 3, 4, X, Y, Z, T/2], not {list(links.shape)}")
    extents = np.multiply(links.shape[4:], (1, 1, 1, 2))
    params[: define._LAT_XYZT_ + 1] = *extents, extents.prod()
    params[define._DATA_TYPE_] = define.epytd(links.dtype)
    return params


class CudaSchurOp:
    """The odd sites' Schur complement, with `params` and `set_ptrs` of its own."""

    def __init__(
        self,
        av: Tensor,
        g: Tensor,
        ce: Tensor,
        coo: Tensor,
        cei: Tensor,
        coi: Tensor,
        device: Any = None,
        params: Tensor = None,
    ) -> None:
        self.set_index: int | None = None
        self.params = _params_for(g) if params is None else params_of(params)
        self.params[[define._SET_INDEX_, define._SET_PLAN_]] = 0, define._SET_PLAN1_
        self.set_ptrs = np.zeros(define._SET_PTRS_SIZE_, np.int64)
        self._fields = g, (ce, coo, cei, coi)
        choice = device if isinstance(device, str) else getattr(device, "index", device)
        with nullcontext() if choice is None else use_device(choice):
            applyInitQcu(self.set_ptrs, self.params, av)
        self.set_index = 0
        weakref.finalize(self, sets.handles.pop, int(self.set_ptrs[0]), None)
        try:
            with call_on(self.set_ptrs, self.params) as call:
                self._dirac = from_terms(call, *self._fields)
        except BaseException:
            self.release()
            raise

    def _operator(self, call: Call) -> Any:
        if self._dirac._resident is None:  # a call with other fields has taken its place in the set
            self._dirac = from_terms(call, *self._fields)
        return self._dirac

    def matvec(self, x_o: Tensor) -> Tensor:
        """For [12, X, Y, Z, T/2]."""
        if self.set_index is None:
            raise RuntimeError("this CudaSchurOp has been released")
        with call_on(self.set_ptrs, self.params) as call:
            result = self._operator(call).schur(call.given(x_o, "x_o", 4, 3, *call.half))
        arrays.fill(arrays.view(out := arrays.empty_like(x_o), "the result"), result)
        return out

    def release(self) -> None:
        if self.set_index is not None:
            self.set_index = None
            applyEndQcu(self.set_ptrs, self.params)


class CudaStrictMultigridSolver:
    """Runs the strict lifecycle for a hierarchy and an operator, until `close`."""

    def __init__(
        self,
        hierarchy: QudaStrictMultigrid,
        argv: Tensor,
        gauge: Tensor,
        clover_ee: Tensor,
        clover_oo: Tensor,
        clover_ee_inv: Tensor,
        clover_oo_inv: Tensor,
        params: Tensor,
        restart: int | None = None,
        max_krylov_bytes: int | None = None,
        retain_raw_links: bool = False,
        release_setup_assets: bool = True,
        verbose: bool = False,
    ) -> None:
        if not isinstance(hierarchy, QudaStrictMultigrid):
            raise TypeError(f"hierarchy must be a QudaStrictMultigrid, not {hierarchy!r}")
        if restart is not None:
            hierarchy._set_restart(restart)
        strict.require_budget(hierarchy._multigrid, max_krylov_bytes)
        self._hierarchy, self.closed = hierarchy, False
        self.iterations, self.converged, self.final_residual = 0, False, float("inf")
        self.convergence_history: list[float] = []
        self.last_solve_seconds = 0.0
        terms = clover_ee, clover_oo, clover_ee_inv, clover_oo_inv
        with ExitStack() as stack:
            device = hierarchy._multigrid._device
            self.schur = schur = CudaSchurOp(argv, gauge, *terms, device=device, params=params)
            stack.callback(schur.release)
            self.params, self.set_ptrs = schur.params, schur.set_ptrs
            stack.enter_context(
                hierarchy.bind_qcu_strict_assets(self.set_ptrs, retain_raw_links=retain_raw_links)
            )
            strict.applyMultigridStrictInitQcu(self.set_ptrs, self.params)
            stack.callback(strict.applyMultigridStrictEndQcu, self.set_ptrs, self.params)
            hierarchy._turned_to(schur._dirac)
            self._seal = {"sealed": False, "detached_setup_storage_bytes": 0}
            if release_setup_assets:
                self._seal = hierarchy.seal_cuda_runtime(runtime_assets_bound=True)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True
        self._stack.close()

    def _require_open(self) -> None:
        if self.closed:
            raise RuntimeError("this CudaStrictMultigridSolver is closed")

    def solve(
        self,
        full_rhs: Tensor,
        x0: Tensor = None,
        out: Tensor = None,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> Tensor:
        """For [2, 4, 3, X, Y, Z, T/2]. As in PyQCU, only `converged` says whether it did."""
        self._require_open()
        out, start = arrays.empty_like(full_rhs) if out is None else out, perf_counter()
        tol = self._hierarchy.tol if tol is None else tol
        max_iter = self._hierarchy.max_iter if max_iter is None else max_iter
        with call_on(self.set_ptrs, self.params) as call:
            result = strict.solve(
                call, self.schur._operator(call), out, full_rhs, x0, tol, max_iter
            )
        self.iterations, self.converged = result["iterations"], result["converged"]
        self.final_residual = result["final_true_residual"]
        self.convergence_history, self.last_solve_seconds = (
            result["history"],
            perf_counter() - start,
        )
        return out

    def memory_report(self) -> dict[str, Any]:
        """`Multigrid.memory_report`, with PyQCU's names for the figures that we share."""
        self._require_open()
        multigrid = self._hierarchy._multigrid
        report, operator = multigrid.memory_report(), self.schur._dirac.memory_report()["total"]
        return {
            **report,
            "fused_workspace_planned_bytes": strict.solver_bytes(multigrid, "planned"),
            "fused_workspace_resident_bytes": strict.solver_bytes(multigrid, "resident"),
            "accounted_owned_bytes": report["resident"],
            "planned_accounted_owned_bytes": report["planned"],
            "known_live_device_bytes": report["resident"] + operator,
            "hierarchy_sealed": self._seal["sealed"],
            "setup_detached_storage_bytes": self._seal["detached_setup_storage_bytes"],
        }
