"""`work-around-driver`: rewrites what one driver would get wrong.

Needs expanded collectives. It runs after the last `clean-up`, which may make new constants.
Each option is the field of that name in `abi.Target`, which describes the fault.

    folds_zeros                 0.0           ->  convert(opaque(0))
                                x / y         ->  hide(x) / hide(y), unless they are constants
                                                  hide(x) is select(opaque(0) == 0, x, 1.0)
    drops_narrowings            convert: f16  ->  opaque(convert: f16)
    narrows_comparisons         x < y: si64   ->  unsigned(x ^ sign) < unsigned(y ^ sign)
    skips_integer_reductions    sum(n)        ->  native_shuffle(inclusive_sum(n), last_lane(true))
    exchanges_only_words        a subgroup operation on 64-bit integers  ->  several on words
    relaxes_atomics             an atomic load or store gets ordering="fence"
    suspends_at_fences          an atomic load or store gets ordering="processor"
    forgets_loop_results        a loop that can break gets exits_at_header
    cuts_loops                  a loop gets may_be_cut
    loads_for_idle_lanes        an array argument gets a vary_addresses
    ends_subgroups_at_rows      subgroup_count  ->  invocations / subgroup_size, rounded up
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import copysign, prod
from typing import Self

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, SSAValue

from cthreads.abi import Target
from cthreads.ir import ops
from cthreads.ir.builder import Builder
from cthreads.ir.kinds import AtomicOrdering, AtomicOrderingAttr, IdKind, SubgroupKind
from cthreads.ir.locations import error_at
from cthreads.ir.loops import exit_branch, never_breaks
from cthreads.ir.primitives import PRIMITIVE_OPS, PrimitiveOp, constant_of
from cthreads.ir.rewrite import erase, replace
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ops_in, walk
from cthreads.ir.types import BOOL, F16, I32, I64, INDEX, U32, U64, type_of
from cthreads.passes.base import FunctionPass

_SCANS = {
    SubgroupKind.SUM: SubgroupKind.INCLUSIVE_SUM,
    SubgroupKind.MIN: SubgroupKind.INCLUSIVE_MIN,
    SubgroupKind.MAX: SubgroupKind.INCLUSIVE_MAX,
}
"""For each reduction, the scan that ends with the same value."""


@dataclass(frozen=True)
class WorkAroundDriverPass(FunctionPass):
    name = "work-around-driver"
    folds_zeros: bool = False
    drops_narrowings: bool = False
    narrows_comparisons: bool = False
    skips_integer_reductions: bool = False
    exchanges_only_words: bool = False
    relaxes_atomics: bool = False
    suspends_at_fences: bool = False
    forgets_loop_results: bool = False
    cuts_loops: bool = False
    loads_for_idle_lanes: bool = False
    ends_subgroups_at_rows: bool = False

    @classmethod
    def for_target(cls, target: Target) -> Self:
        return cls(**{option.name: getattr(target, option.name) for option in fields(cls)})

    def run(self, function: KernelOp) -> None:
        if not any(vars(self).values()):
            return
        b, everything = Builder(function.blocks[0]), walk(function)
        if self.folds_zeros:
            _hide_zeros(b, everything)
        for op in everything:
            if isinstance(op, PrimitiveOp):
                self._primitive(b, op)
            elif type(op) is ops.SubgroupOp and self._is_faulty(op.kind.data, op.values[0]):
                replace(op, [self._across_lanes(b.before(op), op.kind.data, *op.values)])
            elif type(op) is ops.AtomicOp and op.orders_memory:
                self._order(op)
            elif isinstance(op, ops.AnyLoopOp):
                self._loop(op)
            elif type(op) is ops.BufferOp and self.loads_for_idle_lanes:
                assert op.next_op is not None
                b.before(op.next_op).add(ops.VaryAddressesOp, [op.result])
            elif type(op) is ops.IdOp and op.kind.data is IdKind.SUBGROUP_COUNT:
                self._count_subgroups(b, op, function)

    def _count_subgroups(self, b: Builder, count: ops.IdOp, function: KernelOp) -> None:
        """The driver's own count leaves out a last subgroup that is partly filled."""
        if self.ends_subgroups_at_rows and isinstance(function, ops.EntryOp):
            size = b.before(count).convert(b.id(IdKind.SUBGROUP_SIZE, 0), U32)
            others = b("quot", prod(function.workgroup_size) - 1, size)
            replace(count, [b.convert(b("add", others, 1), I32)])

    def _primitive(self, b: Builder, op: PrimitiveOp) -> None:
        match op.PRIMITIVE.name:
            case "convert" if self.drops_narrowings and type_of(op.results[0]) == F16:
                half = b.before(op).convert(op.args[0], F16)
                replace(op, [b("opaque", half)])
            case "lt" | "le" as order if self.narrows_comparisons and op.operand_type == I64:
                b.before(op)
                flipped = (b("bitcast", b("xor", x, I64.limits[0]), to=U64) for x in op.args)
                replace(op, [b(order, *flipped)])

    def _order(self, op: ops.AtomicOp) -> None:
        # A driver that suspends at a fence drops the subgroups that pass more fences than others.
        if self.suspends_at_fences:
            op.ordering = AtomicOrderingAttr(AtomicOrdering.PROCESSOR)
        elif self.relaxes_atomics:
            op.ordering = AtomicOrderingAttr(AtomicOrdering.FENCE)

    def _loop(self, loop: ops.AnyLoopOp) -> None:
        if self.cuts_loops:
            loop.may_be_cut = UnitAttr()
        if self.forgets_loop_results and not (isinstance(loop, ops.ForOp) and never_breaks(loop)):
            loop.exits_at_header = UnitAttr()

    def _is_faulty(self, kind: SubgroupKind, value: SSAValue) -> bool:
        is_skipped = self.skips_integer_reductions and kind in _SCANS
        return self._needs_words(value) or (is_skipped and type_of(value).kind in "iu")

    def _needs_words(self, value: SSAValue) -> bool:
        return self.exchanges_only_words and type_of(value) in (I64, U64)

    def _across_lanes(
        self, b: Builder, kind: SubgroupKind, value: SSAValue, *lane: SSAValue
    ) -> SSAValue:
        """Build a reduction, a scan or a shuffle from operations that the driver gets right."""
        if not self._is_faulty(kind, value):
            return b.add(ops.SubgroupOp, (value, *lane), [value.type], kind=kind).result
        if not self._needs_words(value):
            scanned = self._across_lanes(b, _SCANS[kind], value)
            true = b.constant(True, BOOL)
            last = b.add(ops.SubgroupOp, [true], [INDEX], kind=SubgroupKind.LAST_LANE).result
            return self._across_lanes(b, SubgroupKind.NATIVE_SHUFFLE, scanned, last)
        if lane:
            shuffled = (self._across_lanes(b, kind, word, *lane) for word in _words(b, value))
            return b("from_words", *shuffled, to=type_of(value))
        if kind in (SubgroupKind.MIN, SubgroupKind.MAX):
            return self._extreme_by_words(b, kind, value)
        if kind in (SubgroupKind.INCLUSIVE_MIN, SubgroupKind.INCLUSIVE_MAX):
            assert b.anchor is not None
            raise error_at(b.anchor, f'this driver has no "{kind}" of 64-bit integers')
        return self._sum_by_words(b, kind, value)

    def _sum_by_words(self, b: Builder, kind: SubgroupKind, value: SSAValue) -> SSAValue:
        """The low word is summed in halves, which leaves room for the carries of every lane."""
        scalar, (low, high) = type_of(value), _words(b, value)
        pieces = {0: b("and", low, 0xFFFF), 16: b("shr", low, 16), 32: high}
        first, second, third = (
            b("shl", b.convert(self._across_lanes(b, kind, piece), scalar), shift)
            for shift, piece in pieces.items()
        )
        return b("add", b("add", first, second), third)

    def _extreme_by_words(self, b: Builder, kind: SubgroupKind, value: SSAValue) -> SSAValue:
        """The high words decide, and then the low words of the lanes that tie."""
        scalar, (low, high) = type_of(value), _words(b, value)
        high = b.convert(high, I32 if scalar == I64 else U32)
        best_high = self._across_lanes(b, kind, high)
        neutral = U32.limits[1] if kind is SubgroupKind.MIN else 0
        best_low = self._across_lanes(b, kind, b("select", b("eq", high, best_high), low, neutral))
        return b("from_words", best_low, b.convert(best_high, U32), to=scalar)


def _words(b: Builder, value: SSAValue) -> tuple[SSAValue, SSAValue]:
    return b("low_word", value, to=U32), b("high_word", value, to=U32)


def _hide_zeros(b: Builder, everything: Sequence[KernelOp]) -> None:
    """Hide the constant float zeros, and the operands of divisions, which may turn out zero.

    A zero is made at its first use in each block. At the function's top, it would get the blame
    for needing a type that the device lacks.
    """
    zeros: dict[SSAValue, ops.ConstantOp] = {
        op.result: op for op in everything if type(op) is ops.ConstantOp and _is_zero(op)
    }
    divisions = [op for op in everything if type(op) is PRIMITIVE_OPS["native_div"]]
    if not zeros and not divisions:
        return
    unknown = b.before(ops_in(b.home)[0])("opaque", b.zero(U32))
    always = b("eq", unknown, 0)
    for division in divisions:
        b.before(division)
        division.operands = [
            b("select", always, x, 1.0) if constant_of(x) is None else x for x in division.args
        ]
    users = {use.operation for zero in zeros for use in zero.uses}
    hidden: dict[tuple[Block | None, SSAValue], SSAValue] = {}
    for op in [op for op in everything if op in users]:
        for k, operand in enumerate(op.args):
            if operand in zeros:
                if (key := (op.parent, operand)) not in hidden:
                    zero = b.before(_insertion_point(op)).convert(unknown, type_of(operand))
                    is_negative = copysign(1, zeros[operand].value.data) < 0
                    hidden[key] = b("neg", zero) if is_negative else zero
                op.operands[k] = hidden[key]
    for constant in zeros.values():
        erase(constant)


def _insertion_point(user: KernelOp) -> KernelOp:
    """Where to compute an operand. Nothing may come between a loop's exit branch and its end."""
    loop = user.parent_op()
    if isinstance(loop, ops.AnyLoopOp) and user is loop.end:
        return exit_branch(loop) or user
    return user


def _is_zero(constant: ops.ConstantOp) -> bool:
    return constant.value.data == 0 and type_of(constant.result).kind == "f"
