"""`atomic` and `subgroup`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from cthreads.abi import BOOL, INT, Scalar
from cthreads.frontend import comparisons, indexing, storage
from cthreads.frontend.arrays import assignment, results
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import as_index, convert, expect_number
from cthreads.frontend.promotion import strong
from cthreads.frontend.registry import intrinsic
from cthreads.frontend.values import NONE, Const, Num, Tup, Value, View, describe
from cthreads.ir import ops
from cthreads.ir.collectives import ATOMICS, SUBGROUP_OPERATIONS, instruction_for
from cthreads.ir.kinds import AtomicKind, SubgroupKind
from cthreads.ir.traversal import memory_of
from cthreads.ir.types import U32, U64, ir_type, type_of, unsigned
from cthreads.lang import atomic
from cthreads.lang.subgroups import Subgroup

FIRST_LANE = Const(0)


def _atomic(kind: AtomicKind, name: str) -> Callable[..., Value]:
    """Lower `atomic.<name>`. `sub` is the one that is no kind of its own: it adds the negative."""
    row = ATOMICS[kind]

    def handler(cx: Context, array: Value, index: Value, /, *values: Value) -> Value:
        if len(values) != row.operands:
            raise cx.error(f"atomic.{name}() takes an array, an index and {row.operands} more")
        if cx.is_whole and isinstance(array, View) and array.storage.formula:
            array = results.in_memory(cx, array)
        kinds = ops.BufferOp, ops.SharedOp, ops.DeviceArrayOp
        is_reachable = (
            isinstance(array, View)
            and array.places
            and isinstance(memory_of(array.places[0].memory), kinds)
        )
        if not isinstance(array, View) or not is_reachable:
            raise cx.error(f"atomic.{name}() needs an array argument or a shared array")
        cell = indexing.narrow(cx, array, index.items if isinstance(index, Tup) else [index])
        if not cell.shape:
            return update(cx, cell, *values)
        if len(values) != 1 or cell.in_list:
            raise cx.error(f"atomic.{name}() works on one element, not on {describe(cell)}")
        return assignment.update_row(cx, cell, values[0], partial(update, cx))

    def update(cx: Context, cell: View, *values: Value) -> Value:
        element = cell.element
        is_wide = isinstance(element, Scalar) and element.size >= 4
        if (
            not isinstance(element, Scalar)
            or not is_wide
            or not instruction_for(row.spirv, element.kind)
        ):
            raise cx.error(
                f"atomic.{name}() is not defined for {element}",
                "use an array of 32- or 64-bit integers or, except for bitwise operations, floats",
            )
        operands = [storage.as_element(cx, cell, value).value for value in values]
        if name == "sub":
            held = unsigned(element) if element.kind == "i" else element  # negating cannot overflow
            operands = [cx.b.convert(cx.b("neg", cx.b.convert(operands[0], held)), element)]
        cell.storage.is_read = True
        if values:
            storage.note_write(cx, cell)
        place = cell.places[0]
        types = [] if kind is AtomicKind.STORE else [ir_type(element)]
        indices = storage.indices_of(cx, cell, place)
        op = cx.b.add(ops.AtomicOp, (place.memory, *indices, *operands), types, kind=kind)
        return Num(element, tuple(op.results)) if types else NONE

    return handler


for _update in AtomicKind:
    intrinsic(getattr(atomic, _update))(_atomic(_update, _update))
intrinsic(atomic.sub)(_atomic(AtomicKind.ADD, "sub"))


def _among_lanes(
    cx: Context, kind: SubgroupKind, *operands: SSAValue, to: Scalar | None = None
) -> SSAValue:
    type_ = ir_type(to or type_of(operands[0]))
    return cx.b.add(ops.SubgroupOp, operands, (type_,), kind=kind).results[0]


def exchanged_type(real: Scalar) -> Scalar:
    """The type in which invocations exchange a real number: narrow ones go through 32 bits."""
    narrow = {"f": "float32", "i": "int32"}.get(real.kind, "uint32")
    return strong(real) if real.size >= 4 and real.kind != "b" else Scalar(narrow)


def operand_of(cx: Context, kind: SubgroupKind, value: Value, name: str) -> Num:
    """The operand of a sum, a minimum or a maximum, in the type of the result."""
    type_ = expect_number(cx, value, name)
    is_extremum = kind in (SubgroupKind.MIN, SubgroupKind.MAX)
    if is_extremum and type_.kind == "c":
        raise cx.error(f"{name} is not defined for complex numbers")
    return convert(cx, value, INT if type_.kind == "b" and not is_extremum else type_)


def _across(cx: Context, kind: SubgroupKind, number: Num, *rest: SSAValue) -> Num:
    """Emit a subgroup operation on each part of a number."""
    b, part = cx.b, strong(number.type.part)
    wide = exchanged_type(part)
    results = (_among_lanes(cx, kind, b.convert(half, wide), *rest) for half in number.parts)
    return Num(number.type, tuple(b.convert(result, part) for result in results))


def _arithmetic(kind: SubgroupKind) -> Callable[..., Value]:
    def handler(cx: Context, value: Value, /) -> Value:
        number = operand_of(cx, kind, value, f"subgroup.{kind}()")
        result, type_ = _across(cx, kind, number), number.type
        if kind in (SubgroupKind.MIN, SubgroupKind.MAX) and type_.kind == "f":
            has_nan = _among_lanes(cx, SubgroupKind.ANY, cx.b("isnan", number.value))
            return Num(type_, (cx.b("select", has_nan, math.nan, result.value),))
        return result

    return handler


for _kind in (kind for kind, row in SUBGROUP_OPERATIONS.items() if row.operation is not None):
    intrinsic(getattr(Subgroup, _kind))(_arithmetic(_kind))


@intrinsic(Subgroup.any)
def _any(cx: Context, condition: Value, /) -> Value:
    return Num(BOOL, (_among_lanes(cx, SubgroupKind.ANY, comparisons.truth(cx, condition)),))


@intrinsic(Subgroup.all)
def _all(cx: Context, condition: Value, /) -> Value:
    return Num(BOOL, (_among_lanes(cx, SubgroupKind.ALL, comparisons.truth(cx, condition)),))


@intrinsic(Subgroup.ballot)
def _ballot(cx: Context, condition: Value, /) -> Value:
    return Num(
        U64, (_among_lanes(cx, SubgroupKind.BALLOT, comparisons.truth(cx, condition), to=U64),)
    )


@intrinsic(Subgroup.ballot_words)
def _ballot_words(cx: Context, condition: Value, /) -> Value:
    truth = comparisons.truth(cx, condition)
    words = (
        _among_lanes(cx, SubgroupKind.BALLOT_WORD, truth, cx.b.constant(k), to=U32)
        for k in range(4)
    )
    return Tup(tuple(Num(U32, (word,)) for word in words))


@intrinsic(Subgroup.shuffle)
def _shuffle(cx: Context, value: Value, lane: Value, /) -> Value:
    if isinstance(value, Tup):
        return Tup(tuple(_shuffle(cx, item, lane) for item in value.items), value.cls)
    number = convert(cx, value, expect_number(cx, value, "subgroup.shuffle()"))
    return _across(cx, SubgroupKind.SHUFFLE, number, cx.b.index(as_index(cx, lane, "a lane")))


@intrinsic(Subgroup.broadcast)
def _broadcast(cx: Context, value: Value, lane: Value = FIRST_LANE, /) -> Value:
    return _shuffle(cx, value, lane)
