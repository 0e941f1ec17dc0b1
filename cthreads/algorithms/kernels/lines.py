"""Reductions and running sums along one axis, for arrays of any rank and strides.

A *line* is the elements that differ only in their place along that axis. Lines are numbered in the
C order of the other axes, and cut into *chunks*. A *team* of invocations works on one chunk, and a
workgroup holds the teams of neighbouring lines. The grid is the lines by the chunks.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np

from cthreads.algorithms.kernels.elements import broadcast, coordinates
from cthreads.algorithms.kernels.folds import Combine, Kernel
from cthreads.gpu import BlockIdx, Gpu, ThreadIdx, shared

RUN = 8
"""Elements that an invocation asks for at once. So many loads in flight keep the memory busy."""
ROUNDS = 16
"""Runs that an invocation takes from one chunk."""


@dataclass(frozen=True)
class Teams:
    """How a workgroup is divided, so that neighbouring invocations touch neighbouring memory."""

    block: int
    size: int
    is_along: bool
    """Whether neighbouring invocations share a line. If not, they take neighbouring lines."""

    @property
    def count(self) -> int:
        return self.block // self.size

    @property
    def gap(self) -> int:
        """From one member of a team to the next, in `ThreadIdx`."""
        return 1 if self.is_along else self.count

    @property
    def chunk(self) -> int:
        return self.size * RUN * ROUNDS

    def team(self, thread: int) -> int:
        return thread // self.size if self.is_along else thread % self.count

    def member(self, thread: int) -> int:
        return thread % self.size if self.is_along else thread // self.count

    def thread(self, team: int, member: int) -> int:
        return team * self.size + member if self.is_along else member * self.count + team

    def line(self) -> int:
        return BlockIdx.x * self.count + self.team(ThreadIdx.x)

    def distances(self) -> tuple[int, ...]:
        """The powers of two below a team's size."""
        return tuple(1 << k for k in range((self.size - 1).bit_length()))


def without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]


def line_of(x: Any, axis: int, number: int) -> Any:
    """A view of one line. A number past the last gives some other line."""
    shape = without(x.shape, axis)
    at = tuple(min(i, n - 1) for i, n in zip(coordinates(shape, number), shape, strict=True))
    return x[at[:axis] + (slice(None),) + at[axis:]]  # noqa: RUF005


class Terms(Hashable, Protocol):
    """What a line's fold is made of."""

    def operands(self, x: Any, y: Any, number: int, /) -> tuple[Any, Any]:
        """A view as long as the line with this number, and what else its terms need."""

    def term(self, line: Any, other: Any, k: int, /) -> Any: ...


@dataclass(frozen=True)
class Elements:
    """The terms are the elements of the first array."""

    axis: int
    dtype: type

    def operands(self, x: Any, _: Any, number: int) -> tuple[Any, Any]:
        return line_of(x, self.axis, number), None

    def term(self, line: Any, _: None, k: int) -> Any:
        return self.dtype(line[k])


@dataclass(frozen=True)
class Matches:
    """A term is the place of a NaN or of the value wanted in its line, and otherwise the length."""

    axis: int

    def operands(self, x: Any, wanted: Any, number: int) -> tuple[Any, Any]:
        return line_of(x, self.axis, number), wanted[min(number, len(wanted) - 1)]

    def term(self, line: Any, wanted: Any, k: int) -> Any:
        value = line[k]
        return np.int32(k if value == wanted or value != value else len(line))


@dataclass(frozen=True)
class Products:
    """There is a line for each element of `a @ b`, with the products that add up to it."""

    dtype: type

    def operands(self, a: Any, b: Any, number: int) -> tuple[Any, Any]:
        left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        rank = max(left.ndim, right.ndim)
        first, second = (((1,) * (rank - x.ndim) + x.shape)[:-2] for x in (left, right))
        stack = tuple(max(m, n) for m, n in zip(first, second, strict=True))
        at = coordinates((*stack, left.shape[-2], right.shape[-1]), number)
        row = broadcast(left, at[:-1], left.ndim - 1)
        return row, broadcast(broadcast(right, at[:-2], right.ndim - 2).T, at, 1)

    def term(self, row: Any, column: Any, k: int) -> Any:
        return self.dtype(row[k]) * self.dtype(column[k])


def fold_run(values: tuple[Any, ...], combine: Combine) -> Any:
    a, b, c, d = (combine(values[k], values[k + RUN // 2]) for k in range(RUN // 2))
    return combine(combine(a, b), combine(c, d))


@cache
def folder(teams: Teams, terms: Terms, combine: Combine) -> Kernel:
    """`out` gets each chunk's fold, chunk by line. `combine` adds, or else takes an extreme."""
    is_sum, distances = combine is np.add, teams.distances()[::-1]
    offsets = tuple(range(0, RUN * teams.size, teams.size))

    @Gpu(block=teams.block)
    def fold_lines(count: int, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
        t, line, member = ThreadIdx.x, teams.line(), teams.member(ThreadIdx.x)
        source, extra = terms.operands(x, y, line)
        n, start = len(source), BlockIdx.y * teams.chunk

        def term(k: int) -> Any:
            """With a clamp in place of a test, the loads overlap."""
            return terms.term(source, extra, min(k, n - 1))

        total = term(start)
        if is_sum:
            total = type(total)(0)

        def padded(k: int) -> Any:
            value = term(k)
            return type(value)(0) if is_sum and k >= n else value

        for first in range(start + member, min(start + teams.chunk, n), RUN * teams.size):
            total = combine(total, fold_run(tuple(padded(first + k) for k in offsets), combine))
        if teams.size > 1:
            totals = shared(type(total), teams.block)
            totals[t] = total
            for distance in distances:
                if member < distance:
                    other = totals[(t + distance * teams.gap) % teams.block]
                    totals[t] = total = combine(total, other)
        if member == 0 and line < count and 0 <= (place := BlockIdx.y * count + line) < out.size:
            out.flat[place] = total

    return fold_lines


@cache
def scanner(teams: Teams, axis: int, dtype: type, exclusive: bool) -> Kernel:
    """Running sums. `carries[k, line]` is the sum of the line's chunks up to k."""
    distances, step = teams.distances(), RUN * teams.size

    @Gpu(block=teams.block)
    def scan_lines(count: int, x: np.ndarray, carries: np.ndarray, out: np.ndarray) -> None:
        t, line, member = ThreadIdx.x, teams.line(), teams.member(ThreadIdx.x)
        source, target = line_of(x, axis, line), line_of(out, axis, line)
        n, start = min(len(source), len(target)), BlockIdx.y * teams.chunk
        carry = broadcast(carries, (BlockIdx.y - 1, line), 2) if BlockIdx.y > 0 else dtype(0)
        totals = shared(dtype, teams.block)

        def from_member(value: Any, distance: int) -> Any:
            """The value of the member so many places back, or zero if there is none."""
            totals[t] = value
            found = totals[(t - distance * teams.gap) % teams.block]
            return found if member >= distance else dtype(0)

        for base in range(start, min(start + teams.chunk, n), step):
            first = base + member * RUN
            run = tuple(dtype(source[min(first + k, n - 1)]) for k in range(RUN))
            through = fold_run(run, np.add)
            for distance in distances:
                through += from_member(through, distance)
            total = carry + from_member(through, 1)
            for k, value in enumerate(run):
                if line < count and first + k < n:
                    target[first + k] = total if exclusive else total + value
                total += value
            carry += from_member(through, member + 1 - teams.size)  # the last member's

    return scan_lines
