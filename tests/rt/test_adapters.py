"""What is made of the properties of devices that are not here."""

import platform
from types import SimpleNamespace as Struct

import numpy as np
import pytest

from cthreads import abi
from cthreads.rt import System, download, upload
from cthreads.rt.driver import adapters
from cthreads.rt.memory import allocator as memory

RADV, NVIDIA, ANV, MOLTENVK = 3, 4, 6, 14
AMD, APPLE, INTEL = 0x1002, 0x106B, 0x8086
INTEGRATED, DISCRETE = 1, 2
OFFERED = ("subgroupSizeControl", "cooperativeMatrix")
COMPUTE = 0x20


def device(driver, vendor=0, sizes=(32, 32), requirable=True, subgroups=64, **core):
    limits = Struct(maxComputeWorkGroupInvocations=1024, maxStorageBufferRange=2**32 - 1)
    defaults = {"deviceID": 0, "deviceType": DISCRETE, "apiVersion": 0, "driverVersion": 0}
    return adapters.Properties(
        core=Struct(vendorID=vendor, limits=limits, **defaults | core),
        vulkan11=Struct(
            subgroupSize=sizes[1],
            subgroupSupportedStages=COMPUTE,
            subgroupSupportedOperations=0xFF,
            maxMemoryAllocationSize=2**32 - 4,
        ),
        vulkan12=Struct(driverID=driver),
        subgroups=Struct(
            minSubgroupSize=sizes[0],
            maxSubgroupSize=sizes[1],
            requiredSubgroupSizeStages=COMPUTE if requirable else 0,
            maxComputeWorkgroupSubgroups=subgroups,
        ),
        imports=None,
        buffers=Struct(maxBufferSize=2**40),
    )


@pytest.mark.parametrize(
    ("properties", "lanes", "must_ask"),
    [
        (device(NVIDIA), 32, False),
        (device(RADV, AMD, (32, 64)), 64, True),
        (device(ANV, INTEL, (8, 32)), 16, True),
        (device(ANV, INTEL, (8, 32), subgroups=56), 32, True),  # else a block of 1024 cannot run
        (device(MOLTENVK, APPLE, (4, 32), requirable=False), 32, False),
        (device(0, sizes=(4, 4)), 4, False),
        (device(0, sizes=(64, 128)), 128, True),
    ],
)
def test_the_subgroup_size_is_asked_for_where_it_could_vary(properties, lanes, must_ask):
    features, chosen = adapters.usable_features(properties, OFFERED)
    assert chosen == lanes and features >= set(abi.SUBGROUP_FEATURES)
    assert ("subgroupSizeControl" in features) == must_ask
    assert (abi.BALLOT_FITS in features) == (lanes != 128)


def test_a_size_that_cannot_be_known_rules_out_subgroups():
    intel_mac = device(MOLTENVK, INTEL, (8, 32), requirable=False)
    assert adapters.usable_features(intel_mac, OFFERED)[0].isdisjoint(abi.SUBGROUP_FEATURES)


@pytest.mark.parametrize(
    ("identifier", "kind", "fewest_lanes", "has_units"),
    [
        pytest.param(0x9A49, INTEGRATED, 8, False, id="Iris Xe"),
        pytest.param(0x7D55, INTEGRATED, 8, False, id="Meteor Lake"),
        pytest.param(0x4905, DISCRETE, 8, False, id="DG1"),
        pytest.param(0x56A0, DISCRETE, 8, True, id="Arc A770"),
        pytest.param(0x64A0, INTEGRATED, 16, True, id="Lunar Lake"),
    ],
)
def test_only_real_matrix_units_are_used(identifier, kind, fewest_lanes, has_units):
    intel = device(ANV, INTEL, (fewest_lanes, 32), deviceID=identifier, deviceType=kind)
    assert ("cooperativeMatrix" in adapters.usable_features(intel, OFFERED)[0]) == has_units


@pytest.mark.parametrize(
    ("macos", "version", "has_fences"),
    [("14.7", 10401, False), ("15.0", 10300, False), ("15.0", 10400, True), ("26.1", 10402, True)],
)
def test_metal_has_fences_only_where_they_are_no_barriers(macos, version, has_fences, monkeypatch):
    monkeypatch.setattr(platform, "mac_ver", lambda: (macos, ("", "", ""), "arm64"))
    features, _ = adapters.usable_features(device(MOLTENVK, APPLE, driverVersion=version), ())
    assert (abi.FENCES in features) == has_fences


def test_no_array_may_exceed_the_memory():
    assert adapters.array_limits(device(RADV), 2 << 30) == (2 << 30, 2 << 30)
    assert adapters.array_limits(device(RADV), 24 << 30) == (2**32 - 16, 2**32 - 16)
    assert adapters.array_limits(device(NVIDIA), 80 << 30) == (2**32 - 16, 16 << 30)


def test_downloads_invalidate_cached_memory_that_is_not_coherent(monkeypatch, tmp_path):
    """Meteor Lake's two types that the host can map: the first is write-combined."""
    local, visible, coherent, cached = 1, 2, 4, 8
    flags = [local | visible | coherent, local | visible | cached]
    types = [Struct(propertyFlags=each, heapIndex=0) for each in flags]
    pretended = Struct(memoryTypes=types, memoryTypeCount=2, memoryHeaps=[Struct(size=1 << 30)])
    monkeypatch.setattr(memory, "memory_properties", lambda *_: pretended)
    system, invalidated = System(lambda: tmp_path), []
    if not system.devices()[0].software:
        system.close()
        pytest.skip("needs a device whose one type of memory can stand for both")
    opened = system.device()
    vk = opened._vk

    class Library:
        def __getattr__(self, name, real=vk.lib):
            return getattr(real, name)

        def vkGetBufferMemoryRequirements(self, device, buffer, needs, real=vk.lib):
            real.vkGetBufferMemoryRequirements(device, buffer, needs)
            needs.memoryTypeBits = 0b11

        def vkAllocateMemory(self, device, info, *rest, real=vk.lib):
            info.memoryTypeIndex = 0
            return real.vkAllocateMemory(device, info, *rest)

        def vkInvalidateMappedMemoryRanges(self, device, count, stale, real=vk.lib):
            invalidated.append(stale.size)
            return real.vkInvalidateMappedMemoryRanges(device, count, stale)

    monkeypatch.setattr(vk, "lib", Library())
    data = np.random.default_rng(0).bytes((4 << 20) + 1000)
    try:
        block, back = opened.allocate(len(data)), bytearray(len(data))
        upload(opened, block, memoryview(data))
        assert invalidated == []
        download(opened, block, 0, memoryview(back))
    finally:
        system.close()
    assert back == data and invalidated == [4 << 20, 1024]
