"""Run typed Python on any GPU. The API is in `cthreads.gpu` and `cthreads.sync`."""

import importlib
from typing import TYPE_CHECKING

from cthreads.lang.structs import Threadable

__all__ = ["Threadable", "__version__", "gpu", "sync"]

__version__ = "0.3.0"

if TYPE_CHECKING:
    from cthreads import gpu, sync
else:

    def __getattr__(name: str) -> object:
        """`cthreads.gpu` works after a bare `import cthreads`, and costs nothing until then."""
        if name in ("gpu", "sync"):
            return importlib.import_module(f"cthreads.{name}")
        raise AttributeError(f"module 'cthreads' has no attribute {name!r}")
