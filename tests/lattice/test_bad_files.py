"""A damaged file gets an error that names the cause, and never wrong links."""

import gzip
import io
import random
import re
import struct

import h5py
import numpy as np
import pytest

from cthreads.lattice import LatticeFileError, load_field, load_gauge, save_gauge
from tests.lattice import gauge_files as built

U = built.haar_links((2, 1, 3, 2), np.complex64)
MILC, NERSC, RECORDS = built.milc_file(U), built.nersc_file(U), built.ildg_records(U)
ILDG = built.lime_file(RECORDS)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def with_key(key, value):
    return re.sub(f"{key} = .*".encode(), f"{key} = {value}".encode(), NERSC, count=1)


def with_xml(old, new):
    return built.lime_file([("ildg-format", RECORDS[0][1].replace(old, new)), *RECORDS[1:]])


def spoiled(value):
    links = U.copy()
    links[1, 2, 3, 1, 0, 2, 1] = value
    return links


def npy_file(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def hdf5_file(name="data", attributes=(), **dataset):
    with h5py.File(file := io.BytesIO(), "w") as root:
        root.create_dataset(name, **dataset).attrs.update(attributes)
    return file.getvalue()


HUGE = (3, 3, 4, 999, 999, 999, 999)
SUMMED = hdf5_file(data=U, fletcher32=True)
REFUSALS = [
    (b"", "empty"),
    (b"plain text", "none of the formats milc, ildg, nersc, hdf5, npy"),
    (gzip.compress(MILC), "compressed with gzip"),
    (MILC[:50], "truncated: the header has 50 of 96 bytes"),
    (MILC[:-1], "truncated: a 2x1x3x2 lattice .* takes 3,456 bytes, but the file holds 3,455"),
    (MILC + b"\0", "too long"),
    (flipped(MILC, 500), "failed checksum: the file states"),
    (flipped(MILC, 84), "not in natural order"),
    (MILC[:4] + struct.pack("<4i", *[2**31 - 1] * 4) + MILC[20:], "truncated"),
    (MILC[:4] + struct.pack("<4i", -2, -1, 3, 2) + MILC[20:], "four positive extents"),
    (built.milc_file(spoiled(np.nan)), r"the t link at site \(1, 0, 2, 1\) holds NaN"),
    (built.milc_file(spoiled(np.inf)), "holds an infinity"),
    (NERSC[:100], "no END_HEADER"),
    (NERSC[:-8], "truncated"),
    (flipped(NERSC, 500), "failed checksum"),
    (with_key("PLAQUETTE", f"{built.numpy_plaquette(U) + 3e-6:.9f}"), "failed plaquette"),
    (with_key("PLAQUETTE", "0"), "failed plaquette"),
    (with_key("PLAQUETTE", "nan"), "plaquette is 'NAN', which is not a number"),
    (with_key("LINK_TRACE", "0.5"), "failed link trace"),
    (with_key("DIMENSION_4", 10**15), "truncated"),
    (with_key("DIMENSION_4", "two"), "DIMENSION_4 is 'TWO'"),
    (with_key("DIMENSION_4", ""), "has no DIMENSION_4"),
    (with_key("DIMENSION_4", "2\nDIMENSION_4 = 4"), "DIMENSION_4 is both"),
    (with_key("DATATYPE", "4D_SU2_GAUGE"), "DATATYPE is '4D_SU2_GAUGE'"),
    (with_key("FLOATING_POINT", "TIDSP32"), "FLOATING_POINT is 'TIDSP32'"),
    (with_key("FLOATING_POINT", "IEEE32LITTLE"), "failed checksum"),
    (ILDG[:100], "truncated in the header"),
    (ILDG[:1000], "truncated: the record 'ildg-binary-data'"),
    (ILDG + b"junk", "no LIME record starts at byte"),
    (flipped(ILDG, 1000), "failed checksum"),
    (flipped(ILDG, 8), "truncated: the record 'ildg-format' takes 72,057"),
    (with_xml(b"<lt>2", b"<lt>99999999999"), "truncated"),
    (with_xml(b">32", b">16"), "<precision> is '16'"),
    (with_xml(b"su3", b"su2"), "su2gauge"),
    (built.lime_file(RECORDS[1:]), "no ildg-format record"),
    (built.lime_file(RECORDS[:1]), "no ildg-binary-data record"),
    (built.lime_file(RECORDS * 2), "holds 2 fields"),
    (npy_file(U)[:30], "header is damaged or truncated"),
    (npy_file(U)[:-8], "truncated"),
    (npy_file(U[0]), r"shape \(3, 4, 2, 1, 3, 2\)"),
    (npy_file(U.real), "float32, not complex"),
    (npy_file(U.astype(object)), "object, not complex"),
    (hdf5_file(data=U)[:-8], "truncated"),
    (hdf5_file(data=U[0]), "holds the shape"),
    (hdf5_file("links", data=U), r"no dataset named 'data', only \['links'\]"),
    (hdf5_file(shape=HUGE, dtype="c8"), "holds less"),
    (hdf5_file(shape=HUGE, dtype="c8", compression="gzip"), "holds less"),
    (hdf5_file(data=U, attributes={"plaquette": 0.5}), "failed plaquette"),
    (hdf5_file(data=U, attributes={"cthreads_format": 2}), "cthreads_format 2.*upgrade"),
    (flipped(SUMMED, SUMMED.index(U.tobytes()[:8])), "failed checksum"),
]


@pytest.mark.parametrize(("data", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_the_error_names_the_file_and_the_cause(tmp_path, data, cause):
    (path := tmp_path / "links").write_bytes(data)
    with pytest.raises(LatticeFileError) as refusal:
        load_gauge(path)
    name, _, reason = str(refusal.value).partition(": ")
    assert name == str(path) and re.search(cause, reason)


def test_an_ildg_file_cut_just_before_its_checksum_is_truncated(tmp_path):
    save_gauge(path := tmp_path / "u.ildg", U)
    path.write_bytes(path.read_bytes()[: path.read_bytes().rindex(ILDG[:4])])
    with pytest.raises(LatticeFileError, match="scidac-checksum record after the links is missing"):
        load_gauge(path)


def test_verification_can_be_turned_off(tmp_path):
    for data in (with_key("PLAQUETTE", "0.5"), with_key("CHECKSUM", "0")):
        (path := tmp_path / "links").write_bytes(data)
        np.testing.assert_array_equal(load_gauge(path, verify=False), U)


def test_what_is_no_file_or_no_field(tmp_path):
    with pytest.raises(FileNotFoundError):
        load_gauge(tmp_path / "absent")
    with pytest.raises(LatticeFileError, match="not a regular file"):
        load_gauge(tmp_path)
    (tmp_path / "links").write_bytes(MILC)
    with pytest.raises(LatticeFileError, match="its format is milc"):
        load_field(tmp_path / "links")


@pytest.mark.parametrize(
    ("name", "links", "options", "cause"),
    [
        ("u.dat", U, {}, "implies no format"),
        ("u", U, {"format": "openqcd"}, "'openqcd' is not one of"),
        ("u.milc", U, {"dtype": complex}, "dtype of milc files is complex64, not complex128"),
        ("u.ildg", U, {"byte_order": "little"}, "byte order of ildg files is big"),
        ("u.npy", U, {"rows": 2}, "number of rows of npy files is 3"),
        ("u.nersc", 2 * U, {"rows": 2}, "away from SU"),
        ("u.milc", U[:, :, :3], {}, "shape"),
        ("u.milc", U.real, {}, "float32"),
        ("u.milc", spoiled(np.nan), {}, "NaN"),
        ("u.milc", U.astype(complex) * 1e300, {}, "too large for complex64"),
        ("absent/u.milc", U, {}, "No such directory"),
        (".", U, {"format": "milc"}, "Is a directory"),
    ],
)
def test_what_cannot_be_saved_leaves_no_file(tmp_path, name, links, options, cause):
    with pytest.raises((ValueError, TypeError, OSError), match=cause):
        save_gauge(tmp_path / name, links, **options)
    assert list(tmp_path.iterdir()) == []


SPLICES = [
    b"",
    b"\0",
    b"\n",
    b"=",
    b"<",
    b"-",
    b"9" * 30,
    b"1e999999",
    b"\xff" * 8,
    b"\x7f\xc0\0\0",
]


def mutated(data, rng):
    """Up to three edits, mostly in the headers at either end."""
    for _ in range(rng.randint(1, 3)):
        at = rng.choice(
            [rng.randrange(100), rng.randrange(400), -rng.randrange(250), rng.getrandbits(16)]
        )
        at %= len(data) + 1
        new = rng.choice([*SPLICES, rng.randbytes(1), rng.randbytes(4), data[at - 20 : at]])
        data = data[:at] + new + data[at + rng.choice([0, 1, len(new), len(new), len(new), 9999]) :]
    return data


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["milc", "nersc", "ildg"])
def test_fuzzed_files_are_refused_or_give_the_same_links(tmp_path, format):
    save_gauge(path := tmp_path / "links", U, format)
    originals = [path.read_bytes(), {"milc": MILC, "nersc": NERSC, "ildg": ILDG}[format]]
    refused, rng = 0, random.Random(format)
    for _ in range(1000):
        path.unlink()
        path.write_bytes(data := mutated(rng.choice(originals), rng))
        try:
            links = load_gauge(path)
        except LatticeFileError:
            refused += 1
            continue
        # The checksum is optional in two formats, so an edit can remove it along with its use.
        if format == "milc" or re.search(rb"\nCHECKSUM = \w|scidac-checksum\x00", data):
            np.testing.assert_array_equal(links, U, strict=True)
    assert 500 < refused < 980
