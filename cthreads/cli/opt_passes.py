"""The passes that `cthreads-opt -p` names, for kernels and for whole functions."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial

from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from cthreads import abi
from cthreads.cli.opt_inputs import Loaded, UsageError, whole_functions_of
from cthreads.ir.preconditions import parse_condition
from cthreads.passes import PASSES, default_pipeline
from cthreads.passes.base import AssumingPass
from cthreads.passes.expand_math import ExpandMathPass
from cthreads.passes.lower_abi import LowerAbiPass
from cthreads.passes.lower_arrays import LowerArraysPass
from cthreads.passes.printers import (
    PRINTERS,
    PrinterPass,
    PrintFormsPass,
    PrintProofsPass,
    PrintSlicesPass,
)
from cthreads.passes.program import program_pipeline
from cthreads.passes.program.lower_updates import LowerUpdatesPass
from cthreads.passes.program.phases import splitting_pipeline
from cthreads.passes.program.printers import FUNCTION_PRINTERS

_XDSL_PASSES: dict[str, type[ModulePass]] = {
    "cse": CommonSubexpressionElimination,
    "dce": DeadCodeElimination,
}
"""These know nothing of the dialect but its traits."""
_LOWERINGS: tuple[type[ModulePass], ...] = (LowerArraysPass, ExpandMathPass, LowerAbiPass)
"""The passes that a command line may leave out, in the pipeline's order."""
_FOR_FUNCTIONS = (
    *map(type, program_pipeline()),
    LowerUpdatesPass,
    *FUNCTION_PRINTERS,
    *(PrintFormsPass, PrintProofsPass, PrintSlicesPass),
    *_XDSL_PASSES.values(),
)

_Default = Callable[..., list[ModulePass]]
"""Gives the pipeline that `default` stands for, from its options."""


def for_kernels(text: str, target: abi.Target) -> list[ModulePass]:
    """A pass on whole functions may be among them, and does nothing."""
    return _with_lowerings(_parsed(text, partial(default_pipeline, target=target)), target)


def for_grid_barriers(text: str, target: abi.Target) -> list[ModulePass]:
    """For a kernel that has them, `default` ends with the split into phases."""
    return _with_lowerings(_parsed(text, splitting_pipeline), target)


def for_functions(text: str, target: abi.Target, loaded: Loaded) -> list[ModulePass]:
    """A pass that only kernels can take is refused."""
    default = partial(program_pipeline, denied=loaded.denied, target=target)
    passes = _parsed(text, default, loaded.denied)
    for step in passes:
        if not isinstance(step, _FOR_FUNCTIONS):
            name = whole_functions_of(loaded.module)[0].sym_name.data
            raise UsageError(
                f"{step.name} works on kernels, and {name} is a whole function; "
                "choose one of the kernels that it launches with --kernel"
            )
    return passes


def still_needed(done: Sequence[ModulePass], target: abi.Target) -> list[ModulePass]:
    """The rest of the kernels' default pipeline. Every pass is harmless to repeat."""
    whole = default_pipeline(target=target)
    is_prefix = [step.name for step in done] == [step.name for step in whole[: len(done)]]
    return whole[len(done) :] if is_prefix else whole


def listing() -> str:
    """Each pass with the first sentence that describes it, and its options."""
    lines = [
        f"{'default':24}For a kernel: the passes down to verify, in this order.",
        f"{'':24}For a whole function: {', '.join(step.name for step in program_pipeline())}.",
        f"{'':24}With sync_grid(): {', '.join(step.name for step in splitting_pipeline())}.",
    ]
    for name, kind in PASSES.items():
        is_printer = issubclass(kind, PrinterPass)
        about = vars(kind)["__doc__"] if is_printer else sys.modules[kind.__module__].__doc__
        summary = " ".join(str(about).split("\n\n")[0].split()).removeprefix(f"`{name}`: ")
        lines.append(f"{name:24}{summary[0].upper()}{summary[1:]}")
        if options := [each.name.replace("_", "-") for each in fields(kind)]:
            lines.append(f"{'':24}Options: {', '.join(options)}")
    lines += [f"{name:24}xDSL's own pass of this name." for name in _XDSL_PASSES]
    return "\n".join(lines)


def _parsed(text: str, default: _Default, denied: tuple[abi.Expr, ...] = ()) -> list[ModulePass]:
    passes = []
    try:
        for spec in parse_pipeline(text):
            if spec.name == "default":
                passes += default(**_options_of_default(spec))
            elif spec.name in _XDSL_PASSES:
                passes.append(_XDSL_PASSES[spec.name].from_spec(spec))
            elif spec.name in PASSES:
                passes.append(_with_options(spec, default(), denied))
            else:
                raise UsageError(
                    f"there is no pass {spec.name!r}; choose from default, "
                    + ", ".join([*PASSES, *_XDSL_PASSES])
                )
    except (ArgSpecParseError, IndexError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read the passes {text!r}: {error}") from None
    return passes


def _options_of_default(spec: ArgSpec) -> dict[str, object]:
    options: dict[str, object] = {}
    for key, given in spec.parameters.items():
        if key == "denied":
            options[key] = tuple(parse_condition(str(text)) for text in given)
        elif isinstance(given[0], int):
            options[key.replace("-", "_")] = given[0]
        else:
            raise ValueError("the options of `default` are integers, true or false")
    return options


def _with_options(
    spec: ArgSpec, whole: Sequence[ModulePass], denied: tuple[abi.Expr, ...]
) -> ModulePass:
    """A pass with its options in the whole pipeline, except those that the command line gives."""
    given = PASSES[spec.name].from_spec(spec)
    usual = next((step for step in whole if step.name == spec.name), given)
    if isinstance(usual, AssumingPass):
        usual = replace(usual, denied=denied)
    names = [key.replace("-", "_") for key in spec.parameters]
    return replace(usual, **{name: getattr(given, name) for name in names})


def _with_lowerings(passes: Sequence[ModulePass], target: abi.Target) -> list[ModulePass]:
    """Add each lowering that is not named, before the first pass that relies on it.

    A pass relies on those that come before it in the default pipeline. The analyses that the print
    passes show work on flat arrays.
    """
    order = [step.name for step in default_pipeline(target=target)]
    places = {name: order.index(name) for name in order}
    places.update({kind.name: places[LowerArraysPass.name] + 1 for kind in PRINTERS})
    missing = [kind for kind in _LOWERINGS if not any(isinstance(step, kind) for step in passes)]
    result: list[ModulePass] = []
    for step in passes:
        while missing and places[missing[0].name] < places.get(step.name, 0):
            result.append(missing.pop(0)())
        result.append(step)
    return result
