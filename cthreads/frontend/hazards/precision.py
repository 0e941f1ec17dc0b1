"""Finds float32 results that Python would have worked out in float64, and that get 64 bits.

    out64[i] = a32[i] / b32[i]       NumPy's quotient of two int32 has 16 digits, and ours has 7
    out_i64[i] = int(a32[i] / b)     and so the integer can be off in its last digits
    out64[i] = dt * x64[i]           the `float` dt has been rounded already

The front end notes such results as it makes them. This follows them to where they are widened.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from cthreads.abi import Expr, Notice
from cthreads.frontend.hazards.dataflow import assignments_to, cell_read_by, sources_of, where_else
from cthreads.frontend.hazards.estimates import Estimates, formula
from cthreads.ir import ops
from cthreads.ir.locations import frames_of
from cthreads.ir.primitives import PrimitiveOp, definition
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op
from cthreads.ir.types import F32, F64, is_integer, is_number, type_of

MAX_EXACT = 2**24
"""A float32 holds every integer up to this size."""
_TO_INTEGER = ("convert", "floor", "ceil", "trunc", "rint", "add", "sub", "neg")
"""The steps that a quotient commonly takes on its way to an integer."""


def widening_notices(
    estimates: Estimates, widened: Sequence[tuple[SSAValue, Notice]]
) -> Iterator[Notice]:
    """The warnings for `float`s that meet a float64. That of `float(n)` needs a large `n`."""
    for value, notice in widened:
        room = _room_to_be_exact(estimates, value)
        if not isinstance(room, int):
            yield replace(notice, unless=room)
        elif room < 0:
            yield notice


def _room_to_be_exact(estimates: Estimates, value: SSAValue) -> Expr:
    """The condition that a float is an integer that was not rounded."""

    def is_copy(each: SSAValue) -> bool:
        cell = cell_read_by(each)
        return bool(cell and assignments_to(cell)) or definition(each)[0] == "neg"

    rooms: list[Expr] = []
    for source in sources_of([value], is_copy):
        if is_number(source.type) and type_of(source).kind == "f" and not is_copy(source):
            name, operands = definition(source)
            if name != "convert" or not is_integer(operands[0]):
                return -1
            size = estimates(operands[0]) | -estimates(operands[0])
            rooms.append(formula("+", MAX_EXACT, size.low))
    return formula("min", *rooms) if rooms else -1


def precision_notices(
    everything: Sequence[KernelOp],
    doubles_in_python: Collection[SSAValue],
    deliberate: Collection[SSAValue],
) -> Iterator[Notice]:
    visited = set(deliberate)

    def passes_on_rounding(value: SSAValue) -> bool:
        is_single = is_number(value.type) and type_of(value) == F32
        is_computed = isinstance(defining_op(value), PrimitiveOp | ops.CallOp | ops.GetOp)
        return is_single and is_computed and value not in visited

    for op in everything if doubles_in_python else ():
        if not isinstance(op, PrimitiveOp) or op.PRIMITIVE.name != "convert":
            continue
        if is_integer(op.result) and type_of(op.result).size == 8:
            yield from _rounded_quotients(op, doubles_in_python, deliberate)
        if type_of(op.result) != F64:
            continue
        sources = list(filter(passes_on_rounding, sources_of(op.args, passes_on_rounding)))
        visited.update(sources)
        if culprits := [value for value in sources if value in doubles_in_python]:
            origin = defining_op(culprits[-1])
            message = (
                "this is worked out in float32, with 7 digits, and only then becomes float64"
                f"{where_else(op, origin)}; widen an operand first with np.float64(...), or put "
                "np.float32(...) around the result if 7 digits will do"
            )
            yield Notice(message, frames_of(origin.location))


def _rounded_quotients(
    use: PrimitiveOp, doubles_in_python: Collection[SSAValue], deliberate: Collection[SSAValue]
) -> Iterator[Notice]:
    """The warning for a float32 quotient of a 32-bit element that becomes a 64-bit integer."""

    def passes_on_rounding(value: SSAValue) -> bool:
        is_step = cell_read_by(value) is not None or definition(value)[0] in _TO_INTEGER
        return is_step and value not in deliberate

    for value in sources_of(use.args, passes_on_rounding):
        name, operands = definition(value)
        is_suspect = name == "div" and value in doubles_in_python and value not in deliberate
        if is_suspect and any(map(_is_large_element, sources_of(operands[:1], passes_on_rounding))):
            message = (
                "this quotient is worked out in float32, with 7 digits, and only then becomes "
                f"{type_of(use.result)}{where_else(use, defining_op(value))}; divide with //, or "
                "widen an operand first with np.float64(...)"
            )
            yield Notice(message, frames_of(defining_op(value).location))


def _is_large_element(value: SSAValue) -> bool:
    is_element = isinstance(defining_op(value), ops.LoadOp) and cell_read_by(value) is None
    return is_element and is_integer(value) and type_of(value).size == 4
