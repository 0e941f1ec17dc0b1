"""`cthreads-opt`: runs passes on a kernel, and prints IR or SPIR-V. It needs no device."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError

from cthreads import abi, codegen
from cthreads.cli import opt_inputs
from cthreads.cli.opt_inputs import UsageError
from cthreads.codegen.tools import disassemble
from cthreads.compiler.pipeline import compiling, run_passes
from cthreads.errors import GpuCompileError
from cthreads.ir.dialect import module_text
from cthreads.ir.traversal import entries_of
from cthreads.ir.verifier import verify_module
from cthreads.passes import PASSES, default_pipeline

_DIAGNOSTICS = (GpuCompileError, DiagnosticException, ParseError)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cthreads-opt", description=__doc__)
    add = parser.add_argument
    add("file", metavar="FILE", help="a .py file, a .mlir file, or - for standard input")
    add("-p", "--passes", default="", help=f"comma-separated: default, {', '.join(PASSES)}")
    add("--emit", choices=("ir", "spirv", "spvasm"), default="ir", help="what to write")
    add("-o", "--output", metavar="OUT", help="write here instead of to standard output")
    add("--kernel", metavar="NAME", help="work on this kernel only")
    add("--driver", choices=abi.PROFILES, default="generic", help="compile with its workarounds")
    add("--matrix-unit", action="store_true", help="assume a device with 16x16x16 matrix units")
    add("--print-between-passes", action="store_true", help="also print the IR after each pass")
    add("--print-debuginfo", action="store_true", help="print source locations in the IR")
    add("--verify-diagnostics", action="store_true", help="print errors as output, and succeed")
    add("--split-input-file", action="store_true", help="treat the parts between ----- apart")
    return parser


def _pipeline(text: str, target: abi.Target) -> list[ModulePass]:
    passes = []
    try:
        for spec in parse_pipeline(text):
            if spec.name == "default":
                options = {key.replace("-", "_"): given for key, given in spec.parameters.items()}
                single = {k: v if k == "denied" else v[0] for k, v in options.items()}
                single = {"max_workgroup": target.max_workgroup, **single}
                passes += default_pipeline(**single, target=target)  # type: ignore[arg-type]
            elif spec.name in PASSES:
                passes.append(PASSES[spec.name].from_pass_spec(spec))
            else:
                raise UsageError(
                    f"there is no pass {spec.name!r}; choose from default, {', '.join(PASSES)}"
                )
    except (ArgSpecParseError, IndexError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read the passes {text!r}: {error}") from None
    return passes


def _still_needed(done: Sequence[ModulePass], target: abi.Target) -> list[ModulePass]:
    """The rest of the default pipeline. Every pass is harmless to repeat."""
    whole = default_pipeline(max_workgroup=target.max_workgroup, target=target)
    is_prefix = [step.name for step in done] == [step.name for step in whole[: len(done)]]
    return whole[len(done) :] if is_prefix else whole


def _process(module: ModuleOp, passes: Sequence[ModulePass], args: argparse.Namespace) -> bytes:
    pieces, target = [], abi.PROFILES[args.driver]
    module.verify()
    verify_module(module)
    for step in [*passes, *(_still_needed(passes, target) if args.emit != "ir" else ())]:
        run_passes(module, [step])
        module.verify()
        verify_module(module)
        if args.print_between_passes:
            pieces += [
                f"// IR after {step.name}:\n",
                module_text(module, locations=args.print_debuginfo),
            ]
    if args.emit == "ir":
        pieces.append(module_text(module, locations=args.print_debuginfo))
        return "".join(pieces).encode()
    if len(entries_of(module)) != 1:
        raise UsageError("SPIR-V needs exactly one kernel; choose it with --kernel")
    spirv = codegen.emit_module(module, target).spirv
    if args.emit == "spvasm":
        return "".join([*pieces, disassemble(spirv)]).encode()
    sys.stderr.write("".join(pieces))
    return spirv


def _run(args: argparse.Namespace) -> bytes:
    passes = _pipeline(args.passes, abi.PROFILES[args.driver])
    unit = abi.MatrixUnit(16, 16, 16, 32) if args.matrix_unit else None
    loaders = opt_inputs.modules_in(args.file, args.kernel, args.split_input_file, unit)
    if args.emit == "spirv" and len(loaders) != 1:
        raise UsageError("SPIR-V needs exactly one kernel; choose it with --kernel")
    outputs = []
    for load in loaders:
        try:
            with compiling():
                outputs.append(_process(load(), passes, args))
        except _DIAGNOSTICS as error:
            if not args.verify_diagnostics:
                raise
            outputs.append(f"{_message(error)}\n".encode())
    return b"// -----\n".join(outputs)


def _message(error: Exception) -> str:
    text = error.detail if isinstance(error, GpuCompileError) else str(error).strip()
    return "\n".join([f"error: {text}", *getattr(error, "__notes__", ())])


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        output = _run(args)
        if args.output:
            Path(args.output).write_bytes(output)
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(output)
    except (*_DIAGNOSTICS, UsageError, OSError) as error:
        print(_message(error), file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
