"""Run typed Python on any GPU. The API is in `cthreads.gpu` and `cthreads.sync`."""

from cthreads.lang.structs import Threadable

__all__ = ["Threadable", "__version__"]

__version__ = "0.3.0"
