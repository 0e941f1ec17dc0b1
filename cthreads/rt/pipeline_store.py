"""The driver's compiled pipelines on disk, one file for each module and driver.

Drivers trust what they are given, so a file is used only if its checksum holds. A file appears
by renaming and is never changed, so processes can share the folder. Any failure is a cache miss.
"""

from __future__ import annotations

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

_DIGEST_BYTES = 32
_HEADER_BYTES = 32
"""What Vulkan puts in an empty cache. Some drivers never store more."""


class PipelineStore:
    def __init__(self, folder: Path, driver_tag: bytes) -> None:
        self._folder, self._tag = folder, driver_tag

    def _path(self, spirv: bytes) -> Path:
        return self._folder / sha256(self._tag + spirv).hexdigest()

    def load(self, spirv: bytes) -> bytes:
        """What `save` was given for this module, or nothing."""
        path = self._path(spirv)
        try:
            stored = path.read_bytes()
        except OSError:
            return b""
        data = stored[_DIGEST_BYTES:]
        return data if stored[:_DIGEST_BYTES] == _digest(path, data) else b""

    def save(self, spirv: bytes, data: bytes) -> None:
        if len(data) <= _HEADER_BYTES:
            return
        path = self._path(spirv)
        draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        try:
            for folder in (self._folder.parent, self._folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_bytes(_digest(path, data) + data)
            os.replace(draft, path)
        except OSError:
            with suppress(OSError):
                draft.unlink()


def _digest(path: Path, data: bytes) -> bytes:
    return sha256(path.name.encode() + data).digest()
