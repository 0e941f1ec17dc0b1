"""LIME, the container of ILDG files: typed records, each padded to eight bytes, in messages."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from cthreads.lattice.files.model import LatticeFileError
from cthreads.lattice.files.sites import size_of

MAGIC = bytes.fromhex("456789ab")
BEGINS_MESSAGE, ENDS_MESSAGE = 0x8000, 0x4000
_VERSION = 1
_HEADER = struct.Struct(">4s H H Q 128s")  # magic, version, flags, length, type
_MAX_RECORDS = 100_000


@dataclass(frozen=True)
class Record:
    type: str
    flags: int
    start: int
    length: int


def records(file: BinaryIO) -> list[Record]:
    """All the records of a file, each known to lie within it."""
    found, at, size = list[Record](), 0, size_of(file)
    while at < size:
        if len(found) == _MAX_RECORDS:
            raise LatticeFileError(f"it has more than {_MAX_RECORDS:,} records")
        file.seek(at)
        header = file.read(_HEADER.size)
        if not MAGIC.startswith(header[:4]):
            raise LatticeFileError(f"no LIME record starts at byte {at:,}, where one should")
        if len(header) < _HEADER.size:
            raise LatticeFileError(f"truncated in the header of the record at byte {at:,}")
        _, _, flags, length, name = _HEADER.unpack(header)
        record = Record(name.partition(b"\0")[0].decode("latin-1"), flags, file.tell(), length)
        if length > size - record.start:
            raise LatticeFileError(
                f"truncated: the record {record.type!r} takes {length:,} bytes, "
                f"but the file holds {size - record.start:,}"
            )
        found.append(record)
        at = record.start + length + -length % 8
    return found


@contextmanager
def record(file: BinaryIO, name: str, flags: int = 0) -> Iterator[None]:
    """Makes a record of what the block writes."""
    at = file.tell()
    start = file.seek(at + _HEADER.size)
    yield
    length = file.tell() - start
    file.seek(at)
    file.write(_HEADER.pack(MAGIC, _VERSION, flags, length, name.encode()))
    file.seek(start + length)
    file.write(bytes(-length % 8))
