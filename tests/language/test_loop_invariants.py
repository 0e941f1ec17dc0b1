"""Binary searches, right and slightly wrong: a check is dropped only if it cannot fail."""

import os
import random

import pytest

from cthreads.gpu import gpu

SOURCE = """
@Gpu(block=1)
def kernel(x: list[int], v: int, start: int, out: list[int]) -> None:
    low, high = {low}, {high}
    for _ in range(12):
        if not low {test} high:
            break
        middle = {middle}
        if x[{index}] < v:
            low = {raised}
        else:
            high = {lowered}
    out[0], out[1] = low, high
"""
CHOICES = {
    "low": ["0", "0", "0", "1", "start"],
    "high": ["len(x)", "len(x)", "len(x) - 1", "len(x) + 1", "len(x) // 2"],
    "test": ["<", "<", "<=", "!="],
    "middle": ["(low + high) // 2", "(low + high + 1) >> 1", "low + (high - low) // 2"],
    "index": ["middle", "middle", "middle + 1", "low + high", "high - 1"],
    "raised": ["middle + 1", "middle + 1", "middle", "middle + 2"],
    "lowered": ["middle", "middle", "middle - 1", "high // 2", "high + 1"],
}


def outcome(call, *arguments):
    try:
        call(*arguments, out := [0, 0])
    except IndexError:
        return IndexError
    return out


@pytest.mark.parametrize("seed", range(int(os.environ.get("CTHREADS_SEARCH_SEEDS", 12))))
def test_a_search_faults_just_where_python_does(module_from, seed):
    rng = random.Random(seed)
    source = SOURCE.format(**{name: rng.choice(texts) for name, texts in CHOICES.items()})
    kernel = module_from(source).kernel
    for length in 1, 2, 5, 8:
        x = list(range(length))
        for v in range(-1, length + 2):
            arguments = x, v, rng.randrange(-12, 3)
            on_device = outcome(lambda *given: gpu(kernel, *given, grid=1).join(), *arguments)
            assert on_device == outcome(kernel, *arguments), (source, arguments)
