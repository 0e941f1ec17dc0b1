"""Gauge files built number by number from the formats' definitions, and NumPy's observables."""

import struct
import zlib
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

PUBLIC = Path(__file__).parents[2].parent / "shared" / "lattice"
PUBLIC_NAMES = {"milc": "lat.sample.l4444", "ildg": "lat.sample.l4444.ildg", "nersc": "nersc.l4444"}
PUBLIC_PLAQUETTE, PUBLIC_LINK_TRACE = 0.5948501589, 0.6467587374


def public(format):
    path = PUBLIC / PUBLIC_NAMES[format]
    if not path.exists():
        pytest.skip("MILC's sample configurations are not beside the checkout")
    return path


def haar_links(shape, dtype=np.complex128, seed=0):
    normal = np.random.default_rng(seed).normal(size=(2, 4, *shape, 3, 3))
    q, r = np.linalg.qr(normal[0] + 1j * normal[1])
    q = q * np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]
    q /= np.linalg.det(q)[..., None, None] ** (1 / 3)
    return np.ascontiguousarray(np.moveaxis(q, (-2, -1), (0, 1)), dtype)


def numpy_plaquette(links):
    u = np.moveaxis(links.astype(complex), (0, 1), (-2, -1))
    loops = [
        u[mu] @ np.roll(u[nu], -1, mu) @ (u[nu] @ np.roll(u[mu], -1, nu)).conj().mT
        for mu, nu in combinations(range(4), 2)
    ]
    return np.trace(loops, axis1=-2, axis2=-1).real.mean() / 3


def free_pion(shape, kappa):
    """From 1 / M(p) = (a - i gamma . b) / (a**2 + b**2), with antiperiodic time."""
    p = 2 * np.pi * (np.indices(shape).T + [0, 0, 0, 0.5]) / shape
    a, b = 1 - 2 * kappa * np.cos(p.T).sum(0), 2 * kappa * np.sin(p.T)
    parts = np.fft.ifftn(np.array([a, *b]) / (a**2 + (b**2).sum(0)), axes=(1, 2, 3, 4))
    return 12 * (abs(parts) ** 2).sum((0, 1, 2, 3))


def site_bytes(links, real, rows=3):
    """Each site's bytes, x fastest. `real` is a struct code, such as ">f"."""
    return [
        b"".join(
            struct.pack(real, number.real) + struct.pack(real, number.imag)
            for mu, row in np.ndindex(4, rows)
            for number in links[row, :, mu, x, y, z, t]
        )
        for t, z, y, x in np.ndindex(links.shape[:2:-1])
    ]


def words(data, order):
    return struct.unpack(f"{order}{len(data) // 4}I", data)


def rotated_sums(values):
    sums = [0, 0]
    for index, value in enumerate(values):
        for k, turn in enumerate((index % 29, index % 31)):
            sums[k] ^= (value << turn | value >> 32 - turn) & 0xFFFFFFFF
    return sums


def milc_file(links, order="<"):
    data = b"".join(site_bytes(links, order + "f"))
    sums = rotated_sums(words(data, order))
    return struct.pack(order + "5i64si2I", 20103, *links.shape[3:], b"today", 0, *sums) + data


def nersc_file(links, floats="IEEE32BIG", rows=3):
    order = ">" if floats.endswith("BIG") else "<"
    data = b"".join(site_bytes(links, order + ("f" if "32" in floats else "d"), rows))
    lines = [
        "BEGIN_HEADER",
        "DATATYPE = 4D_SU3_GAUGE" + "_3x3" * (rows == 3),
        *(f"DIMENSION_{k} = {n}" for k, n in enumerate(links.shape[3:], 1)),
        f"CHECKSUM = {sum(words(data, order)) % 2**32:08x}",
        f"LINK_TRACE = {np.trace(links).real.mean(dtype=float) / 3:.10f}",
        f"PLAQUETTE = {numpy_plaquette(links):.10f}",
        f"FLOATING_POINT = {floats}",
        "END_HEADER\n",
    ]
    return "\n".join(lines).encode() + data


def ildg_records(links, bits=32, rows=3):
    sites = site_bytes(links, ">f" if bits == 32 else ">d", rows)
    extents = "".join(f"<l{axis}>{n}</l{axis}>" for axis, n in zip("xyzt", links.shape[3:]))
    extents += "<rows>2</rows>" * (rows == 2)
    shape = (
        f"<ildgFormat><field>su3gauge</field><precision>{bits}</precision>{extents}</ildgFormat>"
    )
    sums = "<scidacChecksum><suma>{:x}</suma><sumb>{:x}</sumb></scidacChecksum>"
    return [
        ("ildg-format", shape.encode()),
        ("ildg-binary-data", b"".join(sites)),
        ("scidac-checksum", sums.format(*rotated_sums(map(zlib.crc32, sites))).encode()),
    ]


def lime_file(records):
    return b"".join(
        struct.pack(">IHHQ128s", 0x456789AB, 1, 0xC000, len(data), name.encode())
        + data
        + bytes(-len(data) % 8)
        for name, data in records
    )


def lime_records(data):
    """The type, version, flags and contents of each record."""
    while data:
        magic, version, flags, length, name = struct.unpack(">IHHQ128s", data[:144])
        assert magic == 0x456789AB
        yield name.rstrip(b"\0").decode(), version, flags, data[144 : 144 + length]
        data = data[144 + (length + 7) // 8 * 8 :]
