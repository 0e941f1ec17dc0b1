"""Runs the pipeline and remembers its results. With a warm cache, xDSL is never imported."""

from cthreads.compiler.cache import cache_root
from cthreads.compiler.kernel import Build, Kernel, Simulation

__all__ = ["Build", "Kernel", "Simulation", "cache_root"]
