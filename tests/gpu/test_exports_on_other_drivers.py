"""Which variant of an exported kernel each driver gets, and when with a warning or none."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import abi
from cthreads.abi.bundle import read_bundle
from cthreads.abi.workarounds import WORKAROUNDS, suitable
from cthreads.gpu import (
    GlobalIdx,
    Gpu,
    GpuCompileError,
    atomic,
    device_info,
    export,
    gpu,
    load,
    subgroup,
)
from cthreads.rt import check_program

STORED = Path(__file__).parents[1] / "stored" / "files"
PROFILES = {name: target for name, target in abi.PROFILES.items() if name != "minimal"}
WITHOUT_FLOAT_CONTROLS = {"preserves_specials": (), "rounds_to_nearest": ()}
DEVICES = {
    **abi.PROFILES,
    "adreno": abi.Target(preserves_specials=(16, 32), has_unusual_subgroups=True),
    "other units": replace(PROFILES["nvidia"], matrix_unit=abi.MatrixUnit(16, 16, 16, 64)),
    "least nvidia": replace(PROFILES["nvidia"], max_workgroup=128, **WITHOUT_FLOAT_CONTROLS),
    "least lavapipe": replace(PROFILES["lavapipe"], max_workgroup=128, lacks_int8=True),
}


def variants_in(path):
    with open(path, "rb") as file:
        return read_bundle(file).variants


def loops(x: list[int]) -> None:
    while x[GlobalIdx.x] > 1:
        x[GlobalIdx.x] //= 2


def publishes(x: list[int]) -> None:
    atomic.store(x, 0, 1)


def reduces(x: list[int]) -> None:
    x[GlobalIdx.x] = subgroup.min(x[1])


def negates(x: list[bool]) -> None:
    x[GlobalIdx.x] = not x[1]


def halves(x: NDArray[np.float32]) -> None:
    x[GlobalIdx.x] = np.float16(x[1])


def divides(x: NDArray[np.float64]) -> None:
    x[GlobalIdx.x] /= x[1]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path, variants = tmp_path_factory.mktemp("exports") / "kernel", {}
    for function in loops, publishes, reduces, negates, halves, divides:
        export(Gpu(checks=False)(function), path)
        variants[function] = variants_in(path)
    return variants


def test_each_boolean_of_a_target_is_described():
    assert {field.name for field in fields(abi.Target) if field.default is False} == {*WORKAROUNDS}


@pytest.mark.parametrize("name", DEVICES)
def test_every_device_gets_a_variant_with_its_workarounds(exported, name):
    device = DEVICES[name]
    for variants in exported.values():
        best = suitable(variants, device)[0]
        (built,) = (target for target, program in variants if program is best)
        assert not best.notices
        if name in PROFILES:
            assert built == device


@pytest.mark.parametrize(
    ("function", "warned_on", "refused_on"),
    [
        (loops, {"lavapipe", "old-lavapipe", "swiftshader"}, set()),
        (publishes, {"metal", "old-lavapipe"}, set()),
        (reduces, {"nvidia"}, {"swiftshader"}),
        (negates, set(), {"swiftshader"}),
        (halves, {"nvidia", "lavapipe", "old-lavapipe"}, {"swiftshader"}),
    ],
)
def test_a_missing_workaround_touches_only_what_it_concerns(
    exported, function, warned_on, refused_on
):
    plain = [variant for variant in exported[function] if variant[0] == abi.Target()]
    found = {name: suitable(plain, device) for name, device in PROFILES.items()}
    assert {name for name, programs in found.items() if not programs} == refused_on
    assert {
        name for name, programs in found.items() if programs and programs[0].notices
    } == warned_on


def test_a_variant_that_trusts_the_drivers_division_warns_where_that_is_loose(exported):
    trusting = [variant for variant in exported[divides] if variant[0] == PROFILES["lavapipe"]]
    assert not suitable(trusting, PROFILES["nvidia"])[0].notices
    for name in "amd", "intel":
        (notice,) = suitable(trusting, PROFILES[name])[0].notices
        assert "its division is inexact" in notice.message and "export it again" in notice.message


@pytest.mark.parametrize("file", ["scale-1.kernel", "collatz-1.kernel"])
@pytest.mark.parametrize("name", PROFILES)
def test_a_file_of_the_first_release_suits_every_driver(name, file):
    best = suitable(variants_in(STORED / file), PROFILES[name])[0]
    assert bool(best.notices) == ((name, file) == ("swiftshader", "collatz-1.kernel"))


@pytest.mark.filterwarnings("ignore:.*export it again")
@pytest.mark.needs(max_binding_bytes=1024)
def test_a_loop_of_the_first_release_runs():
    """The file replaces each element by the number of Collatz steps that take it to 1."""
    x = [1, 2, 3, 6, 7, 27, 97]
    gpu(load(STORED / "collatz-1.kernel"), x).join()
    assert x == [0, 1, 7, 8, 16, 111, 118]


@pytest.mark.needs(max_workgroup_invocations=256)
def test_ordered_atomics_are_refused_on_their_line_by_a_metal_without_fences(exported):
    program, info = suitable(exported[publishes], PROFILES["metal"])[0], device_info()
    check_program(program, replace(info, features=info.features | {abi.FENCES}), ())
    with pytest.raises(GpuCompileError, match=r"(?s)order memory.*atomic.store\(x.*macOS 15"):
        check_program(program, replace(info, features=info.features - {abi.FENCES}), ())
