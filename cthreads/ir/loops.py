"""Questions about loops."""

from __future__ import annotations

from cthreads.ir import ops
from cthreads.ir.primitives import constant_of
from cthreads.ir.types import I32


def constant_range(loop: ops.AnyLoopOp) -> range | None:
    """The values that a loop's counter takes, if they are constants."""
    bounds = [constant_of(value) for value in loop.args[:3]]
    if not isinstance(loop, ops.ForOp) or None in bounds or bounds[2] == 0:
        return None
    return range(*(int(bound or 0) for bound in bounds))


def counts_safely(loop: ops.ForOp) -> bool:
    """Whether the step is a constant that cannot carry the counter past the end of `int`."""
    stop, step = (constant_of(value) for value in loop.args[1:3])
    low, high = I32.limits
    return step in (1, -1) or (step is not None and stop is not None and low <= stop + step <= high)


def exit_branch(loop: ops.AnyLoopOp) -> ops.IfOp | None:
    """The `if` that ends a loop's body, when the loop goes on exactly if its first arm ran.

    This is the shape of `while c:` and of `if c: break`.
    """
    last = loop.repeat.prev_op
    return last if isinstance(last, ops.IfOp) and last.args[0] is loop.repeat.args[0] else None
