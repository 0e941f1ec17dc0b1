"""Makes the handles of a family stand for whole arrays, as `pools` needs.

Where one stands for a slice or a reshaped array, all the family's arrays become vectors. Each
handle is then of a whole vector, and its *layout*, an offset and strides, travels beside it:

    h = view(a[1:])        ->        h, offset = view(a), 1
    load open(h)[i]                  load open(h)[offset + i]
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import SSAValue

from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import passed_on
from cthreads.ir.builder import Builder
from cthreads.ir.locations import error_at
from cthreads.ir.primitives import constant_of
from cthreads.ir.rewrite import replace, retyped
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op, ops_in, reachable
from cthreads.ir.types import BOOL, shape_of, type_of
from cthreads.passes.program.differentiate.activity import Derivative
from cthreads.passes.promote_locals import promote_locals


class _Layout(NamedTuple):
    is_dense: SSAValue
    offset: SSAValue
    strides: Sequence[SSAValue]

    @property
    def numbers(self) -> list[SSAValue]:
        return [self.is_dense, self.offset, *self.strides]

    @staticmethod
    def of(numbers: Sequence[SSAValue]) -> _Layout:
        return _Layout(numbers[0], numbers[1], numbers[2:])


def choosing_views(derivative: Derivative) -> list[ops.ViewOp]:
    """The views that are opened or handed on, but for families that only library calls view."""
    views = [op for op in derivative.everything if isinstance(op, ops.ViewOp)]
    families = {derivative.family(op.result) for op in views if not _is_only_passed(op.result)}
    return [
        op
        for op in views
        if derivative.family(op.result) in families
        if not all(isinstance(use.operation, ops.LibraryCallOp) for use in op.result.uses)
    ]


def _is_only_passed(value: SSAValue) -> bool:
    """Whether a handle serves only library calls, if perhaps by way of a flat view."""
    users = [use.operation for use in value.uses]
    return all(
        _is_only_passed(user.results[0])
        if isinstance(user, ops.OpenOp | ops.ViewOp)
        else isinstance(user, ops.LibraryCallOp)
        for user in users
    )


def make_views_whole(derivative: Derivative) -> None:
    views, family = choosing_views(derivative), derivative.family
    for view in views:
        if view.dtype or not derivative.holds(view.array):
            raise error_at(
                view,
                "in reverse mode, a name that holds different arrays in turn cannot hold this one, "
                "which is a part of complex numbers or belongs to the function around it",
                "assign a .copy() of it",
            )
    chosen = {family(view.result) for view in views}
    flat = (op for op in derivative.everything if isinstance(op, ops.ViewOp) and op.flat)
    uneven = {family(op.result) for op in (*flat, *(v for v in views if not _is_whole(v)))} & chosen
    if uneven:
        flattening = _Flattening(derivative, [v for v in views if family(v.result) in uneven])
        for op in derivative.everything:
            if isinstance(op, ops.AllocateOp) and family(op.result) in uneven:
                flattening.allocation(op)
        flattening.finish()
        promote_locals(derivative.function)


def _is_whole(view: ops.ViewOp) -> bool:
    """Its lengths do not matter, since the code that opens it has them apart."""
    rank = shape_of(view.array).count(None)
    numbers = [*map(constant_of, (*view.numbers[:rank], *view.numbers[2 * rank :]))]
    identity = [0] * rank + [int(i == j) for i in range(rank) for j in range(rank)]
    return view.rank.data == rank and not view.flat and numbers == identity


def _copies(handle: SSAValue) -> list[SSAValue]:
    users = ((use.operation, use.index) for use in handle.uses)
    return [copy for user, k in users if isinstance(user, KernelOp) for copy in passed_on(user, k)]


class _Flattening:
    """Each handle's layout is in variables, until `promote_locals` has them carried."""

    def __init__(self, derivative: Derivative, views: Sequence[ops.ViewOp]) -> None:
        self._b, self._views = Builder(derivative.function.body.block), set(views)
        self._variables: dict[SSAValue, list[SSAValue]] = {}
        self._layouts: dict[SSAValue, _Layout] = {}
        ranks = {x: view.rank.data for view in views for x in reachable([view.result], _copies)}
        for op in derivative.everything:
            for value in (*op.results, *(x for block in op.blocks for x in block.args)):
                if value in ranks:
                    self._declare(value, ranks[value])
        self._opens = [
            op
            for op in derivative.everything
            if isinstance(op, ops.OpenOp) and op.handle in self._layouts
        ]

    def _declare(self, handle: SSAValue, rank: int) -> None:
        """Read a handle's layout where the handle is defined."""
        b, op = self._b, defining_op(handle)
        types = [BOOL, *[type_of(handle)] * (rank + 1)]
        self._variables[handle] = [b.variable(type_, op.parent) for type_ in types]
        anchor = op.next_op if handle in op.results else ops_in(op.blocks[0])[0]
        assert anchor is not None
        b.before(anchor)
        self._layouts[handle] = _Layout.of([*map(b.get, self._variables[handle])])

    def _assign(self, handle: SSAValue, numbers: Sequence[SSAValue]) -> None:
        for variable, number in zip(self._variables[handle], numbers, strict=True):
            self._b.set(variable, number)

    def allocation(self, op: ops.AllocateOp) -> None:
        b = self._b.before(op)
        strides = [b.index(1)]
        for length in reversed(op.args):
            strides.insert(0, b("mul", strides[0], length))
        self._flatten(op, [strides[0]], _Layout(b.all([]), b.index(0), strides[1:]))

    def finish(self) -> None:
        """Open the handles as vectors, and hand their layouts on wherever they go."""
        for op in self._opens:
            self._flatten(op, [op.handle], self._layouts[op.handle])
        b = self._b
        for handle, layout in self._layouts.items():
            for use in list(handle.uses):
                user = use.operation
                assert isinstance(user, KernelOp)
                for copy in passed_on(user, use.index):
                    numbers = layout.numbers
                    if user.name == "kernel.select":  # the other operand may stand for no array
                        others = map(b.before(user).get, self._variables[copy])
                        is_taken = user.args[0] if use.index == 1 else b("not", user.args[0])
                        numbers = [
                            b("select", is_taken, *pair)
                            for pair in zip(numbers, others, strict=True)
                        ]
                    b.before(user)
                    self._assign(copy, numbers)

    def _flatten(
        self, op: ops.DeviceArrayOp, operands: Sequence[SSAValue], layout: _Layout
    ) -> None:
        """Make an array a vector, in which its elements lie as the layout says."""
        b, rank = self._b, op.rank
        users = list(dict.fromkeys(use.operation for use in op.result.uses))
        replace(op, retyped(op, operands, [ops.stored_type(op.dtype.data, 1)]).results)
        for user in users:
            b.before(user)
            if isinstance(user, ops.AccessOp):
                position = self._position(layout.offset, user.args[1 : rank + 1], layout.strides)
                user.operands = [user.array, position, *user.args[rank + 1 :]]
            elif isinstance(user, ops.ShadowArrayOp):
                self._flatten(user, user.args, layout)
            elif isinstance(user, ops.ViewOp):
                self._view(user, layout)

    def _position(
        self, start: SSAValue, counts: Sequence[SSAValue], strides: Sequence[SSAValue]
    ) -> SSAValue:
        b = self._b
        return reduce(
            lambda x, y: b("add", x, y),
            (b("mul", *pair) for pair in zip(counts, strides, strict=True)),
            start,
        )

    def _view(self, view: ops.ViewOp, outer: _Layout) -> None:
        b, numbers, rank = self._b, view.numbers, view.rank.data
        base = [b.index(1)] if view.flat else outer.strides
        if view.properties.pop("flat", None):
            text = "NumPy would copy this array to reshape it, since it is not contiguous"
            b.add(ops.CheckOp, [outer.is_dense], template=text, error="ValueError")
        axes, zero = len(base), b.index(0)
        offset, lengths = (
            self._position(outer.offset, numbers[:axes], base),
            numbers[axes : axes + rank],
        )
        firsts = range(axes + rank, len(numbers), axes)
        strides = [self._position(zero, numbers[k : k + axes], base) for k in firsts]
        if view not in self._views:
            view.operands = [view.array, offset, *lengths, *strides]
            return
        tests, size = [], b.index(1)
        for length, stride in zip(lengths[::-1], strides[::-1], strict=True):
            tests.append(b("or", b("le", length, 1), b("eq", stride, size)))
            size = b("mul", size, length)
        self._assign(view.result, [b("or", b.all(tests), b("eq", size, 0)), offset, *strides])
        view.operands = [view.array, zero, size, b.index(1)]
        view.properties |= {"rank": IntAttr(1)}
