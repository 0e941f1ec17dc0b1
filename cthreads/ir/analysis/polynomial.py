"""Polynomials with integer coefficients, over atoms that stand for unknown integers.

An *atom* is an integer that is not expressed in terms of others: an argument, an id, a loaded
value, a quotient. Its *level* says how often it changes, and its *rank* orders the atoms by level
and then by age. A polynomial's *top* is its atom of the highest rank.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import gcd
from operator import attrgetter
from typing import Any

from xdsl.ir import SSAValue

from cthreads.abi import Expr

HOST, LAUNCH, INVOCATION, LOOP = range(4)
"""The levels, slowest first. A fact bounds the fastest atom that it mentions by the slower ones."""

NameOf = Callable[[SSAValue], str]


@dataclass(eq=False)
class Atom:
    """An unknown integer in `low..high`. The host knows the value of one that has a `name`."""

    rank: tuple[int, int]
    low: int
    high: int
    name: str = ""
    value: SSAValue | None = None
    """The value that it equals, if there is one."""
    label: Callable[[NameOf], str] | None = field(default=None, repr=False)
    """How to print one that has neither a name nor a value."""
    facts: Callable[[], Iterable[Any]] | None = field(default=None, repr=False)
    cases: Callable[[], Iterable[Any]] | None = field(default=None, repr=False)

    def text(self, name_of: NameOf) -> str:
        if self.value is not None:
            return name_of(self.value)
        return self.label(name_of) if self.label else self.name


Monomial = tuple[Atom, ...]


_rank = attrgetter("rank")


class Poly:
    """An immutable polynomial, as a coefficient for each monomial.

    The atoms of a monomial are in rising rank.
    """

    __slots__ = ("_hash", "_interval", "_split", "_top", "_varying", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._interval: tuple[int, int] | None = None
        self._split: tuple[Atom, tuple[Poly, Poly]] | None = None
        self._top: Atom | None = None
        self._varying: Poly | None = None

    @staticmethod
    def of(item: Poly | Atom | int) -> Poly:
        if isinstance(item, Poly):
            return item
        return Poly({(item,): 1} if isinstance(item, Atom) else {(): item} if item else {})

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def _plus(self, other: Poly | int, factor: int) -> Poly:
        addends = {(): other} if isinstance(other, int) else other.terms
        if not other or not addends:
            return self
        terms = self.terms.copy()
        for monomial, coefficient in addends.items():
            if total := terms.get(monomial, 0) + factor * coefficient:
                terms[monomial] = total
            else:
                del terms[monomial]
        return Poly(terms)

    def __add__(self, other: Poly | int) -> Poly:
        return self._plus(other, 1)

    def __sub__(self, other: Poly | int) -> Poly:
        return self._plus(other, -1)

    def __neg__(self) -> Poly:
        return self * -1

    def __mul__(self, other: Poly | int) -> Poly:
        if not isinstance(other, int) and (number := other.constant) is not None:
            other = number
        if isinstance(other, int):
            if other == 1:
                return self
            return Poly({m: c * other for m, c in self.terms.items()} if other else {})
        terms: dict[Monomial, int] = {}
        for right, b in other.terms.items():
            for left, a in self.terms.items():
                monomial = (
                    tuple(sorted(left + right, key=_rank)) if left and right else left + right
                )
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Poly({monomial: c for monomial, c in terms.items() if c})

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def varying(self) -> Poly:
        """All but the constant term."""
        if () not in self.terms:
            return self
        if self._varying is None:
            self._varying = Poly({m: c for m, c in self.terms.items() if m})
        return self._varying

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def top(self) -> Atom | None:
        if self._top is None:
            top = None
            for monomial in self.terms:
                if monomial and (top is None or monomial[-1].rank > top.rank):
                    top = monomial[-1]
            self._top = top
        return self._top

    @property
    def level(self) -> int:
        return top.rank[0] if (top := self.top) else HOST

    def split(self, atom: Atom) -> tuple[Poly, Poly] | None:
        """(a, b) with self == a * atom + b, unless a power of the atom occurs."""
        if self._split is None or self._split[0] is not atom:
            factor, rest = {}, {}
            for monomial, coefficient in self.terms.items():
                if atom not in monomial:
                    rest[monomial] = coefficient
                elif monomial.count(atom) > 1:
                    return None
                else:
                    at = monomial.index(atom)
                    factor[monomial[:at] + monomial[at + 1 :]] = coefficient
            self._split = atom, (Poly(factor), Poly(rest))
        return self._split[1]

    def interval(self) -> tuple[int, int]:
        if self._interval is not None:
            return self._interval
        total_low = total_high = 0
        for monomial, coefficient in self.terms.items():
            low = high = coefficient
            for atom in monomial:
                if low == high:  # as for the first factor, which is most often the only one
                    low, high = low * atom.low, low * atom.high
                    if low > high:
                        low, high = high, low
                else:
                    corners = low * atom.low, low * atom.high, high * atom.low, high * atom.high
                    low, high = min(corners), max(corners)
            total_low += low
            total_high += high
        self._interval = total_low, total_high
        return self._interval

    def tightened(self) -> Poly:
        """The polynomial with the smallest coefficients that is >= 0 for the same integers."""
        divisor = gcd(*self.varying.terms.values())
        if divisor <= 1:
            return self
        return Poly({m: c // divisor for m, c in self.terms.items() if c // divisor})

    def text(self, name_of: NameOf) -> str:
        """The polynomial as people read it: `64*group.x + local.x - 1`."""
        terms = []
        for monomial in sorted(self.terms, key=lambda atoms: (not atoms, [*map(_rank, atoms)])):
            coefficient, factors = self.terms[monomial], [atom.text(name_of) for atom in monomial]
            if abs(coefficient) != 1 or not factors:
                factors.insert(0, str(abs(coefficient)))
            terms.append(("-" if coefficient < 0 else "") + "*".join(factors))
        return " + ".join(terms).replace("+ -", "- ") or "0"

    def expression(self) -> Expr:
        """The polynomial as an expression for the host to evaluate. Every atom needs a name."""
        products: list[Expr] = [
            ("*", c, *(atom.name for atom in atoms)) for atoms, c in self.terms.items()
        ]
        return "+", *products
