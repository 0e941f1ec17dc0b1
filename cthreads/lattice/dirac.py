"""`Dirac`: the Wilson-clover operator of one gauge field, and its inverse, on host arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cthreads.gpu import trim_memory
from cthreads.lattice import options, parameters
from cthreads.lattice.fields import Array, as_links
from cthreads.lattice.kernels.geometry import EVEN, ODD
from cthreads.lattice.memory import Memory
from cthreads.lattice.multigrid import Multigrid
from cthreads.lattice.resident import METHODS, Resident
from cthreads.lattice.solving import Solution
from cthreads.lattice.wilson import Wilson
from cthreads.sync import RLock


class Dirac:
    """M = A - kappa H, for links [3, 3, 4, X, Y, Z, T]. Give `kappa`, or `mass` = 1/2kappa - 4.

    Its fields stay on the device until `close`, which `with` calls. A spinor is
    [4, 3, X, Y, Z, T], or split by parity as [2, 4, 3, X, Y, Z, T/2]; results take that form.
    """

    def __init__(
        self,
        U: ArrayLike,
        kappa: float | None = None,
        mass: float | None = None,
        csw: float = 0.0,
        t_boundary: int = 1,
        dtype: DTypeLike = np.complex64,
    ) -> None:
        links = as_links(U)
        self._kappa, self._csw = parameters.kappa_of(kappa, mass), parameters.real(csw, "csw")
        self._t_boundary = parameters.boundary(t_boundary)
        self._dtype = options.complex_dtype(dtype)
        self._shape: tuple[int, ...] = links.shape[3:]
        self._lock, self._memory = RLock(), Memory()
        self._resident: Resident | None = None
        self._multigrids: list[Multigrid] = []
        """The open ones that use this operator, in the order in which they turned to it."""
        self._own_multigrid: Multigrid | None = None
        try:
            self._resident = Resident(self._operator(links))
            trim_memory()  # building took as much again as the links
        except BaseException:
            self.close()
            raise

    def _operator(self, links: Array) -> Wilson:
        return Wilson.of(self._memory, links, self._kappa, self._csw, self._t_boundary, self._dtype)

    ranks = 1
    """How many processes share the lattice."""
    shape = property(operator.attrgetter("_shape"), doc="(X, Y, Z, T)")
    kappa = property(operator.attrgetter("_kappa"))
    csw = property(operator.attrgetter("_csw"))
    t_boundary = property(operator.attrgetter("_t_boundary"))
    dtype = property(operator.attrgetter("_dtype"))

    def __enter__(self) -> Self:
        with self._open():
            return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        size, state = "x".join(map(str, self._shape)), "" if self._resident else ", closed"
        return f"<Dirac on {size}, kappa={self._kappa:g}, csw={self._csw:g}, {self._dtype}{state}>"

    def close(self) -> None:
        if self._own_multigrid:  # its lock comes before ours
            self._own_multigrid.close()
        with self._lock:
            if self._resident is not None:
                self._resident.close()
            self._resident = None
            self._memory.release()

    @contextmanager
    def _open(self) -> Iterator[Resident]:
        """The device's fields, which one thread may use at a time."""
        with self._lock:
            if self._resident is None:
                raise ValueError("this Dirac is closed: make a new one")
            yield self._resident

    def _map(self, psi: ArrayLike, work: Callable[[Wilson, Any, Any], None]) -> Array:
        with self._open() as fields:
            is_split = fields.put(psi, "psi", fields.system.b)
            work(fields.operator, fields.system.b, fields.system.x)
            return fields.get(fields.system.x, is_split)

    def apply(self, psi: ArrayLike) -> Array:
        """M psi."""
        return self._map(psi, Wilson.multiply)

    def apply_dagger(self, psi: ArrayLike) -> Array:
        return self._map(psi, lambda m, given, out: m.multiply(given, out, dagger=True))

    def hop(self, psi: ArrayLike) -> Array:
        """H psi, without kappa."""

        def work(m: Wilson, given: Any, out: Any) -> None:
            for p in EVEN, ODD:
                m.hop(p, given[1 - p], out[p])

        return self._map(psi, work)

    def clover(self, psi: ArrayLike | None = None, *, inverse: bool = False) -> Array:
        """A psi, or without `psi`, A itself as [4, 3, 4, 3, X, Y, Z, T]."""

        def work(m: Wilson, given: Any, out: Any) -> None:
            for p in EVEN, ODD:
                m.hop(p, given[1 - p], out[p], 0.0, x=given[p], times=not inverse, divided=inverse)

        if psi is not None:
            return self._map(psi, work)
        with self._open() as fields:
            return fields.clover_matrix(bool(inverse))

    def schur(self, psi_odd: ArrayLike, *, dagger: bool = False) -> Array:
        """(A_oo - kappa^2 H_oe A_ee^-1 H_eo) psi_odd. Odd sites are [4, 3, X, Y, Z, T/2]."""
        with self._open() as fields:
            given, out = fields.system.b.odd, fields.system.x.odd
            fields.put_odd(psi_odd, "psi_odd", given)
            fields.operator.apply(given, out, dagger=bool(dagger))
            return fields.get_odd(out)

    def prepare(self, b: ArrayLike) -> Array:
        """The Schur system's source, b_o + kappa H_oe A_ee^-1 b_e."""
        with self._open() as fields:
            fields.put(b, "b", fields.system.b)
            fields.operator.prepare(fields.system.b, fields.system.x.odd)
            return fields.get_odd(fields.system.x.odd)

    def reconstruct(self, x_odd: ArrayLike, b: ArrayLike) -> Array:
        """The whole solution, in which x_e = A_ee^-1 (b_e + kappa H_eo x_odd)."""
        with self._open() as fields:
            fields.put_odd(x_odd, "x_odd", fields.system.x.odd)
            is_split = fields.put(b, "b", fields.system.b)
            fields.operator.reconstruct(fields.system.b, fields.system.x)
            return fields.get(fields.system.x, is_split)

    def solve(
        self,
        b: ArrayLike,
        method: str = "bicgstab",
        tol: float = 1e-6,
        x0: ArrayLike | None = None,
        max_iter: int = 10_000,
        *,
        mixed: bool = True,
    ) -> Solution:
        """An x with |b - M x| <= tol |b|, or `NoConvergence`.

        The methods are "bicgstab", "cg", "fgmres" and "multigrid". The last uses this operator's
        open `Multigrid`, or sets up and keeps a default one.
        With `mixed`, a complex128 operator iterates in complex64 for as long as that helps.
        """
        names = *METHODS, "multigrid"
        if not isinstance(method, str) or method not in names:
            raise ValueError(f"method must be one of {', '.join(names)}, not {method!r}")
        if method == "multigrid":
            with self._open():
                if not self._multigrids:
                    self._own_multigrid = Multigrid(self, mixed=mixed)
                multigrid = self._multigrids[-1]
            return multigrid.solve(b, tol, x0, max_iter)
        with self._open() as fields:
            return fields.solve(b, method, partial(fields.solver, method), tol, x0, max_iter, mixed)

    def memory_report(self) -> dict[str, int]:
        """The bytes on the device by their use, and their "total"."""
        own = self._own_multigrid.memory_report()["resident"] if self._own_multigrid else 0
        with self._lock:
            *uses, (_, total) = self._memory.report().items()
        return {**dict(uses), **({"multigrid": own} if own else {}), "total": total + own}
