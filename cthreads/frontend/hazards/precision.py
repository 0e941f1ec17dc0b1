"""Finds float32 results that Python would have worked out in float64, and that become float64.

    out64[i] = a32[i] / b32[i]       NumPy's quotient of two int32 has 16 digits, and ours has 7

The front end notes such results as it makes them. This follows them to where they are widened.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from xdsl.ir import SSAValue

from cthreads.abi import Notice
from cthreads.frontend.hazards.dataflow import sources_of, where_else
from cthreads.ir import ops
from cthreads.ir.locations import frames_of
from cthreads.ir.primitives import PrimitiveOp
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op
from cthreads.ir.types import F32, F64, is_number, type_of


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
