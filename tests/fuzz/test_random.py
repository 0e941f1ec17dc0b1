"""A fixed range of seeds, with every comparison on."""

from collections import Counter

import pytest

from tests.fuzz.compare import Checks, check, decided_case
from tests.fuzz.generator import FAMILIES, family_of

SEEDS = range(36 * len(FAMILIES))
TEXT_EVERY = 20
QUICK = Checks(every_pass=False, device=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_means_what_python_means(seed):
    traits = check(*decided_case(seed), Checks(text=seed % TEXT_EVERY == 0))
    assert traits & {"on device", "on device, variants only", "refused"}


@pytest.mark.parametrize(
    "family, least",
    [
        ("streaming", {"widened": 0.4, "vector accesses": 0.4, "check-free": 0.5}),
        ("indexing", {"denied": 0.3, "faulting": 0.1, "check-free": 0.1}),
        ("cooperative", {"barriers": 0.5}),
    ],
)
def test_the_kernels_reach_what_they_are_meant_to(family, least):
    seeds = [seed for seed in SEEDS if family_of(seed) == family][:36]
    traits = Counter(trait for seed in seeds for trait in check(*decided_case(seed), QUICK))
    shares = {trait: traits[trait] / len(seeds) for trait in least}
    assert all(shares[trait] >= share for trait, share in least.items()), shares
    assert traits["refused"] <= 1


def test_most_kernels_finish_and_have_exact_results():
    outcomes = [decided_case(seed)[1] for seed in SEEDS]
    assert sum(not o.faults and o.is_exact for o in outcomes) >= 0.7 * len(SEEDS)


def test_a_seed_always_gives_the_same_kernel():
    sources = [decided_case(seed)[0].source for seed in (*range(20), *range(20))]
    assert sources[:20] == sources[20:]
    assert len(set(sources)) == 20
