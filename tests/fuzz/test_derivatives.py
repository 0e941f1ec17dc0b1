"""A fixed range of random functions, differentiated, and a fault planted in reverse mode."""

from collections import Counter

import pytest

from cthreads.passes.program.differentiate import reverse
from tests.fuzz.compare import Checks, Mismatch
from tests.fuzz.function_compare import REFUSED
from tests.fuzz.machine import Machine
from tests.fuzz.subjects import DERIVATIVES

ANY_GPU = Machine()
INTERPRETED = Checks(ANY_GPU)


def traits_of(seed, checks=INTERPRETED):
    return DERIVATIVES.check(*DERIVATIVES.of_seed(seed, ANY_GPU), checks)


@pytest.mark.parametrize(
    "seeds", [range(6), pytest.param(range(6, 150), marks=pytest.mark.thorough)]
)
def test_forward_mode_matches_differences_and_reverse_mode_matches_it(seeds):
    traits = Counter(trait for seed in seeds for trait in traits_of(seed))
    assert traits["smooth"] >= 0.7 * len(seeds)
    assert all("prange" in trait for trait in traits if trait.startswith(REFUSED))


@pytest.mark.thorough
@pytest.mark.needs("float64", "int64", max_bindings=30)
def test_derivatives_on_the_device():
    checks = Checks(every_pass=False, on_device=("checked",))
    assert sum("on device" in traits_of(seed, checks) for seed in range(12)) >= 8


def test_a_missing_save_of_overwritten_elements_is_caught(monkeypatch, tmp_path):
    monkeypatch.setenv("CTHREADS_CACHE_DIR", str(tmp_path))  # what is compiled now is wrong
    monkeypatch.setattr(reverse, "sections_written", lambda *_: [])
    with pytest.raises(Mismatch, match=r"^reverse mode: wrong value"):
        for seed in range(10):
            traits_of(seed)
