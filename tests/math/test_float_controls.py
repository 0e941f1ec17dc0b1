"""Which float controls each driver is asked for, given the properties that it reports."""

import os
from types import SimpleNamespace

import pytest

from cthreads.abi import Target
from cthreads.errors import VulkanInitFailed
from cthreads.rt.driver.floats import ask_for_safe_metal, with_float_traits

RADV, NVIDIA, MOLTENVK = 3, 4, 14
ALL_APART, NONE_APART = 1, 2
FAST_MATH = "MVK_CONFIG_FAST_MATH_ENABLED"


def traits(driver, widths=(16, 32, 64), independence=ALL_APART):
    offers = {
        f"shader{control}Float{width}": width in widths
        for control in ("SignedZeroInfNanPreserve", "RoundingModeRTE", "DenormPreserve")
        for width in (16, 32, 64)
    }
    properties = SimpleNamespace(driverID=driver, denormBehaviorIndependence=independence, **offers)
    target = with_float_traits(Target(), properties)
    return target.preserves_specials, target.rounds_to_nearest, target.preserves_denormals


def test_a_driver_is_asked_only_for_what_it_offers():
    assert traits(RADV) == ((16, 32, 64), (16, 32, 64), (16,))
    assert traits(RADV, widths=(32,)) == ((32,), (32,), ())
    assert traits(RADV, independence=NONE_APART)[2] == ()


def test_nvidia_is_not_asked_for_what_it_does_anyway():
    assert traits(NVIDIA) == ((16, 32, 64), (), ())


@pytest.mark.parametrize(("before", "after"), [(None, "2"), ("0", "0"), ("2", "2")])
def test_moltenvk_is_told_to_heed_the_module(before, after, monkeypatch):
    monkeypatch.setattr(os, "environ", {FAST_MATH: before} if before else {})
    ask_for_safe_metal()
    assert os.environ[FAST_MATH] == after
    assert traits(MOLTENVK, widths=(16, 32))[0] == (16, 32)


def test_metals_forced_fast_math_is_refused(monkeypatch):
    monkeypatch.setenv(FAST_MATH, "1")
    with pytest.raises(VulkanInitFailed, match=f"{FAST_MATH}=1 lets Metal reorder.*unset it"):
        traits(MOLTENVK)
    assert traits(RADV)[0] == (16, 32, 64)
