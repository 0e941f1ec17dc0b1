"""A kernel that a differentiated function launches, as parallel loops over its grid.

    gpu(scale, x, y, grid=n).join()        ->        for i in whole blocks up to n { scale(x, y) }

A kernel whose invocations work together has no such form. That one is launched as usual, and so is
one that needs no derivative. A first round of inference finds out which arguments they write.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import reduce

from cthreads.abi import Scalar, TupleParameter
from cthreads.errors import GpuCompileError
from cthreads.frontend import storage
from cthreads.frontend.arrays import results, shapes
from cthreads.frontend.context import Context, Loop, OpaqueLaunch, Unreachable
from cthreads.frontend.numbers import as_index, convert, number_type
from cthreads.frontend.promotion import KERNEL_RULES, following, strong
from cthreads.frontend.values import (
    Const,
    Index,
    Num,
    Tup,
    Value,
    View,
    describe,
    is_array,
    is_none,
)
from cthreads.frontend.whole.derivatives.shadows import kind_of, leaves_of
from cthreads.ir import ops
from cthreads.ir.analysis.updates import depends_on_order
from cthreads.ir.effects import memory_written_by
from cthreads.ir.kinds import IdKind, LoopOrder, Mode
from cthreads.ir.ops.programs import LAUNCHED
from cthreads.ir.partials import reads_bits
from cthreads.ir.traversal import walk
from cthreads.lang.definition import Definition

_COOPERATION = "shared memory, barriers or subgroups"
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
"""A parameter takes numbers of its own kind and of lower ones."""


def inline(cx: Context, kernel: object, args: Sequence[Value], grid: Value) -> OpaqueLaunch | None:
    """Lower a launch as loops, or else return what is known of the call that is to be made."""
    key = cx.site
    if key in cx.inference.launches:
        return cx.inference.launches[key]
    definition = cx.reads.kernel_definition(kernel)
    what = f"kernel {definition.name}"
    if len(args) != len(definition.arguments):
        raise cx.error(f"{what}: expected {len(definition.arguments)} arguments, got {len(args)}")
    taken = [
        _as_parameter(cx, definition, *pair)
        for pair in zip(definition.arguments, args, strict=True)
    ]
    arrays = [leaf for arg in taken for leaf in leaves_of(arg) if isinstance(leaf, View)]
    extents = _extents(cx, definition, taken, arrays, grid)
    try:
        everything = walk(_as_loops(cx, definition, taken, extents))
    except GpuCompileError as error:
        if not cx.inference.is_stale:
            cx.inference.launch(
                key, OpaqueLaunch(f"{what}, which cannot be inlined ({error.reason}),", None)
            )
        raise
    memories = {array for op in everything for array in memory_written_by(op)}
    written = tuple(k for k, a in enumerate(arrays) if any(p.memory in memories for p in a.places))
    if cx.inference.is_stale:
        return None
    writes_only_integers = all(kind_of(arrays[k]) in ("b", "i", "u") for k in written)
    hides_floats = any(map(reads_bits, everything))
    # Reverse mode may run it again, and can make only loops give the same results each time.
    is_repeatable = Mode.REVERSE not in cx.derivatives or not any(map(depends_on_order, everything))
    if any(isinstance(op, ops.ONLY_IN_KERNELS) for op in everything):
        cx.inference.launch(key, OpaqueLaunch(f"{what}, which uses {_COOPERATION},", written))
    elif cx.is_in_rule or (writes_only_integers and is_repeatable and not hides_floats):
        cx.inference.launch(key, OpaqueLaunch(what, written))
    return None


def _as_parameter(
    cx: Context, definition: Definition, name: str | TupleParameter, value: Value
) -> Value:
    """An argument in the type that the kernel declares."""
    if isinstance(name, TupleParameter):
        if not isinstance(value, Tup) or len(value.items) != len(name.members):
            raise cx.error(
                f"parameter {name.name!r} of the kernel takes a tuple of {len(name.members)}"
            )
        pairs = zip(name.members, value.items, strict=True)
        return Tup(tuple(_as_parameter(cx, definition, *pair) for pair in pairs), name.cls)
    declared, subject = (
        definition.parameters[name],
        f"parameter {name!r} of kernel {definition.name}",
    )
    wanted = declared.element
    if declared.form != "value":
        if not isinstance(value, View) or declared.rank not in (None, len(value.shape)):
            raise cx.error(f"{subject} cannot take {describe(value)}")
        if isinstance(wanted, Scalar) and wanted.dtype != getattr(value.element, "dtype", None):
            raise cx.error(f"{subject} takes {strong(wanted)} elements, not a {describe(value)}")
        array = results.in_memory(cx, value) if is_array(value) else value
        return replace(array, element=wanted) if isinstance(wanted, Scalar) else array
    if (given := number_type(value := storage.loaded(cx, value))) is None:
        return value
    wanted = wanted or given
    if not isinstance(wanted, Scalar) or _RANKS[given.kind] > _RANKS[wanted.kind]:
        raise cx.error(f"{subject} takes {wanted}, not {given}")
    return convert(cx, value, wanted)


def _extents(
    cx: Context, definition: Definition, args: Sequence[Value], arrays: Sequence[View], grid: Value
) -> list[Index]:
    """The grid along x, y and z, in whole blocks."""
    b, block = cx.b, definition.options.block
    if is_none(grid):
        if block[1:] != (1, 1):
            raise cx.error(f"kernel {definition.name} has block={block}, so its launch needs grid=")
        n = dict(zip(definition.arguments, args, strict=True)).get("n")
        if isinstance(n, Num) and n.type.kind in "iu":
            sizes = [as_index(cx, n, "n")]
        else:
            sizes = [shapes.size_of(cx, array.shape) for array in arrays]
        counts: list[Index] = [reduce(lambda x, y: b("max", x, y), sizes, b.index(1))]
    else:
        counts = [
            as_index(cx, x, "grid") for x in (grid.items if isinstance(grid, Tup) else [grid])
        ]
        if not 1 <= len(counts) <= 3:
            raise cx.error("grid must be an int or a tuple of one to three ints")
        cx.check(
            b.all([b("le", 0, n) for n in counts]),
            ValueError,
            "grid must be at least 0 along each axis",
        )
    pairs = zip([*counts, 1, 1], block, strict=False)
    return [
        shapes.as_int(b("mul", b("quot", b("add", n, size - 1), size), size)) for n, size in pairs
    ]


def _as_loops(
    cx: Context, definition: Definition, args: Sequence[Value], extents: Sequence[Index]
) -> ops.ForOp:
    b, own = cx.b, definition.options
    outer = cx.options, cx.needs_parallel, cx.annotation_scope, cx.is_launched
    axes = [axis for axis in (2, 1) if not shapes.is_same(extents[axis], 1)] + [0]
    counters: list[Index] = [0, 0, 0]
    cx.options = replace(cx.options, block=own.block, checks=own.checks, fast_math=own.fast_math)
    cx.needs_parallel, cx.annotation_scope, cx.is_launched = True, definition.scope, True
    cx.open_loops.append(Loop(cx.site))
    try:
        with ExitStack() as loops:
            for axis in axes:
                counters[axis] = loops.enter_context(
                    results.loop(cx, 0, extents[axis], LoopOrder.PARALLEL)
                )
            body = b.block
            _define_ids(cx, counters, extents)
            with following(KERNEL_RULES), storage.declaring_here(cx), suppress(Unreachable):
                cx.call(Const(definition.function), *args)
    finally:
        cx.open_loops.pop()
        cx.options, cx.needs_parallel, cx.annotation_scope, cx.is_launched = outer
    for _ in axes:
        loop = body.parent_op()
        assert isinstance(loop, ops.ForOp) and loop.parent is not None
        loop.properties["reason"], body = LAUNCHED, loop.parent
    assert isinstance(loop, ops.ForOp)
    return loop


def _define_ids(cx: Context, counters: Sequence[Index], extents: Sequence[Index]) -> None:
    """Have the builder give these numbers where it would have emitted `kernel.id`."""
    b = cx.b
    for axis, size in enumerate(cx.options.block):
        place = b.index(counters[axis])
        b.known["id", IdKind.GLOBAL, axis] = place
        b.known["id", IdKind.GRID, axis] = b.index(extents[axis])
        b.known["id", IdKind.GROUP, axis] = group = b("quot", place, size)
        b.known["id", IdKind.LOCAL, axis] = b("sub", place, b("mul", group, size))
