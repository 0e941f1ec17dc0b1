"""Our SPIR-V writer."""

from cthreads.codegen.emitter import Emitted, emit_module

__all__ = ["Emitted", "emit_module"]
