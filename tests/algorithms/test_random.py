"""Philox, on the known answers in Random123's `tests/kat_vectors`, and its distributions."""

import math

import numpy as np
import pytest

from cthreads.algorithms import random
from cthreads.gpu import GlobalIdx, Gpu, gpu, simulate

# The counter, the key and the result.
KNOWN_ANSWERS = """
00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8
ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd
243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1
"""
TABLE = np.array([int(word, 16) for word in KNOWN_ANSWERS.split()], np.uint32).reshape(3, 10)
COUNT = 1 << 16


@Gpu
def encrypt(table: np.ndarray, out: np.ndarray) -> None:
    i = GlobalIdx.x
    if i < len(table):
        row = table[i]
        for k, word in enumerate(random.philox((row[0], row[1], row[2], row[3]), (row[4], row[5]))):
            out[i, k] = word


@pytest.mark.parametrize("run", [lambda *args: gpu(*args).join(), simulate], ids=["gpu", "sim"])
def test_known_answers(run):
    out = np.zeros((3, 4), np.uint32)
    run(encrypt, TABLE, out)
    np.testing.assert_array_equal(out, TABLE[:, 6:])


@pytest.mark.filterwarnings("error")
def test_seed_index_and_stream_are_the_key_and_counter_in_plain_python():
    for index, stream, seed, *want in TABLE.view("<u8"):
        for numbers in ((seed, index, stream), (int(seed), int(index), int(stream))):
            assert np.array(random.bits(*numbers)).view("<u8").tolist() == want
    assert random.bits(-1, -1, -1) == tuple(TABLE[1, 6:])


def drawn(one, four):
    @Gpu
    def draw(n: int, seed: int, out: np.ndarray) -> None:
        i = GlobalIdx.x
        if i < n:
            out[i, 4] = one(seed, i, 1)
            for k, value in enumerate(four(seed, i)):
                out[i, k] = value

    out = np.zeros((COUNT, 5), np.float32)
    gpu(draw, COUNT, -7, out).join()
    on_host = [(*four(-7, i), one(-7, i, 1)) for i in range(20)]
    np.testing.assert_allclose(out[:20], on_host, atol=1e-5)
    assert abs(np.corrcoef(out.T) - np.eye(5)).max() < 4 / math.sqrt(COUNT)
    return np.sort(out.ravel())


def assert_uniform(rising):
    """The Kolmogorov-Smirnov test, at the 0.1% level."""
    assert abs(rising - np.linspace(0, 1, rising.size)).max() < 1.95 / math.sqrt(rising.size)


def test_uniform():
    x = drawn(random.uniform, random.uniform4)
    assert x[0] >= 0 and x[-1] < 1
    assert_uniform(x)


def test_normal():
    x = drawn(random.normal, random.normal4)
    assert_uniform(np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()]))
