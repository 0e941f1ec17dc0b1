"""The disk cache of compiled programs.

An entry is a SHA-256 digest of the rest, the program's JSON description, a newline and its SPIR-V.
The cache only ever saves time: an entry that cannot be read or written is compiled again.
"""

from __future__ import annotations

import hashlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from cthreads import abi

_DIGEST_BYTES = 32
_POLLS, _POLL_SECONDS = 1500, 0.02
_COMPILER = ("abi", "lang", "ir", "frontend", "passes", "codegen", "compiler")


def cache_root() -> Path:
    """`CTHREADS_CACHE_DIR`, or else `cthreads` in the user's cache folder."""
    if chosen := os.environ.get("CTHREADS_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Caches"}.get(sys.platform, "~/.cache")
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser(usual), "cthreads")


@cache
def _compiler_digest() -> bytes:
    """Of the compiler's own source, so that no edit or upgrade meets another's entries."""
    digest, package = hashlib.sha256(), os.path.dirname(os.path.dirname(__file__))
    for part in _COMPILER:
        for folder, _, files in sorted(os.walk(os.path.join(package, part))):
            for name in sorted(name for name in files if name.endswith(".py")):
                with open(os.path.join(folder, name), "rb") as file:
                    digest.update(file.read())
    return digest.digest()


def key_for(*parts: object) -> str:
    return hashlib.sha256(_compiler_digest() + ascii(parts).encode()).hexdigest()


def _path(key: str) -> Path:
    return cache_root() / "programs" / f"{key}.program"


def _digest(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def load(key: str) -> abi.Program | None:
    with suppress(OSError, ValueError):
        data = _path(key).read_bytes()
        payload = data[_DIGEST_BYTES:]
        if data[:_DIGEST_BYTES] == _digest(key, payload):
            description, _, spirv = payload.partition(b"\n")
            return abi.program_from(description, spirv)
    return None


@contextmanager
def turn(key: str) -> Iterator[None]:
    """Wait while another process compiles this entry, as all the ranks of an MPI job would.

    The lock is on one byte of a shared file. Without locks, or after half a minute, it goes ahead.
    """
    with ExitStack() as held:
        with suppress(ImportError, OSError):
            import fcntl

            cache_root().mkdir(mode=0o700, parents=True, exist_ok=True)
            file = held.enter_context(open(cache_root() / "turns", "ab"))
            for _ in range(_POLLS):
                with suppress(BlockingIOError, PermissionError):
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(key[:7], 16))
                    break
                time.sleep(_POLL_SECONDS)
        yield


def store(key: str, program: abi.Program) -> None:
    path = _path(key)
    draft = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}.draft")
    payload = abi.description_of(program).encode() + b"\n" + program.spirv
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        draft.write_bytes(_digest(key, payload) + payload)
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
