"""What makes a module well formed, beyond the operand counts that xDSL checks.

xDSL accepts a use before its definition, so dominance is checked here, with the type rules.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue

from cthreads.ir import ops
from cthreads.ir.collectives import ATOMICS, VOTES, instruction_for
from cthreads.ir.locations import error_at
from cthreads.ir.preconditions import parse_condition
from cthreads.ir.primitives import PrimitiveOp, constant_of
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, functions_of, memory_of, ops_in
from cthreads.ir.types import (
    BOOL,
    I32,
    VECTOR_BYTES,
    VECTOR_WIDTHS,
    element_of,
    ir_type,
    is_number,
    type_of,
)


def verify_module(module: ModuleOp) -> None:
    functions = {op.sym_name.data: op for op in functions_of(module) if isinstance(op, ops.FuncOp)}
    for function in functions_of(module):
        if not isinstance(function, ops.EntryOp | ops.FuncOp):
            raise error_at(function, f"{function.name} must be inside a kernel or a function")
        _verify_block(function.body.block, set(), functions)


def _verify_block(block: Block, defined: set[SSAValue], functions: dict[str, ops.FuncOp]) -> None:
    local: list[SSAValue] = list(block.args)
    defined.update(local)
    for op in ops_in(block):
        if not isinstance(op, KernelOp):
            raise error_at(op, f"{op.name} is not in the kernel dialect")
        if not defined.issuperset(op.args):
            raise error_at(op, f"{op.name} uses a value that is not defined before it")
        for inner in op.blocks:
            _verify_block(inner, defined, functions)
        if problem := _problem(op, functions):
            raise error_at(op, f"{op.name} {problem}")
        local += op.results
        defined.update(op.results)
    defined.difference_update(local)


def _types(values: Sequence[SSAValue]) -> list[Attribute]:
    return [value.type for value in values]


def _problem(op: KernelOp, functions: dict[str, ops.FuncOp]) -> str | None:
    match op:
        case PrimitiveOp():
            return _primitive_problem(op)
        case ops.ConstantOp():
            return _constant_problem(op)
        case ops.BufferOp() if op.access.data not in ("", "r", "w", "rw"):
            return 'needs an access among "", "r", "w" and "rw"'
        case ops.LoadOp() | ops.StoreOp():
            return _access_problem(op)
        case ops.AtomicOp() | ops.SubgroupOp():
            return _collective_problem(op)
        case ops.FragmentOp() if op.label.data not in ops.FRAGMENT_PARTS or len(op.shape.data) != 2:
            return f"needs a part among {', '.join(ops.FRAGMENT_PARTS)} and two lengths"
        case ops.FragmentAccessOp():
            return _fragment_access_problem(op)
        case ops.FragmentMultiplyAddOp():
            return _multiply_add_problem(op)
        case ops.GetOp() | ops.SetOp():
            if (*op.args, *op.results)[1].type != ir_type(element_of(op.args[0])):
                return "does not match its variable's type"
        case ops.IfOp():
            for end in map(ops.terminator, op.blocks):
                if not isinstance(end, ops.YieldOp) or _types(end.args) != _types(op.results):
                    return "must yield its result types from both arms"
        case ops.AnyLoopOp():
            return _loop_problem(op)
        case ops.ExitOp():
            return _exit_problem(op)
        case ops.CallOp():
            if (callee := functions.get(op.callee.data)) is None:
                return f"names the unknown function {op.callee.data!r}"
            body = callee.body.block
            given = _types(op.args), _types(op.results)
            if given != (_types(body.args), _types(ops.terminator(body).args)):
                return "does not match the function's types"
        case ops.IdOp() if op.kind.data not in ops.ID_KINDS or op.axis.data not in range(3):
            return f"needs a kind among {', '.join(ops.ID_KINDS)} and an axis from 0 to 2"
        case ops.RequireOp():
            try:
                parse_condition(op.condition.data)
            except ValueError as error:
                return f"is malformed: {error}"
    return None


def _constant_problem(op: ops.ConstantOp) -> str | None:
    if not is_number(op.result.type):
        return "must give a number"
    scalar, value = type_of(op.result), op.value.data
    if scalar.kind == "f":
        return None
    low, high = (0, 1) if scalar == BOOL else scalar.limits
    return None if isinstance(value, int) and low <= value <= high else f"does not fit {scalar}"


def _primitive_problem(op: PrimitiveOp) -> str | None:
    row, operands = op.PRIMITIVE, op.args
    if len(operands) != row.arity or not all(is_number(v.type) for v in (*operands, *op.results)):
        return f"takes {row.arity} numbers"
    if row.name == "select":
        if type_of(operands[0]) != BOOL:
            return "needs an i1 condition"
        operands = operands[1:]
    scalar, result = type_of(operands[0]), type_of(op.results[0])
    if any(type_of(operand) != scalar for operand in operands):
        return "needs operands of one type"
    if row.instruction(scalar) is None:
        return f"is not defined for {scalar}"
    if row.result != "given":
        return None if result == row.result_type(scalar) else f"cannot give {result} for {scalar}"
    if result == BOOL or (row.name == "bitcast" and result.size != scalar.size):
        return f"cannot give {result} for {scalar}"
    return None


def _access_problem(op: ops.LoadOp | ops.StoreOp) -> str | None:
    values, memory = (*op.args[2:], *op.results), memory_of(op.args[0])
    is_too_long = len(values) > max(4, VECTOR_BYTES // element_of(op.args[0]).size)
    if len(values) not in (1, *VECTOR_WIDTHS) or is_too_long:
        return "moves 1, 2 or 4 elements, or 8 or 16 that fit in 16 bytes"
    if isinstance(memory, ops.FragmentOp):
        return "cannot reach into a fragment"
    if any(value.type != ir_type(element_of(op.args[0])) for value in values):
        return "does not match its array's element type"
    letter = "w" if isinstance(op, ops.StoreOp) else "r"
    allowed = memory.access.data if isinstance(memory, ops.BufferOp) else "rw"
    if letter not in ("r" if isinstance(memory, ops.TableOp) else allowed):
        return f"is not among the declared accesses of {memory.label.data!r}"
    return None


def _collective_problem(op: ops.AtomicOp | ops.SubgroupOp) -> str | None:
    is_atomic = isinstance(op, ops.AtomicOp)
    row = (ATOMICS if is_atomic else VOTES).get(op.kind.data)
    if row is None or len(op.args) != row.operands + 2 * is_atomic:
        return f"has no kind {op.kind.data!r} with {len(op.args)} operands"
    scalar = element_of(op.args[0]) if is_atomic else type_of(op.args[0])
    if not instruction_for(row.spirv, scalar.kind) or (scalar != BOOL and scalar.size < 4):
        return f"is not defined for {scalar}"
    if is_atomic and any(value.type != ir_type(scalar) for value in (*op.args[2:], *op.results)):
        return "does not match its array's element type"
    return None


def _fragment_access_problem(op: ops.FragmentAccessOp) -> str | None:
    array, _, fragment = op.args
    kinds = type(memory_of(array)), type(memory_of(fragment))
    if kinds != (ops.SharedOp, ops.FragmentOp) or array.type != fragment.type:
        return "needs a shared array and a fragment with one element type"
    steps = op.steps.data
    if len(steps) != 2 or min(steps) != 1 or max(steps) * element_of(array).size % VECTOR_BYTES:
        return "needs a step of one element and a step that is a multiple of 16 bytes"
    return None


def _multiply_add_problem(op: ops.FragmentMultiplyAddOp) -> str | None:
    fragments = [f for f in map(memory_of, op.args) if isinstance(f, ops.FragmentOp)]
    if [fragment.label.data for fragment in fragments] != ["sum", "left", "right"]:
        return "needs a sum, a left and a right fragment"
    total, (rows, depth), (inner, columns) = (fragment.shape.data for fragment in fragments)
    return None if (*total, depth) == (rows, columns, inner) else "needs shapes that match"


def _loop_problem(op: ops.AnyLoopOp) -> str | None:
    is_counted = isinstance(op, ops.ForOp)
    carried = _types(op.results)
    if not isinstance(op.body.block.last_op, ops.RepeatOp):
        return "must end with kernel.repeat"
    inputs, counter = (op.args[3:], [ir_type(I32)]) if is_counted else (op.args, [])
    if (
        _types(inputs) != carried
        or _types(op.repeat.values) != carried
        or _types(op.body.block.args) != counter + carried
    ):
        return "must carry the same types into, around and out of its body"
    return "has a step of zero" if is_counted and constant_of(op.args[2]) == 0 else None


def _exit_problem(op: ops.ExitOp) -> str | None:
    for outer in ancestors(op):
        if outer.results:
            return f"cannot leave a {outer.name} that has results"
        if isinstance(outer, ops.AnyLoopOp) and not isinstance(op, ops.ReturnOp):
            return None
        if isinstance(outer, ops.ScopeOp | ops.EntryOp) and isinstance(op, ops.ReturnOp):
            return None
        if isinstance(outer, ops.ScopeOp):
            break
    return "has nothing to leave"
