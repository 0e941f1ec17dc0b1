"""The passes, and the order in which they run."""

from __future__ import annotations

from xdsl.passes import ModulePass

from cthreads.abi import Expr, Target
from cthreads.passes.annotate_control_flow import AnnotateControlFlowPass
from cthreads.passes.bounds import BoundsPass
from cthreads.passes.check_uniformity import CheckUniformityPass
from cthreads.passes.choose_layouts import ChooseLayoutsPass
from cthreads.passes.clean_up import CleanUpPass
from cthreads.passes.emulate_narrow_numbers import EmulateNarrowNumbersPass
from cthreads.passes.even_loops import EvenLoopsPass
from cthreads.passes.expand_collectives import ExpandCollectivesPass
from cthreads.passes.expand_math import ExpandMathPass
from cthreads.passes.flatten import FlattenPass
from cthreads.passes.fuse_multiply_add import FuseMultiplyAddPass
from cthreads.passes.guess_shapes import GuessShapesPass
from cthreads.passes.hoist_invariants import HoistInvariantsPass
from cthreads.passes.legalize import LegalizePass
from cthreads.passes.legalize_floats import LegalizeFloatsPass
from cthreads.passes.lower_abi import LowerAbiPass
from cthreads.passes.lower_arrays import LowerArraysPass
from cthreads.passes.lower_checks import LowerChecksPass
from cthreads.passes.lower_division import LowerDivisionPass
from cthreads.passes.lower_exits import LowerExitsPass
from cthreads.passes.mask_returns import MaskReturnsPass
from cthreads.passes.merge_accesses import MergeAccessesPass
from cthreads.passes.narrow_barriers import NarrowBarriersPass
from cthreads.passes.pack_narrow_arrays import PackNarrowArraysPass
from cthreads.passes.place_barriers import PlaceBarriersPass
from cthreads.passes.printers import PRINTERS
from cthreads.passes.program import program_pipeline
from cthreads.passes.program.lower_updates import LowerUpdatesPass
from cthreads.passes.program.phases import SplitPhasesPass
from cthreads.passes.program.printers import FUNCTION_PRINTERS
from cthreads.passes.promote_locals import PromoteLocalsPass
from cthreads.passes.set_subgroup_sizes import SetSubgroupSizesPass
from cthreads.passes.skip_zeroing import SkipZeroingPass
from cthreads.passes.strip_mine import StripMinePass
from cthreads.passes.unroll import UnrollPass
from cthreads.passes.validate import ValidatePass
from cthreads.passes.verify import VerifyPass
from cthreads.passes.widen import WidenPass
from cthreads.passes.work_around_driver import WorkAroundDriverPass

__all__ = ["PASSES", "checking_pipeline", "default_pipeline"]

_ANY_DEVICE = Target()


def checking_pipeline(target: Target = _ANY_DEVICE) -> list[ModulePass]:
    """The passes that can refuse a kernel. All its variants share them."""
    return [
        SetSubgroupSizesPass(*target.subgroup_sizes, not target.lacks_subgroups),
        ValidatePass(),
        LowerExitsPass(),
        PromoteLocalsPass(),
        CleanUpPass(),
        CheckUniformityPass(),
        LowerArraysPass(),
        EvenLoopsPass(),
        MaskReturnsPass(),
        SkipZeroingPass(),
        PlaceBarriersPass(),
    ]


def default_pipeline(
    *,
    assume: bool = True,
    denied: tuple[Expr, ...] = (),
    max_workgroup: int | None = None,
    max_lanes: int = 4,
    target: Target = _ANY_DEVICE,
) -> list[ModulePass]:
    """From the front end's output to the emitter's input. See `AssumingPass` and `WidenPass`."""
    if max_workgroup is None:
        max_workgroup = target.max_workgroup
    return [
        *checking_pipeline(target),
        FuseMultiplyAddPass(),
        BoundsPass(assume, denied),
        UnrollPass(),
        GuessShapesPass(assume, denied),
        NarrowBarriersPass(),
        WidenPass(assume, denied, max_workgroup, max_lanes),
        StripMinePass(assume, denied),
        MergeAccessesPass(assume, denied),
        HoistInvariantsPass(),
        ExpandMathPass(),
        LowerAbiPass(),
        LowerChecksPass(),
        LegalizePass(target.calls_for_high_products),
        LowerDivisionPass(target.divides_exactly, target.refines_reciprocals),
        LegalizeFloatsPass(
            target.has_ieee_roots, target.rounds_unsigned_twice, target.loses_whole_signs
        ),
        PackNarrowArraysPass(target.emulated_types),
        EmulateNarrowNumbersPass(target.emulated_types),
        FlattenPass(),
        CleanUpPass(),
        ExpandCollectivesPass(target.adds_floats_atomically),
        WorkAroundDriverPass.for_target(target),
        ChooseLayoutsPass(),
        AnnotateControlFlowPass(),
        VerifyPass(),
    ]


PASSES: dict[str, type[ModulePass]] = {
    **{step.name: type(step) for step in (*default_pipeline(), *program_pipeline())},
    SplitPhasesPass.name: SplitPhasesPass,
    LowerUpdatesPass.name: LowerUpdatesPass,
    **{kind.name: kind for kind in (*PRINTERS, *FUNCTION_PRINTERS)},
}
"""All that `cthreads-opt` can run, by name."""
