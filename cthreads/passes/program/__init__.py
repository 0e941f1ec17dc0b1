"""The passes on a whole function, and the order in which they run.

They end with a function for the host, and the kernels that it launches. Each of those then takes
the kernels' own pipeline.
"""

from __future__ import annotations

from xdsl.passes import ModulePass

from cthreads.abi import Expr, Target
from cthreads.passes.bounds import BoundsPass
from cthreads.passes.clean_up import CleanUpPass
from cthreads.passes.hoist_invariants import HoistInvariantsPass
from cthreads.passes.lower_exits import LowerExitsPass
from cthreads.passes.program.check_disjoint import CheckDisjointPass
from cthreads.passes.program.check_read_only import CheckReadOnlyPass
from cthreads.passes.program.differentiate import DifferentiatePass
from cthreads.passes.program.differentiate.races import RefuseRacesPass
from cthreads.passes.program.expose_reductions import ExposeReductionsPass
from cthreads.passes.program.fuse_loops import FuseLoopsPass
from cthreads.passes.program.interchange_loops import InterchangeLoopsPass
from cthreads.passes.program.narrow_integers import NarrowIntegersPass
from cthreads.passes.program.pad_temporaries import PadTemporariesPass
from cthreads.passes.program.parallelize import ParallelizePass
from cthreads.passes.program.release_arrays import ReleaseArraysPass
from cthreads.passes.program.remove_temporaries import RemoveTemporariesPass
from cthreads.passes.program.schedule import SchedulePass
from cthreads.passes.program.skew_loops import SkewLoopsPass
from cthreads.passes.program.unclamp_slices import UnclampSlicesPass
from cthreads.passes.promote_locals import PromoteLocalsPass
from cthreads.passes.validate import ValidatePass

_ANY_DEVICE = Target()


def program_pipeline(
    *, assume: bool = True, denied: tuple[Expr, ...] = (), target: Target = _ANY_DEVICE
) -> list[ModulePass]:
    """From the front end's output to a schedule. See `AssumingPass`."""
    return [
        ValidatePass(),
        LowerExitsPass(),
        PromoteLocalsPass(),
        CleanUpPass(),
        CheckReadOnlyPass(),
        CheckDisjointPass(),
        BoundsPass(assume, denied),
        NarrowIntegersPass(assume, denied),
        UnclampSlicesPass(assume, denied),
        HoistInvariantsPass(),
        ExposeReductionsPass(assume, denied),
        RefuseRacesPass(assume, denied),
        ParallelizePass(assume, denied),
        FuseLoopsPass(assume, denied),
        RemoveTemporariesPass(),
        DifferentiatePass(assume, denied),
        PadTemporariesPass(),
        InterchangeLoopsPass(assume, denied),
        SkewLoopsPass(assume, denied),
        SchedulePass(assume, denied, target.max_workgroup),
        ReleaseArraysPass(),
    ]
