"""Finds integer arithmetic that can wrap and is only then given more bits.

    bits64[0] |= 1 << n              the shift has 32 bits, and the `|` has 64
    out32[i] = u8[i] - u8[i + 1]     the difference has 8 bits
    out_f32[i] = i * i               the product has less range than a float32

Arithmetic on indexes, lengths and parameters is reported at the launches whose values can make
it overflow. Arithmetic on data is reported if it overflows for `estimates.DATA` operands, but not
where it only becomes a float32, which has no more bits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from cthreads.abi import Expr, Notice
from cthreads.errors import Frame
from cthreads.frontend.hazards.dataflow import cell_read_by, sources_of, where_else
from cthreads.frontend.hazards.estimates import DATA, UNTRACED, Estimates, formula
from cthreads.frontend.promotion import widening
from cthreads.frontend.values import IntegerCall
from cthreads.ir import ops
from cthreads.ir.locations import frames_of
from cthreads.ir.primitives import PrimitiveOp, constant_of, definition
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op
from cthreads.ir.types import F32, I32, U32, U64, is_integer, type_of

_GROWING = {
    "add": ("sum", "{a} + {b}"),
    "sub": ("difference", "{a} - {b}"),
    "neg": ("negation", "-{a}"),
    "mul": ("product", "{a} * {b}"),
    "shl": ("shift", "{a} << {b}"),
    "pow": ("power", "{a} ** {b}"),
    "factorial": ("factorial", "math.factorial({a})"),
    "perm": ("count", "math.perm({a}, {b})"),
    "comb": ("count", "math.comb({a}, {b})"),
    "lcm": ("multiple", "math.lcm({a}, {b})"),
}
"""The primitives and `IntegerCall`s that can wrap, with a noun and an example for messages."""
_NEED_TRUE_VALUES = {
    **dict.fromkeys(("floordiv", "quot"), "is divided"),
    **dict.fromkeys(("lt", "le", "min", "max"), "is compared"),
}
"""Uses that show an 8- or 16-bit number to be a quantity, and not bits that are meant to wrap."""


@dataclass(frozen=True)
class _Suspect:
    """An operation that can wrap before its result is widened."""

    name: str
    message: str
    frames: tuple[Frame, ...]
    room: Expr
    """The condition under which it does not wrap."""


def width_notices(
    entry: ops.EntryOp,
    everything: Sequence[KernelOp],
    deliberate: Collection[SSAValue],
    calls: Mapping[SSAValue, IntegerCall],
) -> list[Notice]:
    """At most one warning for each line of arithmetic."""
    # The two kinds of use, each with its estimates and the values that it has already checked.
    with_data = Estimates(entry, calls, DATA), set[SSAValue]()
    without_data = Estimates(entry, calls, UNTRACED), set[SSAValue]()
    by_line: dict[tuple[str, int], list[_Suspect]] = defaultdict(list)
    for use, operand, event in _late_uses(everything):
        gains_only_range = (type_of(operand), type_of(use.result)) == (I32, F32)
        estimates, visited = without_data if gains_only_range else with_data
        for value, name in _arithmetic_behind(operand, deliberate, calls, visited):
            room = estimates.unwrapped(value).room_in(type_of(value))
            if (isinstance(room, int) and room >= 0) or _is_idiom(value, use):
                continue
            frames = frames_of(defining_op(value).location)
            suspect = _Suspect(name, _message(value, name, use, event), frames, room)
            by_line[frames[-1].file, frames[-1].line].append(suspect)
    return list(map(_notice, by_line.values()))


def _notice(suspects: Sequence[_Suspect]) -> Notice:
    """The one warning for a line's suspects: that of the first which can wrap at any launch.

    If all depend on the launch, it is given when any of them can wrap. It then names a product, a
    shift or a power in preference to a sum, since those grow faster.
    """
    if certain := [suspect for suspect in suspects if isinstance(suspect.room, int)]:
        return Notice(certain[0].message, certain[0].frames)
    blamed = min(suspects, key=lambda suspect: suspect.name in ("add", "sub"))
    return Notice(blamed.message, blamed.frames, formula("min", *(s.room for s in suspects)))


def _late_uses(everything: Sequence[KernelOp]) -> Iterator[tuple[PrimitiveOp, SSAValue, str]]:
    """The uses of integers that come too late to undo a wrap, and what happens in each."""
    for op in everything:
        if not isinstance(op, PrimitiveOp) or not is_integer(op.args[0]):
            continue
        name, source, target = op.PRIMITIVE.name, type_of(op.args[0]), type_of(op.result)
        is_narrow = source.size < 4
        gains_range = target.kind == "f" and (is_narrow or (source, target) == (I32, F32))
        if name == "convert" and (target.size > source.size or gains_range):
            yield op, op.args[0], f"becomes {target}"
        elif is_narrow and name in _NEED_TRUE_VALUES:
            for operand in op.args:
                yield op, operand, _NEED_TRUE_VALUES[name]
        elif is_narrow and name in ("mod", "rem") and not _is_power_of_two(op.args[1]):
            yield op, op.args[0], "is divided"
        elif is_narrow and name == "shr" and definition(op.args[0])[0] in ("add", "mul"):
            yield op, op.args[0], "is shifted right"  # `(a + b) >> 1`


def _is_power_of_two(value: SSAValue) -> bool:
    number = constant_of(value)
    return number is not None and int(number).bit_count() == 1


def _arithmetic_behind(
    operand: SSAValue,
    deliberate: Collection[SSAValue],
    calls: Mapping[SSAValue, IntegerCall],
    visited: set[SSAValue],
) -> list[tuple[SSAValue, str]]:
    """The operations, not yet `visited`, whose wrapping would change an operand, with names."""

    def passes_on_wraps(value: SSAValue) -> bool:
        if value in visited or value in deliberate or not is_integer(value):
            return False
        name, operands = calls.get(value) or definition(value)
        if name == "and" and constant_of(operands[1]) is not None:
            return False  # a mask keeps only bits that wrapping leaves right
        if type_of(value) == U32:  # hashes wrap on purpose, so look no further than the last step
            return value is operand and name in ("mul", "shl", "select", "pow")
        return name not in ("", "convert", "bitcast") or cell_read_by(value) is not None

    sources = sources_of([operand], lambda value: value not in calls and passes_on_wraps(value))
    found = list(filter(passes_on_wraps, sources))
    name, operands = definition(operand)
    if type_of(operand) == U32 and found and name == "select":  # a shift, guarded for long counts
        found = [value for value in operands if definition(value)[0] == "shl"]
    visited.update(found)
    named = ((value, (calls.get(value) or definition(value))[0]) for value in reversed(found))
    return [(value, name) for value, name in named if name in _GROWING]


def _is_idiom(value: SSAValue, use: PrimitiveOp) -> bool:
    """Whether arithmetic has one of the forms that are common, and safe where they are used."""
    name, operands = definition(value)
    if name == "neg":  # only the least signed integer has no negation
        return type_of(value).kind == "i"
    if name not in ("add", "sub"):
        return False
    if type_of(value).size < 4:  # `c - 48 < 10`, and `counts[label - 1]`
        is_test_or_index = use.PRIMITIVE.name in ("lt", "le") or "wrap" in _users(use.result)
        return is_test_or_index and constant_of(operands[1]) is not None
    is_halved = _users(value) <= {"floordiv", "shr"}
    return is_halved and all(map(cell_read_by, operands))  # `(low + high) // 2`


def _users(value: SSAValue) -> set[str]:
    return {use.operation.name.removeprefix("kernel.") for use in value.uses}


def _message(value: SSAValue, name: str, use: PrimitiveOp, event: str) -> str:
    (noun, example), type_, target = _GROWING[name], type_of(value), type_of(use.result)
    a, b = f"{widening(type_)}(a)", "b"
    if (type_, target) == (I32, U64):  # NumPy has no integer type for uint64 with a signed one
        a, b = "np.uint64(a)", "np.uint64(b)"
    elif (type_, target) == (I32, F32) and value is use.args[0] and name in ("mul", "pow"):
        a = "float(a)"
    event += where_else(use, defining_op(value))
    width = "32 bits" if type_.size == 4 else str(type_)
    return (
        f"this {noun} is worked out in {width}, and can wrap before it {event}; "
        f"widen an operand first, as in {example.format(a=a, b=b)}"
    )
