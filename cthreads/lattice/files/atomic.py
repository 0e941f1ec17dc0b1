"""Whole-file writes for lattice formats."""

from cthreads.drafts import StrPath, replacing, writable_target

__all__ = ["StrPath", "replacing", "writable_target"]
