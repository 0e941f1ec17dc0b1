"""The dialect as xDSL sees it, and reading and writing its text."""

from __future__ import annotations

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import Dialect
from xdsl.parser import Parser
from xdsl.printer import Printer

from cthreads.ir import ops
from cthreads.ir.primitives import PRIMITIVE_OPS
from cthreads.ir.syntax import KernelOp
from cthreads.ir.types import ArrayType, NumberAttr, NumbersAttr, VariableType

_OPS = [
    op
    for op in vars(ops).values()
    if isinstance(op, type) and issubclass(op, KernelOp) and "name" in vars(op)
]

Kernel = Dialect(
    "kernel", [*_OPS, *PRIMITIVE_OPS.values()], [ArrayType, VariableType, NumberAttr, NumbersAttr]
)


def new_context() -> Context:
    context = Context()
    context.load_dialect(Builtin)
    context.load_dialect(Kernel)
    return context


def parse_module(text: str, name: str = "<ir>") -> ModuleOp:
    return Parser(new_context(), text, name).parse_module()


def module_text(module: ModuleOp, *, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"
