"""Finds the updates of an element that commute, such as `a[k] += v`.

An *update* loads an element, combines it with an operand, and stores it back, and nothing else uses
the old or the new value. The updates of an array give the same result in any order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from xdsl.ir import SSAValue

from cthreads.abi import Scalar
from cthreads.ir import ops
from cthreads.ir.analysis.aliasing import Aliasing
from cthreads.ir.builder import Builder
from cthreads.ir.effects import memory_written_by
from cthreads.ir.kinds import AtomicKind
from cthreads.ir.primitives import constant_of, definition
from cthreads.ir.rewrite import erase
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import defining_op, walk
from cthreads.ir.types import Number, VariableType, element_of, type_of, unsigned

_KINDS = {
    "add": AtomicKind.ADD,
    "sub": AtomicKind.ADD,
    "min": AtomicKind.MIN,
    "max": AtomicKind.MAX,
    "and": AtomicKind.AND,
    "or": AtomicKind.OR,
    "xor": AtomicKind.XOR,
}
COMMUTING = frozenset(_KINDS.values())


def depends_on_order(op: KernelOp) -> bool:
    """Whether an operation is an atomic whose outcome can depend on which round comes first."""
    if not isinstance(op, ops.AtomicOp):
        return False
    return op.kind.data not in COMMUTING or any(result.uses for result in op.results)


@dataclass(frozen=True, eq=False)
class Update:
    """One update. `chain` has its operations from the load on, without the store."""

    chain: tuple[KernelOp, ...]
    store: ops.StoreOp
    operation: str
    operand: SSAValue
    skips_nan: bool = False
    """Whether an operand that is NaN changes nothing, as in Python's `max(a[k], v)`."""
    is_exact: bool = True
    """False if the order matters for a NaN, as in Python's `max(v, a[k])`, or for an overflow."""

    @property
    def load(self) -> KernelOp:
        return self.chain[0]

    @property
    def kind(self) -> AtomicKind:
        return _KINDS[self.operation]

    def operand_at(self, b: Builder) -> SSAValue:
        """The operand in the array's type, and negated if it is subtracted."""
        scalar = element_of(self.store.array)
        operand = self.operand
        if self.operation in ("min", "max") and _can_clamp(type_of(operand), scalar):
            operand = b("min", b("max", operand, scalar.limits[0]), scalar.limits[1])
        operand = b.convert(operand, scalar)
        if self.skips_nan:
            neutral = b.constant(-inf if self.operation == "max" else inf, scalar)
            return b("select", b("eq", operand, operand), operand, neutral)
        if self.operation != "sub":
            return operand
        held = unsigned(scalar) if scalar.kind == "i" else scalar  # negating cannot overflow
        return b.convert(b("neg", b.convert(operand, held)), scalar)

    def neutral(self) -> Number:
        """The operand of a sum or an extreme that changes nothing."""
        scalar = element_of(self.store.array)
        low, high = (-inf, inf) if scalar.kind == "f" else scalar.limits
        zero = -0.0 if scalar.kind == "f" else 0  # 0.0 + -0.0 is 0.0
        return {"min": high, "max": low}.get(self.operation, zero)

    def applied(self, b: Builder, old: SSAValue, operand: SSAValue) -> SSAValue:
        """What a sum or an exact extreme makes of an element, given an `operand_at`."""
        if self.kind is AtomicKind.ADD or type_of(old).kind != "f":
            return b("add" if self.kind is AtomicKind.ADD else self.operation, old, operand)
        low, high = (old, operand) if self.operation == "max" else (operand, old)
        better = b("select", b("lt", low, high), operand, old)
        return better if self.skips_nan else b("select", b("ne", operand, operand), operand, better)

    def erase_rest(self) -> None:
        """Once the store has gone, remove what led to it."""
        for op in reversed(self.chain):
            erase(op)


def updates_in(loop: KernelOp, aliasing: Aliasing) -> Iterator[Update]:
    for op in walk(loop):
        if isinstance(op, ops.StoreOp) and (update := _update_ending_at(op, aliasing)):
            yield update


def _update_ending_at(store: ops.StoreOp, aliasing: Aliasing) -> Update | None:
    """The update that a store ends, if any. A sum may be computed in a wider type, as by NumPy."""
    new, *narrowing = _without_conversion(store.values[0])
    name, operands = definition(new)
    if name == "select" and type_of(new).kind == "f":
        return _extreme_ending_at(store, aliasing)
    if name not in _KINDS:
        return None
    is_narrowed_extreme = bool(narrowing) and name in ("min", "max")
    for old, operand in (operands, operands[::-1])[: 1 if name == "sub" else 2]:
        loaded, *widening = _without_conversion(old)
        load, values = defining_op(loaded), (loaded, *widening, new, *narrowing)
        if (
            _loads_element_of(load, store)
            and all(value.has_one_use() for value in values)
            and (not is_narrowed_extreme or _can_clamp(type_of(new), type_of(loaded)))
            and type_of(new).size >= type_of(loaded).size
            and _is_undisturbed(load, store, aliasing)
        ):
            chain = tuple(map(defining_op, values))
            return Update(chain, store, name, operand, is_exact=not is_narrowed_extreme)
    return None


def _can_clamp(wide: Scalar, narrow: Scalar) -> bool:
    return wide.kind == "i" and wide.size > narrow.size


def _extreme_ending_at(store: ops.StoreOp, aliasing: Aliasing) -> Update | None:
    """The update by `min` or `max` of floats, which are written as choices that say what NaN does.

    Python's is `second if first < second else first`. NumPy's takes `second` if that is NaN too.
    """
    new, *narrowing = _without_conversion(store.values[0])
    choice, nan_wins = [new], False
    test, second, first = definition(new)[1]
    name, tested = definition(test)
    if name == "ne" and list(tested) == [second, second] and definition(first)[0] == "select":
        choice, nan_wins = [test, first, new], True
        test, taken, first = definition(first)[1]
        name, tested = definition(test) if taken is second else ("", ())
    if name != "lt" or first is second or {*tested} != {first, second}:
        return None
    operation = "max" if tested[0] is first else "min"
    for old, operand in ((first, second), (second, first)):
        loaded, *widening = _without_conversion(old)
        values = [loaded, *widening, test, *choice, *narrowing]
        if nan_wins and old is first:  # the test for NaN is of the operand, so it may be shared
            values.remove(choice[0])
        chain = tuple(map(defining_op, values))
        if (
            _loads_element_of(chain[0], store)
            and all(use.operation in (*chain, store) for value in values for use in value.uses)
            and type_of(new).size >= type_of(loaded).size
            and _is_undisturbed(chain[0], store, aliasing)
        ):
            skips_nan = not nan_wins and old is first
            return Update(chain, store, operation, operand, skips_nan, nan_wins or skips_nan)
    return None


def _loads_element_of(op: KernelOp, store: ops.StoreOp) -> bool:
    return isinstance(op, ops.LoadOp) and list(op.args) == [store.array, *store.indices]


def _without_conversion(value: SSAValue) -> list[SSAValue]:
    """`[source, value]` for a conversion between floats, integers, or a bool and its byte."""
    name, operands = definition(value)
    form = name, *map(constant_of, operands[1:])
    if form in (("ne", 0), ("select", 1, 0)) and type_of(operands[1]).size == 1:
        return [operands[0], value]
    if name == "convert" and (type_of(operands[0]).kind == "f") == (type_of(value).kind == "f"):
        return [operands[0], value]
    return [value]


def _is_undisturbed(load: KernelOp, store: ops.StoreOp, aliasing: Aliasing) -> bool:
    """Whether the store follows the load with no write between that could be to its element."""
    op = load.next_op
    while op is not None and op is not store:
        for inner in walk(op):
            arrays = (a for a in memory_written_by(inner) if not isinstance(a.type, VariableType))
            is_near = any(aliasing.may_overlap(array, store.array) for array in arrays)
            if isinstance(inner, ops.LibraryCallOp) or (is_near and not _is_apart(inner, store)):
                return False
        op = op.next_op
    return op is store


def _is_apart(op: KernelOp, store: ops.StoreOp) -> bool:
    """Whether it stores to another element, as those of a row or a complex number's parts do."""
    if not isinstance(op, ops.StoreOp | ops.AtomicOp) or op.array is not store.array:
        return False
    pairs = zip(map(_with_offset, op.indices), map(_with_offset, store.indices), strict=False)
    return any(x[0] is y[0] and x[1] != y[1] for x, y in pairs)


def _with_offset(index: SSAValue) -> tuple[SSAValue | None, int]:
    """An index as a value, if it needs one, plus a constant."""
    if (number := constant_of(index)) is not None:
        return None, int(number)
    name, operands = definition(index)
    for base, term in (operands, operands[::-1]) if name == "add" else ():
        if (number := constant_of(term)) is not None:
            value, offset = _with_offset(base)
            return value, offset + int(number)
    return index, 0
