"""HDF5, as PyQCU has it: one dataset named `data`, in the array's own layout.

We add Fletcher-32 checksums, and attributes: `cthreads_format`, the version of what we store, and
for links their `plaquette`.
"""

import math
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cthreads.lattice.fields import join_parity
from cthreads.lattice.files import averages
from cthreads.lattice.files.model import (
    LINK_AXES,
    Claim,
    Contents,
    Encoding,
    LatticeFileError,
    Links,
    stored_encoding,
)
from cthreads.lattice.files.sites import size_of

VERSION_KEY, VERSION = "cthreads_format", 1
_MAGIC = b"\x89HDF\r\n\x1a\n"
_CHUNK_ELEMENTS = 1 << 17


def library() -> Any:
    try:
        import h5py
    except ImportError:
        raise ImportError("HDF5 files need h5py: pip install 'cthreads[hdf5]'") from None
    return h5py


def recognises(start: bytes) -> bool:
    return start.startswith(_MAGIC)


def _check_stored(data: Any, file_bytes: int) -> None:
    """HDF5 would fill in what was never written, however much the dataset claims."""
    if data.chunks:
        chunks = math.prod(-(-n // c) for n, c in zip(data.shape, data.chunks, strict=True))
        is_whole = data.id.get_num_chunks() == chunks
    else:
        is_whole = not data.external and data.nbytes <= min(data.id.get_storage_size(), file_bytes)
    if not is_whole:
        raise LatticeFileError(f"its dataset has the shape {data.shape}, but holds less than that")


def read_array(file: BinaryIO) -> tuple[NDArray[Any], Encoding, bool, dict[str, Any]]:
    """The array, how it was stored, whether it had checksums, and its attributes."""
    h5py = library()
    try:
        with h5py.File(file, "r") as root:
            is_here = isinstance(root.get("data", getlink=True), h5py.HardLink)
            if not is_here or not isinstance(data := root["data"], h5py.Dataset):
                raise LatticeFileError(f"it has no dataset named 'data', only {list(root)[:8]}")
            attributes = dict(data.attrs)
            if not np.array_equal(version := attributes.pop(VERSION_KEY, VERSION), VERSION):
                raise LatticeFileError(
                    f"it has {VERSION_KEY} {version}, and this cthreads reads {VERSION}; upgrade it"
                )
            encoding = stored_encoding(data.dtype)
            _check_stored(data, size_of(file))
            try:
                array = data.astype(data.dtype.newbyteorder("="))[...]
            except OSError as error:
                cause = "failed checksum" if data.fletcher32 else "unreadable data"
                raise LatticeFileError(f"{cause}: {error}") from None
            return array, encoding, data.fletcher32, attributes
    except LatticeFileError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise LatticeFileError(f"damaged or truncated: {error}") from None


def write_array(
    file: BinaryIO, array: NDArray[Any], dtype: np.dtype[Any], attributes: Mapping[str, object]
) -> None:
    chunk = list(array.shape)
    for axis in range(array.ndim):
        chunk[axis] = min(chunk[axis], max(1, _CHUNK_ELEMENTS // math.prod(chunk[axis + 1 :])))
    # From the format of HDF5 1.10 on, the file's own structure has checksums too.
    with library().File(file, "w", libver=("v110", "v110")) as root:
        data = root.create_dataset("data", array.shape, dtype, chunks=tuple(chunk), fletcher32=True)
        for k, part in enumerate(array) if chunk[0] == 1 else [(..., array)]:
            data[k] = part.astype(dtype, copy=False)
        data.attrs.update({**attributes, VERSION_KEY: VERSION})


def read(file: BinaryIO) -> Contents:
    links, encoding, has_checksums, attributes = read_array(file)
    if links.ndim == 8 and links.shape[:4] == (2, *LINK_AXES):
        try:
            links = join_parity(links)
        except ValueError:
            raise LatticeFileError(
                f"its links are split by parity, but {links.shape} has an odd extent"
            ) from None
    if links.ndim != 7 or links.shape[:3] != LINK_AXES or not links.size:
        raise LatticeFileError(f"it holds the shape {links.shape}, not [3, 3, 4, X, Y, Z, T]")
    checksums = (Claim("checksum", "fletcher32", "fletcher32", True),) if has_checksums else ()
    stated = {"plaquette": str(attributes["plaquette"])} if "plaquette" in attributes else {}
    return Contents(links, encoding, checksums, stated)


def write(file: BinaryIO, links: Links, encoding: Encoding) -> None:
    write_array(file, links, encoding.dtype, {"plaquette": averages.plaquette(links)})
