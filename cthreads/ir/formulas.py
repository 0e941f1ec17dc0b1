"""Formulas over an operation's operands and result, in which the tables write its derivatives.

    (Y, X)        the partial derivatives of X * Y

A formula is data. So a pass can ask which values it needs without emitting it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, eq=False)
class Formula:
    """An `operation`, the name of a primitive or a `MathKind`, applied to `arguments`."""

    operation: str
    arguments: tuple[Partial, ...] = ()

    def __add__(self, other: Partial) -> Formula:
        return Formula("add", (self, other))

    def __sub__(self, other: Partial) -> Formula:
        return Formula("sub", (self, other))

    def __rsub__(self, other: Partial) -> Formula:
        return Formula("sub", (other, self))

    def __mul__(self, other: Partial) -> Formula:
        return Formula("mul", (self, other))

    def __truediv__(self, other: Partial) -> Formula:
        return Formula("div", (self, other))

    def __rtruediv__(self, other: Partial) -> Formula:
        return Formula("div", (other, self))

    def __neg__(self) -> Formula:
        return Formula("neg", (self,))

    def __lt__(self, other: Partial) -> Formula:
        return Formula("lt", (self, other))

    def __gt__(self, other: Partial) -> Formula:
        return Formula("lt", (other, self))

    __radd__, __rmul__ = __add__, __mul__


@dataclass(frozen=True, eq=False)
class Operand(Formula):
    """One of the operation's operands or, with no position, its first result."""

    position: int | None = None


Partial: TypeAlias = Formula | float
"""The derivative of an operation's first result with respect to one operand."""


def operand(position: int | None) -> Operand:
    return Operand("operand", (), position)


X, Y, RESULT = operand(0), operand(1), operand(None)


def call(operation: str, *arguments: Partial) -> Formula:
    return Formula(operation, arguments)


def where(condition: Formula, then: Partial, otherwise: Partial) -> Formula:
    return call("select", condition, then, otherwise)


def sign(x: Formula) -> Formula:
    return where(x > 0, 1, where(x < 0, -1, 0))


def parts_of(partial: Partial) -> Iterator[Formula]:
    """A formula and all that it is made of."""
    if isinstance(partial, Formula):
        yield partial
        for argument in partial.arguments:
            yield from parts_of(argument)
