"""A fixed range of seeds, with every comparison on."""

from collections import Counter

import pytest

from tests.fuzz.compare import VARIANTS, Checks, check, decided_case
from tests.fuzz.fixed import WIDE
from tests.fuzz.generator import FAMILIES, family_of
from tests.fuzz.machine import Machine

SEEDS = range(30 * len(FAMILIES))
TEXT_EVERY = 19
ANY_GPU = Machine()
QUICK = Checks(ANY_GPU, every_pass=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_means_what_python_means(seed):
    machine = Machine.current()
    checks = Checks(machine, text=seed % TEXT_EVERY == 0, on_device=tuple(VARIANTS))
    traits = check(*decided_case(seed, machine), checks)
    assert traits & {"on device", "on device, variants only", "refused"}


@pytest.mark.parametrize(
    "family, count, least",
    [
        ("streaming", 60, {"widened": 0.4, "vector accesses": 0.4, "check-free": 0.5}),
        ("indexing", 30, {"denied": 0.3, "faulting": 0.1, "check-free": 0.1}),
        ("cooperative", 30, {"barriers": 0.5}),
        ("atomic", 20, {"atomics": 0.8, "barriers": 0.2}),
        ("subgroup", 20, {"subgroup operations": 0.8}),
    ],
)
def test_the_kernels_reach_what_they_are_meant_to(family, count, least):
    seeds = [seed for seed in range(1000) if family_of(seed) == family][:count]
    cases = (decided_case(seed, ANY_GPU) for seed in seeds)
    traits = Counter(trait for case in cases for trait in check(*case, QUICK))
    shares = {trait: traits[trait] / len(seeds) for trait in least}
    assert all(shares[trait] >= share for trait, share in least.items()), shares
    assert traits["refused"] <= 1


def test_most_kernels_finish_and_have_exact_results():
    outcomes = [decided_case(seed, ANY_GPU)[1] for seed in SEEDS]
    assert sum(not o.faults and o.is_exact for o in outcomes) >= 0.7 * len(SEEDS)


def test_a_device_without_wide_types_is_given_none():
    small = Machine(lanes=4, features=ANY_GPU.features - {"shaderInt64", "shaderFloat64"})
    sources = [decided_case(seed, small)[0].source for seed in SEEDS[:60]]
    assert not any(type_ in source for source in sources for type_ in WIDE)


def test_a_seed_always_gives_the_same_kernel():
    sources = [decided_case(seed, ANY_GPU)[0].source for seed in (*range(20), *range(20))]
    assert sources[:20] == sources[20:]
    assert len(set(sources)) == 20
