"""Compiled programs in the disk cache. An entry is the JSON description, a newline and SPIR-V."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from cthreads import abi
from cthreads.disk_cache import Shelf, cache_root, open_private

_POLLS, _POLL_SECONDS = 1500, 0.02
_COMPILER = ("abi", "lang", "ir", "frontend", "passes", "codegen", "compiler")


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


def _shelf() -> Shelf:
    return Shelf(cache_root() / "programs")


def load(key: str) -> abi.Program | None:
    with suppress(ValueError):
        if entry := _shelf().load(key.encode()):
            description, _, spirv = entry.partition(b"\n")
            return abi.program_from(description, spirv)
    return None


def store(key: str, program: abi.Program) -> None:
    _shelf().save(key.encode(), abi.description_of(program).encode() + b"\n" + program.spirv)


@contextmanager
def turn(key: str) -> Iterator[None]:
    """Wait while another process compiles this entry, as all the ranks of an MPI job would.

    The lock is on one byte of a shared file. Without locks, or after half a minute, it goes ahead.
    """
    with ExitStack() as held:
        with suppress(ImportError, OSError):
            import fcntl

            cache_root().mkdir(mode=0o700, parents=True, exist_ok=True)
            file = held.enter_context(open(cache_root() / "turns", "ab", opener=open_private))
            for _ in range(_POLLS):
                with suppress(BlockingIOError, PermissionError):
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(key[:7], 16))
                    break
                time.sleep(_POLL_SECONDS)
        yield
