"""The `cthreads` and `cthreads-opt` commands."""
