"""What the passes share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from cthreads.ir.ops import EntryOp
from cthreads.ir.syntax import KernelOp
from cthreads.ir.traversal import entries_of, functions_of


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """Works on each kernel and each function."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            self.run(function)

    @abstractmethod
    def run(self, function: KernelOp) -> None: ...


@dataclass(frozen=True)
class KernelPass(ModulePass):
    """Works on each kernel."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for entry in entries_of(op):
            self.run(entry)

    @abstractmethod
    def run(self, entry: EntryOp) -> None: ...


@dataclass(frozen=True)
class AssumingPass(KernelPass):
    """May add launch preconditions: none unless `assume`, and never one of `denied`."""

    assume: bool = True
    denied: tuple[str, ...] = ()
