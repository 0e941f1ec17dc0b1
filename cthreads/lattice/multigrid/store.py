"""The file of a setup. It holds the columns of each level's P, from which all else follows.

    signature, version, length of the header      `PREFIX`
    header                                        JSON
    digest of all that                            SHA-256
    for each level and vector, a field            little-endian, split by parity
        and its digest                            SHA-256 of the digest before it, and the field

So every byte is under a digest, and the fields cannot change places.
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterable, Iterator
from io import BufferedReader
from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cthreads.files import StrPath, replacing
from cthreads.gpu import DeviceInfo
from cthreads.lattice import options, transfer
from cthreads.lattice.fields import Array
from cthreads.lattice.files import LatticeFileError
from cthreads.lattice.kernels.layout import SHORT_LINKS
from cthreads.lattice.memory import Memory
from cthreads.lattice.multigrid import plan
from cthreads.lattice.multigrid.plan import Extents, Step
from cthreads.lattice.wilson import Wilson

SIGNATURE, VERSION = b"cthreads multigrid\r\n", 1
PREFIX = struct.Struct(f"<{len(SIGNATURE)}sII")
MAX_HEADER, DIGEST = 1 << 16, 32


def gauge_digest(operator: Wilson, work: Memory) -> str:
    """Of the links' first two rows in complex64, so both precisions of a field have the same."""
    lattice, layouts = operator.lattice, (operator.layout, SHORT_LINKS)
    rows = transfer.converted(work, "links", lattice, operator.links, *layouts, np.complex64)
    host = transfer.download(lattice, rows, SHORT_LINKS)
    host += 0  # -0.0 becomes 0.0
    return hashlib.sha256(host.astype("<c8", copy=False).data).hexdigest()


def _digest(before: bytes, field: Array) -> bytes:
    digest = hashlib.sha256(before)
    digest.update(field.data)
    return digest.digest()


def write(
    path: StrPath, gauge: str, steps: tuple[Step, ...], dtype: str, fields: Iterable[Array]
) -> None:
    header = {
        "lattice": steps[0].extents,
        "gauge_sha256": gauge,
        "dtype": dtype,
        "blocks": [step.block for step in steps],
        "vectors": [step.vectors for step in steps],
    }
    text = json.dumps(header).encode()
    start = PREFIX.pack(SIGNATURE, VERSION, len(text)) + text
    with replacing(path) as file:
        file.write(start + (digest := hashlib.sha256(start).digest()))
        for field in fields:
            field = np.ascontiguousarray(field, field.dtype.newbyteorder("<"))
            file.write(field.data)
            file.write(digest := _digest(digest, field))


class Column(NamedTuple):
    level: int
    number: int
    field: Array


class Reader:
    """Making one checks the header, and that the file is as long as the header says."""

    def __init__(self, file: BufferedReader, name: str, shape: Extents, device: DeviceInfo) -> None:
        self._file, self._name = file, name
        header = self._header()
        try:
            self._gauge, made_for = header["gauge_sha256"], tuple(header["lattice"])
            self.dtype = options.complex_dtype(header["dtype"])
            if made_for == shape:
                blocks, vectors = header["blocks"], header["vectors"]
                self.steps = plan.steps(shape, blocks, vectors, len(blocks) + 1, device)
        except (KeyError, TypeError, ValueError) as error:
            self._refuse(f"has a header that makes no sense: {error!r}")
        if made_for != shape:
            self._refuse(f"was made for a lattice of {made_for}, not {shape}")
        self._start, size = file.tell(), os.fstat(file.fileno()).st_size
        wanted = self._start + sum(
            step.vectors * (prod(step.extents) * step.components * self.dtype.itemsize + DIGEST)
            for step in self.steps
        )
        if size != wanted:
            fault = "is truncated" if size < wanted else "is too long"
            self._refuse(f"{fault}: it has {size:,} bytes, but its header calls for {wanted:,}")

    def _refuse(self, fault: str) -> NoReturn:
        raise LatticeFileError(f"{self._name} {fault}") from None

    def _header(self) -> Any:
        prefix = self._file.read(PREFIX.size)
        if len(prefix) < PREFIX.size or not prefix.startswith(SIGNATURE):
            self._refuse("is not a multigrid setup")
        _, version, length = PREFIX.unpack(prefix)
        if version != VERSION:
            self._refuse(f"has format version {version}, but this release reads only {VERSION}")
        text = self._file.read(min(length, MAX_HEADER))
        self._first_digest = self._file.read(DIGEST)
        if hashlib.sha256(prefix + text).digest() != self._first_digest:
            self._refuse("is damaged: its header does not match its digest")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            self._refuse("has a header that is not JSON")

    def verify(self, gauge: str) -> None:
        """All of the file, a field at a time."""
        if gauge != self._gauge:
            self._refuse("was made for another gauge field")
        for _ in self.columns():
            pass

    def columns(self) -> Iterator[Column]:
        """Each field is overwritten by the next."""
        self._file.seek(self._start)
        digest = self._first_digest
        for level, step in enumerate(self.steps):
            *space, t = step.extents
            shape = 2, *((step.components,) if level else (4, 3)), *space, t // 2
            field = np.zeros(shape, self.dtype.newbyteorder("<"))
            for number in range(step.vectors):
                self._file.readinto(field.view(np.uint8).data)
                if (digest := _digest(digest, field)) != self._file.read(DIGEST):
                    self._refuse(
                        f"is damaged: vector {number} of level {level} does not match its digest"
                    )
                yield Column(level, number, field)
