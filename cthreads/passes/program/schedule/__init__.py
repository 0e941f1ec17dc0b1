"""`schedule`: splits a whole function into the host's part, and the kernels that it launches.

Needs IR after `parallelize`. Guarantees that the function itself touches no element of an array.

    for i "parallel" { y[i] = 2 * x[i] }        ->        launch "f.1"(n, x, y)

Sizes are known only at a call, so a loop gets each schedule that could suit it, and the host
chooses by estimated costs. A kernel is compiled only if it is launched.

| The loop | Runs as |
|---|---|
| Parallel, with any parallel loops tightly inside | A grid, with the contiguous axis along x |
| The same, with reductions | Partial results from each workgroup, and a kernel that merges them |
| The same, adding to a small array | A copy of that array in each workgroup's shared memory |
| Parallel, around other parallel loops over wide rows | A workgroup for each round |
| Parallel, around reductions down long columns | Several invocations for each column, and a merge |
| Several short parallel ones in a row | One workgroup |
| Sequential, around small parallel loops or none | One workgroup or one invocation, in pieces |
| Interchangeable | A grid, each invocation of which runs the loop, in pieces |
| Any other | On the host, which replays its launches where it can |

A number that a kernel leaves for later ones, or for the host, is kept in a *cell*: an element of a
small array on the device. The host fetches one only if it has to decide by it.

| Module | Job |
|---|---|
| `host` | Builds the host's part, and knows where each value is |
| `staging` | Which values the host can compute |
| `scheduler`, `parallel`, `sequential` | Walk the function, and choose the schedules |
| `costs` | The estimates by which the host chooses |
| `outlining`, `status` | Build a kernel from some operations; stop kernels after a fault |
| `spreading`, `merging`, `sharing` | Share a kernel's work among its invocations |
| `columns` | Shares each column's reduction among several invocations |
| `short_rows` | Finds the rows that a workgroup can keep in registers |
| `privatizing` | Gives each workgroup its own copy of a histogram |
"""

from __future__ import annotations

from dataclasses import dataclass

from cthreads.ir import ops
from cthreads.passes.program.base import AssumingProgramPass
from cthreads.passes.program.schedule.scheduler import schedule


@dataclass(frozen=True)
class SchedulePass(AssumingProgramPass):
    name = "schedule"
    max_workgroup: int = 1024

    def run(self, function: ops.EntryOp) -> None:
        schedule(function, self.max_workgroup, self.allows)
