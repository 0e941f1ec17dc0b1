"""Which variant of an exported kernel each driver gets, and when it gets none."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import abi
from cthreads.abi.bundle import read_bundle
from cthreads.abi.workarounds import WORKAROUNDS, suitable
from cthreads.gpu import Gpu, atomic, export, subgroup

PROFILES = abi.PROFILES
WITHOUT_FLOAT_CONTROLS = {"preserves_specials": (), "rounds_to_nearest": ()}
DEVICES = {
    **PROFILES,
    "adreno": abi.Target(preserves_specials=(16, 32), has_unusual_subgroups=True),
    "other units": replace(PROFILES["nvidia"], matrix_unit=abi.MatrixUnit(16, 16, 16, 64)),
    "least nvidia": replace(PROFILES["nvidia"], max_workgroup=128, **WITHOUT_FLOAT_CONTROLS),
    "least lavapipe": replace(PROFILES["lavapipe"], max_workgroup=128, lacks_int8=True),
}


def variants_in(path):
    with open(path, "rb") as file:
        return read_bundle(file).variants


def loops(x: list[int]) -> None:
    while x[0] > 1:
        x[0] //= 2


def publishes(x: list[int]) -> None:
    atomic.store(x, 0, 1)


def reduces(x: list[int]) -> None:
    x[0] = subgroup.min(x[1])


def negates(x: list[bool]) -> None:
    x[0] = not x[1]


def divides(x: NDArray[np.float64]) -> None:
    x[0] /= x[1]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path, variants = tmp_path_factory.mktemp("exports") / "kernel", {}
    for function in loops, publishes, reduces, negates, divides:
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
        if name in PROFILES:
            assert built.faults == device.faults


@pytest.mark.parametrize(
    ("function", "refused_on"),
    [
        (loops, {"lavapipe", "old-lavapipe", "swiftshader"}),
        (publishes, {"metal", "old-lavapipe"}),
        (reduces, {"nvidia", "swiftshader"}),
        (negates, {"swiftshader"}),
    ],
)
def test_a_missing_workaround_refuses_only_what_it_concerns(exported, function, refused_on):
    plain = [variant for variant in exported[function] if variant[0] == abi.Target()]
    roomy = {name: replace(target, max_workgroup=1024) for name, target in PROFILES.items()}
    assert {name for name, device in roomy.items() if not suitable(plain, device)} == refused_on


def test_a_variant_that_trusts_the_drivers_division_is_refused_where_that_is_loose(exported):
    trusting = [variant for variant in exported[divides] if variant[0] == PROFILES["lavapipe"]]
    assert suitable(trusting, PROFILES["nvidia"])
    assert not suitable(trusting, PROFILES["amd"]) and not suitable(trusting, PROFILES["intel"])


@pytest.mark.parametrize("name", PROFILES)
def test_a_file_of_the_first_release_suits_every_driver(name):
    assert suitable(variants_in(Path(__file__).with_name("stored") / "scale-1.kernel"), PROFILES[name])
