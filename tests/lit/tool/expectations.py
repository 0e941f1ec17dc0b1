# RUN: cthreads-opt %s -p default --verify-diagnostics

# An error on another line, or with other words, is unexpected, and its expectation is not met.
# RUN: sed 's/@belo[w]/@above/' %s > %t.moved.py
# RUN: not cthreads-opt %t.moved.py -p default --verify-diagnostics 2>&1 >/dev/null | filecheck %s --check-prefix=MOVED
# MOVED: moved.py:[[LINE:[0-9]+]]: error: unexpected error: `try` is not supported
# MOVED: error: expected error "{{.*}}is not supported" was not produced

# So is a note or a warning that has no comment.
# RUN: sed 's/expected-[nw].*//' %s > %t.bare.py
# RUN: not cthreads-opt %t.bare.py -p default --verify-diagnostics 2>&1 >/dev/null | filecheck %s --check-prefix=BARE
# BARE: error: unexpected note:
# BARE: error: unexpected warning:

# Without the flag the comments mean nothing.
# RUN: not cthreads-opt %s 2>&1 | filecheck %s --check-prefix=PLAIN
# PLAIN: error: `try` is not supported in a kernel
import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import Gpu, ThreadIdx
from cthreads.sync import Barrier


@Gpu
def catching(x: list[int]) -> None:
    # expected-error @below {{`try` is not supported}}
    try:
        x[0] = 1
    except IndexError:
        pass


def middle(values):
    return values[len(values) / 2]  # expected-error {{an index must be an integer}}


@Gpu
def dividing(x: list[int]) -> None:
    x[0] = middle(x)


@Gpu
def parting() -> None:
    if ThreadIdx.x < 3:
        # expected-note @above {{differs between invocations}}
        Barrier.arrive_and_wait()
        # expected-error-re @-1 {{this {{barrier|wait}} may be reached by only some}}


@Gpu
def widening(x: NDArray[np.float64], y: list[int]) -> None:
    x[0] = y[0] / y[1]  # expected-warning {{has only 32-bit precision}}
