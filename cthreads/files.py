"""Writing a file so that its name always leads to the old contents or to all of the new."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

__all__ = ["StrPath", "replacing", "writable_target"]

StrPath = str | os.PathLike[str]


def writable_target(path: StrPath) -> Path:
    """The file that `path` leads to. Long work can ask before it starts."""
    target, name = Path(os.path.realpath(path)), os.fspath(path)
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a directory", name)
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", name)
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such directory", os.path.dirname(name))
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise PermissionError(errno.EACCES, "Permission denied", name)
    return target


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place if the block ends without an exception."""
    target = writable_target(path)
    draft = target.with_name(f".cthreads-{secrets.token_hex(8)}.part")
    try:
        with open(draft, "x+b") as file:
            yield file
        with open(draft, "r+b") as file:  # opened again, since the block may have closed it
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
