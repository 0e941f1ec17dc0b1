"""Compiled results in the disk cache.

What a compilation reads is known only once it has run, so no key can name it beforehand. Instead
an entry holds the trace of those reads as a line of JSON, and then the result. A look-up replays
the trace. If an answer differs, that answer leads to the key of the next entry to try. So each
state of a kernel's constants has an entry of its own, and no entry is ever updated.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.util import find_spec

from cthreads.compiler.collector import no_collection
from cthreads.disk_cache import Shelf, cache_root, open_private
from cthreads.lang.reads import Reader

_POLLS, _POLL_SECONDS = 1500, 0.02
_COMPILER = ("abi", "lang", "ir", "frontend", "passes", "codegen", "compiler")


def _releases(package: str) -> list[str]:
    """The names of the metadata folders beside a package, such as `numpy-2.1.0.dist-info`.

    They give its version in far less time than importing it, or `importlib.metadata`, would take.
    """
    with suppress(OSError, ValueError):
        if (spec := find_spec(package)) and spec.origin:
            names = os.listdir(os.path.dirname(os.path.dirname(spec.origin)))
            return sorted(name for name in names if name.startswith(f"{package}-"))
    return []


@cache
def _compiler_digest() -> bytes:
    """Of the compiler's source and what it runs on, so that no upgrade meets old entries."""
    digest = hashlib.sha256(ascii((sys.version, _releases("numpy"), _releases("xdsl"))).encode())
    package = os.path.dirname(os.path.dirname(__file__))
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


def obtain(
    key: str, reader: Reader, make: Callable[[], bytes], *, force: bool = False
) -> tuple[bytes, bool]:
    """The result for things as they are now, and whether it had to be made.

    `make` must read through `reader`, which in either case ends up with the result's trace.
    """
    key, found = _search(key, reader)
    if found is not None and not force:
        return found, False
    with _turn(key):
        key, found = _search(key, reader)
        if found is not None and not force:
            return found, False
        with no_collection():
            result = make()
        if reader.is_serializable:
            _shelf().save(key.encode(), json.dumps(reader.steps).encode() + b"\n" + result)
    return result, True


def _search(key: str, reader: Reader) -> tuple[str, bytes | None]:
    """The entry whose trace holds, or else the key under which that entry belongs."""
    while (entry := _shelf().load(key.encode())) is not None:
        trace, _, result = entry.partition(b"\n")
        if (difference := reader.replay(json.loads(trace))) is None:
            return key, result
        key = key_for(key, difference)
    return key, None


@contextmanager
def _turn(key: str) -> Iterator[None]:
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
