"""The index builtins: where an invocation sits in its launch."""

from __future__ import annotations


class IndexBuiltin:
    """Three integers, `.x`, `.y` and `.z`, that have a value only inside a kernel."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _read(self, axis: str) -> int:
        raise RuntimeError(
            f"{self.name}.{axis} has a value only in a launched kernel: "
            "run the function with gpu() or simulate()"
        )

    @property
    def x(self) -> int:
        return self._read("x")

    @property
    def y(self) -> int:
        return self._read("y")

    @property
    def z(self) -> int:
        return self._read("z")

    def __repr__(self) -> str:
        return self.name


GlobalIdx = IndexBuiltin("GlobalIdx")
"""This invocation's place in the grid: `BlockIdx * BlockDim + ThreadIdx`."""
ThreadIdx = IndexBuiltin("ThreadIdx")
"""This invocation's place in its workgroup."""
BlockIdx = IndexBuiltin("BlockIdx")
"""This workgroup's place among the workgroups."""
BlockDim = IndexBuiltin("BlockDim")
"""The number of invocations in a workgroup."""
GridDim = IndexBuiltin("GridDim")
"""The number of workgroups."""
