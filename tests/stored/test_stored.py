"""Files that the first release wrote still open, whole and with their values."""

import json
from pathlib import Path

import numpy as np
import pytest

from cthreads import Threadable, lattice
from cthreads.bench.runs import read_runs
from cthreads.cli.main import main
from cthreads.gpu import GpuArena, GpuGraph, gpu, load
from cthreads.lattice.files import read_gauge
from cthreads.lattice.files.formats import FORMATS
from tests.lattice import reference
from tests.stored import contents

FILES = Path(__file__).with_name("files")
HEADLINES = {
    "bandwidth": "gib_per_second",
    "transfer": "bytes_per_second",
    "latency": "wall_avg_us",
    "barrier": "ns_per_round",
    "bank-conflict": "ns_per_round",
    "occupancy": "gib_per_second",
    "reduction": "gelements_per_second",
    "scan": "gelements_per_second",
    "matmul": "gflops",
}

may_lack_a_workaround = pytest.mark.filterwarnings("ignore:.*export it again")


@Threadable
class Totals:
    weight: int
    total: int


@may_lack_a_workaround
@pytest.mark.needs("shaderSignedZeroInfNanPreserveFloat32", max_bindings=5)
def test_a_kernel_keeps_its_default_its_output_and_its_checks(capsys):
    divide, x = load(FILES / "divide-1.kernel"), [7, -7, 100]
    gpu(divide, x, [2, 2, 9]).join()
    gpu(divide, x, [1, 1, 1], 0.25).join()
    assert x == [3, -4, 11]
    assert capsys.readouterr().out == "element 1 is -4 or -2.0\nelement 1 is -4 or -1.0\n"
    for by, error, text in [
        ([1, 1], IndexError, r"index 2 is out of range for by of length 2.*write\.py.*assert by"),
        ([1, 1, 0], ZeroDivisionError, r"by zero.*write\.py.*x\[i\] //= by\[i\]"),
        ([-1, 1, 1], AssertionError, "a negative divisor"),
    ]:
        with pytest.raises(error, match=f"(?s){text}"):
            gpu(divide, x, by).join()
        assert x == [3, -4, 11]


@may_lack_a_workaround
@pytest.mark.needs(max_bindings=5)
@pytest.mark.parametrize("view", [np.s_[:3], np.s_[::-2, ::-1]], ids=["dense", "strided"])
@pytest.mark.needs(max_binding_bytes=1024)
def test_a_kernel_keeps_its_block_struct_barriers_and_atomics(view):
    mirror = load(FILES / "mirror-1.kernel", structs=[Totals])
    table, totals, counts = np.arange(40, dtype=np.int32).reshape(5, 8), Totals(3, 10), [0] * 3
    want = table.copy()
    want[view] = table[view][:, ::-1]
    gpu(mirror, table[view], totals, counts, grid=(8, 3)).join()
    assert table.tolist() == want.tolist()
    assert (totals, counts) == (Totals(3, 13), (3 * want[view].sum(1)).tolist())


@may_lack_a_workaround
def test_a_kernel_can_be_recorded():
    with GpuArena().bind(x=(x := [27, 97])):
        with GpuGraph() as graph:
            gpu(load(FILES / "collatz-1.kernel"), x)
        graph.launch(2).join()
    assert x == [69, 33]  # 27 takes 111 steps and 97 takes 118, which take these


def records_in(name):
    return [json.loads(line) for line in (FILES / name).read_text().splitlines()]


@pytest.mark.parametrize("name", ["lab.jsonl", "lab.csv", "samples.jsonl"])
def test_records_keep_their_cases_and_figures(name):
    (run,) = read_runs(FILES / name)
    samples = records_in("samples.jsonl")
    assert (run.name, run.origin.cthreads_version) == ("first release", "0.3.0")
    assert (run.origin.device, run.origin.driver) == (samples[0]["device"], samples[0]["driver"])
    assert [case.BENCH for case in run.points] == list(HEADLINES)
    for case, point in run.points.items():
        own = [sample for sample in samples if sample["bench"] == case.BENCH]
        figures = [sample[HEADLINES[case.BENCH]] for sample in own]
        p50, p95, least, most, p25, p75 = np.percentile(figures, [50, 95, 0, 100, 25, 75])
        assert point.spread == pytest.approx((p50, p95, least, most, np.mean(figures), p25, p75))
        assert (point.reps, point.ok) == (3, True)
        assert vars(case) == {option: own[0].get(option) for option in vars(case)}


def test_the_record_of_a_single_repetition_is_read():
    (run,), (record,) = read_runs(FILES / "scan.json"), records_in("scan.json")
    (point,) = run.points.values()
    assert (point.case.n, point.reps, point.spread.p50) == (4096, 1, record[HEADLINES["scan"]])


@pytest.mark.needs(max_bindings=5, max_workgroup_invocations=256)
def test_records_are_compared_with_a_new_run_of_their_plan_and_reported(tmp_path, capsys):
    old, new, page = (str(p) for p in (FILES / "lab.csv", tmp_path / "new", tmp_path / "a.html"))
    assert main(["bench", "run", str(FILES.with_name("plan.toml")), "-o", new]) == 0
    assert list(read_runs(Path(new))[0].points) == list(read_runs(Path(old))[0].points)
    capsys.readouterr()
    assert main(["bench", "compare", old, new, "--threshold", "1e9"]) == 0
    compared = capsys.readouterr().out
    assert main(["bench", "report", old, new, "-o", page]) == 0
    for text in compared, Path(page).read_text(encoding="utf-8"):
        assert [bench for bench in HEADLINES if bench not in text] == []


@pytest.mark.parametrize("name", contents.GAUGE_FILES)
def test_links_keep_their_values_and_their_checks(name):
    is_single = name.endswith(".milc") or "dtype" in contents.GAUGE_FILES[name]
    U, want = lattice.load_gauge(FILES / name), contents.links(contents.GAUGE_SHAPE)
    assert (U.shape, U.dtype) == (want.shape, np.complex64 if is_single else np.complex128)
    assert np.abs(U - want).max() < (1e-7 if is_single else 1e-14)
    claims = read_gauge(FILES / name).claims
    assert all(claim.holds for claim in claims) and bool(claims) != name.endswith(".npy")


def test_every_format_of_links_has_a_file():
    found = {read_gauge(FILES / name).format for name in contents.GAUGE_FILES}
    assert found == {each.name for each in FORMATS}


def test_a_field_keeps_its_values():
    field = lattice.load_field(FILES / "spinor.h5")
    assert field.dtype == np.complex64 and np.array_equal(field, contents.spinor())


def orthonormalised(vectors, block):
    """Gram-Schmidt on the piece of each vector in each aggregate and chirality."""
    axes = [n for length, width in zip(vectors.shape[3:], block) for n in (length // width, width)]
    pieces, inside = vectors.reshape(len(vectors), 2, 6, *axes).copy(), (1, 3, 5, 7, 9)
    for k, piece in enumerate(pieces):
        for earlier in pieces[:k]:
            piece -= earlier * (earlier.conj() * piece).sum(inside, keepdims=True)
        piece /= np.sqrt((abs(piece) ** 2).sum(inside, keepdims=True))
    return pieces.reshape(vectors.shape)


@pytest.mark.needs(max_bindings=10)
def test_a_multigrid_setup_keeps_its_vectors_and_solves():
    U = contents.links(contents.SETUP_SHAPE).astype(np.complex64)
    b = reference.gaussian((4, 3, *contents.SETUP_SHAPE), 1)
    with lattice.Dirac(U, **contents.OPERATOR) as dirac:
        with lattice.Multigrid(dirac).load(FILES / "setup.mg") as mg:
            assert (mg.blocks, mg.vectors) == (contents.BLOCKS, (contents.VECTORS,) * 2)
            fine = orthonormalised(contents.null_vectors(), contents.BLOCKS[0])
            assert reference.distance(mg.basis(0), fine) < 1e-6
            assert reference.distance(mg.basis(1), np.load(FILES / "setup-level-1.npy")) < 1e-6
            x = mg.solve(b, tol=1e-5).x
    assert reference.distance(reference.dirac(U, **contents.OPERATOR)(x), b) < 1.1e-5
