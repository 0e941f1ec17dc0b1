"""What follows from one hop, for any operator that couples only neighbouring sites."""

from abc import ABC, abstractmethod

from cthreads.lattice.kernels.geometry import EVEN, ODD, Lattice
from cthreads.lattice.space import Space, Vector
from cthreads.lattice.transfer import Pair


class EvenOdd(ABC):
    """M = A - kappa H. As an `Operator`, it is the Schur complement on the odd sites."""

    lattice: Lattice
    space: Space
    kappa: float
    _between: Vector

    @abstractmethod
    def hop(
        self,
        parity: int,
        psi: Vector,
        y: Vector,
        factor: float = 1.0,
        *,
        x: Vector = None,
        times: bool = False,
        divided: bool = False,
        dagger: bool = False,
        probe: Vector = None,
    ) -> None:
        """y = x + factor H psi on one parity, with x `times` A, or the whole `divided` by A."""

    def spinor(self, owner: str) -> Pair:
        return Pair(self.space.vector(owner), self.space.vector(owner))

    def multiply(self, psi: Pair, out: Pair, *, dagger: bool = False) -> None:
        """out = M psi."""
        for p in EVEN, ODD:
            self.hop(p, psi[1 - p], out[p], -self.kappa, x=psi[p], times=True, dagger=dagger)

    def apply(self, x: Vector, y: Vector, *, dagger: bool = False, probe: Vector = None) -> None:
        """y = (A_oo - kappa^2 H_oe A_ee^-1 H_eo) x."""
        self.hop(EVEN, x, self._between, self.kappa, divided=True, dagger=dagger)
        self.hop(ODD, self._between, y, -self.kappa, x=x, times=True, dagger=dagger, probe=probe)

    def prepare(self, b: Pair, out: Vector) -> None:
        """out = b_o + kappa H_oe A_ee^-1 b_e."""
        self.hop(EVEN, b.odd, self._between, 0.0, x=b.even, divided=True)
        self.hop(ODD, self._between, out, self.kappa, x=b.odd)

    def reconstruct(self, b: Pair, x: Pair) -> None:
        """x_e = A_ee^-1 (b_e + kappa H_eo x_o)."""
        self.hop(EVEN, x.odd, x.even, self.kappa, x=b.even, divided=True)
