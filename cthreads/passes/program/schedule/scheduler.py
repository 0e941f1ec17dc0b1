"""Walks a function in order, and gives each operation to the host or to a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Region, SSAValue

from cthreads.abi import Expr
from cthreads.ir import ops
from cthreads.ir.analysis.nests import is_parallel
from cthreads.ir.builder import Builder
from cthreads.ir.kinds import LoopOrder
from cthreads.ir.rewrite import require
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import ancestors, is_inside, is_scheduled, ops_in, walk
from cthreads.ir.types import I32, INDEX, type_of
from cthreads.passes.clean_up import clean_up
from cthreads.passes.program.base import allocate_private_arrays
from cthreads.passes.program.schedule.host import Cell, Host
from cthreads.passes.program.schedule.outlining import KernelBuilder
from cthreads.passes.program.schedule.parallel import ParallelLoop
from cthreads.passes.program.schedule.sequential import SequentialLoop, together_if_short
from cthreads.passes.program.schedule.short_rows import ShortRows
from cthreads.passes.program.schedule.staging import host_can_compute, is_arithmetic, is_pure
from cthreads.passes.program.schedule.status import stop_after_faults


def schedule(function: ops.EntryOp, max_workgroup: int, allows: Callable[[Expr], bool]) -> None:
    """Replace a function's body with the host's part, and put its kernels before it."""
    if is_scheduled(function):
        return
    allocate_private_arrays(function)
    scheduler = _Scheduler(host := Host(function, max_workgroup, ShortRows(function, allows)))
    scheduler.block(function.body.block)
    host.flush()
    host.b.add(ops.YieldOp)
    stop_after_faults(host, are_all_at_risk=scheduler.checks_on_device)
    old = function.detach_region(0)
    old.drop_all_references()
    function.add_region(Region(host.b.home))
    require(function, host.short_rows.needed)
    assert function.parent is not None
    for entry, _ in host.launches:
        function.parent.insert_op_before(entry, function)
    clean_up(function)


class _Scheduler:
    def __init__(self, host: Host) -> None:
        self._host, self._staging = host, host.staging
        host.launch_pending = self._launch_pending
        self.checks_on_device = False
        """Whether a kernel makes a check that the rest of the function relies on."""

    def block(self, block: Block) -> None:
        """Schedule all but the terminator. Some operations may be left pending."""
        host, flat_loops = self._host, list[ops.ForOp]()
        for op in ops_in(block)[:-1]:
            if isinstance(op, ops.ForOp) and self._is_flat(op):
                flat_loops.append(op)
                continue
            if not is_pure(op):
                self._flat_loops(flat_loops)
                flat_loops = []
            host.b.location = op.location
            if is_pure(op):
                if isinstance(op, ops.OpenOp):  # no kernel can choose its own arrays
                    host.value(op.result)
                elif host_can_compute(op) and all(map(host.has, op.args)):
                    host.copy(op)
            elif self._is_for_host(op):
                host.flush_reports()
                for operand in _operands_from_outside(op):
                    host.value(operand)
                host.copy(op)
            elif isinstance(op, ops.AnyLoopOp):
                self._loop(op)
            elif self._staging.is_host_branch(op):
                self._branch(op)
            elif isinstance(op, ops.AllocateOp | ops.LibraryCallOp):
                self._with_host_operands(op)
            elif isinstance(op, ops.ResultOp):
                self._result(op)
            elif isinstance(op, ops.RequireOp):
                host.copy(op)
            else:
                host.pending.append(op)
        self._flat_loops(flat_loops)

    def _is_flat(self, loop: ops.ForOp) -> bool:
        """Whether it is a parallel loop with none inside, such as one along a boundary."""
        inner = (op for op in walk(loop)[1:] if isinstance(op, ops.AnyLoopOp | ops.AllocateOp))
        is_plain = is_parallel(loop) and not loop.results and not any(inner)
        return is_plain and all(map(self._host.is_at_hand, loop.bounds))

    def _flat_loops(self, loops: Sequence[ops.ForOp]) -> None:
        """Schedule consecutive flat loops. If they are short, one workgroup runs them all."""

        def one_by_one() -> None:
            for loop in loops:
                self._loop(loop)

        if len(loops) < 2:
            one_by_one()
        else:
            self._host.flush()
            together_if_short(self._host, loops, one_by_one)

    def _is_for_host(self, op: KernelOp) -> bool:
        """Whether it is a check, or only holds arithmetic, and the host has all its operands."""
        if not isinstance(op, ops.CheckOp) and not is_arithmetic(op):
            return False
        return all(map(self._host.is_at_hand, _operands_from_outside(op)))

    def _with_host_operands(self, op: KernelOp) -> None:
        for operand in op.args:
            self._host.value(operand)
        if isinstance(op, ops.LibraryCallOp):
            self._host.flush()
        self._host.copy(op)

    def _result(self, op: ops.ResultOp) -> None:
        """Set the result. A number from the device is returned as a handle of its cell."""
        host = self._host
        numbers = [v for v in op.args if v not in self._staging.handles and not host.has(v)]
        host.put_in_cells(numbers)
        operands = [
            host.handle_of(host.cell(v)) if v in numbers else host.value(v) for v in op.args
        ]
        host.b.location = op.location
        host.b.add(ops.ResultOp, operands, template=op.template.data)

    def _launch_pending(self, values: Sequence[SSAValue], cells: Sequence[Cell]) -> None:
        """Launch what has been set aside in one invocation, which also puts `values` in `cells`."""
        host = self._host
        if not host.pending and not values:
            return
        location = host.b.location
        pending, host.pending = host.pending, []
        kernel = KernelBuilder(
            host, pending[0].location if pending else location or host.function.location
        )
        for op in pending:
            kernel.add(op)
            self.checks_on_device |= any(isinstance(inner, ops.CheckOp) for inner in walk(op))
        kept = [
            result
            for op in pending
            for result in op.results
            if _is_used_later(result, pending, values)
        ]
        own_cells = host.new_cells([type_of(value) for value in kept])
        kernel.store([*cells, *own_cells], [kernel.value(value) for value in (*values, *kept)])
        kernel.launch((1, 1, 1), [1], "one invocation")
        host.places.cells.update(zip(kept, own_cells, strict=True))
        host.b.location = location

    def _deliver(self, values: Sequence[SSAValue], cells: Sequence[Cell | None]) -> list[SSAValue]:
        """End a block: values go to their cells, and the host gets those that have none."""
        pairs = list(zip(values, cells, strict=True))
        on_host = [self._host.value(value) for value, cell in pairs if cell is None]
        moving = [(v, cell) for v, cell in pairs if cell and self._host.places.cells.get(v) != cell]
        self._launch_pending([value for value, _ in moving], [cell for _, cell in moving])
        return on_host

    def _cells_for(self, values: Sequence[SSAValue], on_host: Sequence[bool]) -> list[Cell | None]:
        types = [type_of(value) for value, stays in zip(values, on_host, strict=True) if not stays]
        cells = iter(self._host.new_cells(types))
        return [None if stays else next(cells) for stays in on_host]

    def _place(
        self, values: Sequence[SSAValue], cells: Sequence[Cell | None], on_host: Sequence[SSAValue]
    ) -> None:
        places, rest = self._host.places, iter(on_host)
        for value, cell in zip(values, cells, strict=True):
            if cell:
                places.cells[value] = cell
            else:
                places.on_host[value] = next(rest)

    def _branch(self, op: KernelOp) -> None:
        host = self._host
        condition = host.value(op.args[0])
        host.flush()
        cells = self._cells_for(op.results, [*map(self._staging.is_on_host, op.results)])
        blocks = [Block(), Block()]
        for block, arm in zip(blocks, op.blocks, strict=True):
            with host.inside(block):
                self.block(arm)
                given = self._deliver(ops.terminator(arm).args, cells)
                host.b.add(ops.YieldOp, given)
        host.b.location = op.location
        branch = host.b.add(ops.IfOp, [condition], [value.type for value in given], blocks)
        self._place(op.results, cells, branch.results)

    def _loop(self, loop: ops.AnyLoopOp) -> None:
        host = self._host
        host.flush()
        if self._staging.is_host_only(loop):
            self._on_host(loop, None)
            return
        for op in walk(loop):  # its kernels need room for the arrays that it allocates
            for length in op.args if isinstance(op, ops.AllocateOp) else ():
                host.value(length)
        cells = host.new_cells([type_of(result) for result in loop.results])
        host.b.location = loop.location
        if isinstance(loop, ops.ForOp) and is_parallel(loop):
            ParallelLoop(host, loop, cells).schedule(lambda: self._on_host(loop, cells))
        else:
            SequentialLoop(host, loop, cells).schedule(lambda: self._on_host(loop, cells))
        host.places.cells.update(zip(loop.results, cells, strict=True))

    def _on_host(self, loop: ops.AnyLoopOp, results: Sequence[Cell] | None) -> None:
        """Have the host run a loop. If it has other schedules, all put their `results` in cells."""
        host, b, staging = self._host, self._host.b, self._staging
        bounds = host.fetch_bounds(loop) if isinstance(loop, ops.ForOp) else ()
        repeats = staging.can_repeat(loop)
        stays = [
            v in staging.handles or (staging.is_on_host(v) and not repeats) for v in loop.carried
        ]
        cells = self._cells_for(loop.carried, stays)
        counter = None
        if isinstance(loop, ops.ForOp) and repeats and loop.counter.uses:
            counter = _DeviceCounter(host, loop)
            initial = self._deliver([*loop.initial, counter.start], [*cells, counter.first_cell])
        else:
            initial = self._deliver(loop.initial, cells)
        count, initial = len(initial), [*initial, *(counter.handles if counter else ())]
        types = [value.type for value in initial]
        with host.inside(Block(arg_types=[INDEX, *types] if bounds else types)) as body:
            carried = body.args[len(body.args) - len(types) :]
            self._place(loop.carried, cells, carried)
            nexts, next_cells = list(loop.end.values), list(cells)
            if counter:
                nexts.append(counter.following)
                next_cells.append(counter.begin_round(carried[count:], bounds))
            elif isinstance(loop, ops.ForOp) and not repeats:
                host.places.on_host[loop.counter] = body.args[0]
            self.block(loop.body.block)
            b.location = loop.location
            goes_on, swapped = host.value(loop.end.condition), reversed(carried[count:])
            b.add(ops.LoopConditionOp, [goes_on, *self._deliver(nexts, next_cells), *swapped])
        b.location = loop.location
        if bounds:
            order = LoopOrder.REPEATED if repeats else LoopOrder.SEQUENTIAL
            copy: KernelOp = b.add(
                ops.OrderedForOp, [*bounds, *initial], types, [body], order=order
            )
        else:
            copy = b.add(ops.LoopOp, initial, types, [body])
        self._place(loop.results, cells, copy.results)
        if results is not None:
            self._deliver(loop.results, results)


class _DeviceCounter:
    """A loop's counter, kept on the device so that every round's launches are the same.

    It takes turns between two cells, whose `handles` the loop swaps. The launch that counts then
    conflicts with no other of its round, and needs no barrier of its own.
    """

    def __init__(self, host: Host, loop: ops.ForOp) -> None:
        self._host, self._counter, self.start = host, loop.counter, loop.start
        # At the start of the body, since the loop's other schedules look for a nest at its end.
        in_old = Builder(host.function.body.block).before(ops_in(loop.body.block)[0])
        self.following = in_old("add", loop.counter, loop.step)
        cells = [host.new_cells([I32])[0] for _ in range(2)]
        self.first_cell, whole = cells[0], [*map(host.b.index, (0, 1, 1))]
        views = (host.b.add(ops.ViewOp, [cell.array, *whole], [INDEX], rank=1) for cell in cells)
        self.handles = [view.result for view in views]

    def begin_round(self, handles: Sequence[SSAValue], bounds: Sequence[SSAValue]) -> Cell:
        """Place the counter in one cell, and give the other, which is for its next value."""
        b, places, types = self._host.b, self._host.places, [self.first_cell.array.type]
        arrays = (b.add(ops.OpenOp, [h], types, label="cells", dtype=I32.dtype) for h in handles)
        places.cells[self._counter], other = (Cell(each.result, 0, 1, I32) for each in arrays)
        places.guesses[self._counter] = b("shr", b("add", bounds[0], bounds[1]), 1)
        return other


def _operands_from_outside(op: KernelOp) -> list[SSAValue]:
    return [value for inner in walk(op) for value in inner.args if not is_inside(value, op)]


def _is_used_later(
    value: SSAValue, pending: Sequence[KernelOp], stored: Sequence[SSAValue]
) -> bool:
    """Whether a kernel other than that of the pending operations may need a value.

    A block's terminator does not, if that kernel is storing its operand.
    """
    values, seen = [value], {value}
    while values:
        source = values.pop()
        for user in (use.operation for use in source.uses):
            assert isinstance(user, KernelOp)
            if user in pending or any(outer in pending for outer in ancestors(user)):
                continue
            is_end = isinstance(user, ops.YieldOp | ops.LoopConditionOp | ops.ResultOp)
            if is_end and source in stored and user.parent is pending[0].parent:
                continue
            is_hosts = isinstance(user, ops.ViewOp | ops.OpenOp)
            if is_end or is_hosts or not is_pure(user) or user.parent is not pending[0].parent:
                return True
            values += (result for result in user.results if result not in seen)
            seen.update(user.results)
    return False
