"""The driver's compiled pipelines on disk, one entry for each module and driver."""

from __future__ import annotations

from pathlib import Path

from cthreads.disk_cache import Shelf

_HEADER_BYTES = 32
"""What Vulkan puts in an empty cache. Some drivers never store more."""


class PipelineStore:
    def __init__(self, folder: Path, driver_tag: bytes) -> None:
        self._shelf, self._tag = Shelf(folder), driver_tag

    def load(self, spirv: bytes) -> bytes:
        """What `save` was given for this module, or nothing."""
        return self._shelf.load(self._tag + spirv) or b""

    def save(self, spirv: bytes, data: bytes) -> None:
        if len(data) > _HEADER_BYTES:
            self._shelf.save(self._tag + spirv, data)
