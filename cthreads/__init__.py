"""Run Python on any GPU.

The API is `jit` and `prange`, the modules `gpu` and `sync`, and the libraries `autodiff`,
`algorithms` and `lattice`.
"""

import importlib
import opcode
import sys
from typing import TYPE_CHECKING

from cthreads.lang.ranges import prange
from cthreads.lang.structs import Threadable

__all__ = ["Threadable", "__version__", "gpu", "jit", "prange", "sync"]

__version__ = "0.4.0"

if TYPE_CHECKING:
    from cthreads import gpu, sync
    from cthreads.functions import jit
else:

    def __getattr__(name: str) -> object:
        """`cthreads.gpu` works after a bare `import cthreads`, and costs nothing until then."""
        if name in ("gpu", "sync"):
            return importlib.import_module(f"cthreads.{name}")
        if name == "jit":
            return importlib.import_module("cthreads.functions").jit
        if name == "Thread":
            # `from ... import` would replace an AttributeError's text, and `hasattr` needs one.
            caller = sys._getframe(1)
            is_import = opcode.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
            raise (ImportError if is_import else AttributeError)(
                "cthreads does not provide @Thread, the CPU side of the package that it follows: "
                "decorate the function with cthreads.jit, which runs it on the GPU"
            )
        raise AttributeError(f"module 'cthreads' has no attribute {name!r}")
