"""The user's cache folder. It only ever saves time: whatever goes wrong with it is a miss.

It has a shelf, a subfolder, for each kind of entry. An entry is the SHA-256 digest of its name and
contents, and then the contents. It appears by renaming and never changes, so processes can share
the folder. Entries are code, so one that another user could have written is not read.
"""

from __future__ import annotations

import os
import re
import stat
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from cthreads.errors import GpuWarning

SHELVES = ("programs", "pipelines", "tunings")
LIMIT_VARIABLE = "CTHREADS_CACHE_MIB"
DEFAULT_LIMIT_MIB = 256

_DIGEST_BYTES = 32
_OURS = r"[0-9a-f]{64}(\.[0-9a-f]{16}\.draft)?"
"""The folder may be one that the user keeps other things in. Only such names are ever deleted."""
_DRAFT_SECONDS = 3600
"""A draft as old as this was left by a process that was killed."""
_SURVEYS_PER_LIMIT = 16
_FLAGS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)

_unsurveyed: dict[Path, int] = {}
"""For each folder, the bytes that this process has added since it last measured it."""


def cache_root() -> Path:
    """`CTHREADS_CACHE_DIR`, or else `cthreads` in the user's cache folder."""
    if chosen := os.environ.get("CTHREADS_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Caches"}.get(sys.platform, "~/.cache")
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser(usual), "cthreads")


def limit_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE, "").strip()
    if re.fullmatch(r"[0-9]{1,12}", text):
        return int(text) << 20
    if text:
        message = f"{LIMIT_VARIABLE} is {text!r}, not a whole number: using {DEFAULT_LIMIT_MIB}"
        warnings.warn(message, GpuWarning, stacklevel=1)
    return DEFAULT_LIMIT_MIB << 20


class Shelf:
    """Bytes by key. The keys of one kind of entry must cover the version of its format."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, key: bytes) -> Path:
        return self.folder / sha256(key).hexdigest()

    def load(self, key: bytes) -> bytes | None:
        path = self._path(key)
        try:
            with open(path, "rb", opener=open_private) as file:
                if not _is_trusted(os.fstat(file.fileno())):
                    return None
                digest, data = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        if digest != _digest(path, data):
            return None
        with suppress(OSError):
            os.utime(path)  # what was used longest ago is the first to go
        return data

    def save(self, key: bytes, data: bytes) -> None:
        path, root, limit = self._path(key), self.folder.parent, limit_bytes()
        if _DIGEST_BYTES + len(data) > limit:
            return
        draft = path.with_suffix(f".{os.urandom(8).hex()}.draft")
        try:
            for folder in root, self.folder:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(draft, "xb", opener=open_private) as file:
                file.write(_digest(path, data) + data)
            os.replace(draft, path)
        except OSError:
            pass
        finally:
            with suppress(OSError):
                draft.unlink()
        _unsurveyed[root] = _unsurveyed.get(root, limit) + _DIGEST_BYTES + len(data)
        if _unsurveyed[root] > limit // _SURVEYS_PER_LIMIT:
            _unsurveyed[root] = 0
            _shrink(root, limit - limit // _SURVEYS_PER_LIMIT)

    def files(self) -> Iterator[tuple[str, os.stat_result]]:
        """Its entries and drafts."""
        is_ours = re.compile(_OURS).fullmatch
        with suppress(OSError), os.scandir(self.folder) as found:
            for entry in found:
                with suppress(OSError):
                    if is_ours(entry.name) and not entry.is_dir(follow_symlinks=False):
                        yield entry.path, entry.stat(follow_symlinks=False)


def files_in(root: Path) -> list[tuple[str, os.stat_result]]:
    return [file for name in SHELVES for file in Shelf(root / name).files()]


def _shrink(root: Path, most: int) -> None:
    files = sorted(files_in(root), key=lambda file: file[1].st_mtime_ns)
    total, long_ago = sum(status.st_size for _, status in files), time.time() - _DRAFT_SECONDS
    for path, status in files:
        if total > most or (path.endswith(".draft") and status.st_mtime < long_ago):
            total -= status.st_size
            with suppress(OSError):
                os.unlink(path)


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags | _FLAGS, 0o600)


def _is_trusted(status: os.stat_result) -> bool:
    """Windows has neither owners nor modes here, and keeps a user's folders private by itself."""
    if not stat.S_ISREG(status.st_mode):
        return False
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _digest(path: Path, data: bytes) -> bytes:
    return sha256(path.name.encode() + data).digest()
