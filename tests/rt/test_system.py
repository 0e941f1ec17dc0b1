"""Falling back on the software driver that the user has installed."""

import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from cthreads.errors import VulkanNoDevice
from cthreads.rt import System, system
from cthreads.rt.driver import instance, software, vk
from cthreads.rt.driver.adapters import best_family, usable_adapters


@pytest.mark.filterwarnings("ignore:using the system's driver")
@pytest.mark.parametrize(
    ("working", "kind", "tried"),
    [
        (None, "discrete", [None]),
        (None, "software", [None, "spare", None]),
        ("spare", "software", [None, "spare"]),
        ("none", "software", [None, "spare"]),
    ],
)
def test_the_spare_driver_is_tried_unless_the_system_has_a_gpu(
    monkeypatch, tmp_path, working, kind, tried
):
    def of_that_kind(*arguments):
        return [replace(a, info=replace(a.info, kind=kind)) for a in usable_adapters(*arguments)]

    monkeypatch.setattr(system, "usable_adapters", of_that_kind)
    real, asked = software.installed(), []
    loader = real.loader if real else Path(vk._SYSTEM_LOADERS[0])

    def only_one_has_devices(vulkan, driver):
        asked.append(driver)
        made = instance.Instance(vulkan, str(real.icd) if real else None)
        if driver != working:
            made.physical_devices = []
        return made

    monkeypatch.setattr(system, "Instance", only_one_has_devices)
    monkeypatch.setattr(vk, "_SYSTEM_LOADERS", ("libmissing.so",))
    monkeypatch.setattr(
        software, "installed", lambda: software.SoftwareDriver(loader, Path("spare"))
    )
    vulkan = System(lambda: tmp_path)
    if working == "none":
        with pytest.raises(VulkanNoDevice, match="cthreads driver install"):
            vulkan.devices()
    else:
        assert vulkan.devices()
    vulkan.close()
    assert asked == tried


@pytest.mark.usefixtures("no_drivers")
def test_naming_a_driver_hides_the_others_and_leaves_the_environment(tmp_path):
    real, before = software.installed(), dict(os.environ)
    made = instance.Instance(vk.Vulkan(real and str(real.loader)), str(tmp_path / "missing.json"))
    made.close()
    assert made.physical_devices == []
    assert dict(os.environ) == before


@pytest.mark.parametrize(
    ("families", "best"),
    [
        ([(15, 64), (12, 64), (14, 64), (44, 64)], 2),
        ([(7, 64), (6, 0)], 0),
        ([(4, 64), (7, 0)], 1),
        ([(4, 64)], None),
    ],
)
def test_the_queue_computes_has_a_clock_and_draws_nothing_in_that_order(families, best):
    offered = [SimpleNamespace(queueFlags=flags, timestampValidBits=n) for flags, n in families]
    assert best_family(offered) == best
