"""Kernels as source files in a scratch folder.

cthreads-gpu writes build products beside a kernel's file, the examples import NumPy before their
first result, and a long kernel has to be generated. All three need a file of their own.
"""

import ast
import importlib.util
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import ROOT

_IMPORTS = "from cthreads.gpu import GlobalIdx, Gpu, gpu\n\n"

_FIRST_RESULT = """\
import sys, time
start = time.perf_counter()
{kernel}
x, y = [1.0, 2.0, 3.0, 4.0], [10.0, 20.0, 30.0, 40.0]
gpu(saxpy, 4, 2.0, x, y).join()
seconds = time.perf_counter() - start
print(seconds, sum(name.partition(".")[0] == "xdsl" for name in sys.modules), *y)
"""

_FIVE_STATEMENTS = """\
    v = v * 0.5 + x[(i + {k}) % n]
    if v > {k}.0:
        v = v - 1.0
    total += v * v
    y[i] = total
"""


def saxpy_source() -> str:
    """The example's kernel alone, in a module."""
    tree = ast.parse((ROOT / "examples" / "saxpy.py").read_text())
    (kernel,) = (node for node in tree.body if getattr(node, "name", "") == "saxpy")
    return f"{_IMPORTS}{ast.unparse(kernel)}\n"


def first_result_source() -> str:
    """A script that prints its time to a result, how much of xDSL it imported, and the result."""
    return _FIRST_RESULT.format(kernel=saxpy_source())


def long_source(statements: int) -> str:
    """A kernel of loads, arithmetic, branches and stores, none of which can be removed."""
    head = "@Gpu\ndef long(n: int, x: list[float], y: list[float]) -> None:\n"
    five = "    i = GlobalIdx.x\n    if i >= n:\n        return\n    v = 0.0\n    total = 0.0\n"
    rest = "".join(_FIVE_STATEMENTS.format(k=k) for k in range(1, statements // 5))
    return _IMPORTS + head + five + rest


def long_reference(statements: int, x: NDArray[np.float32]) -> NDArray[np.float32]:
    """What the long kernel leaves in y."""
    v, total = np.zeros_like(x), np.zeros_like(x)
    for k in range(1, statements // 5):
        v = v * np.float32(0.5) + np.roll(x, -k)
        v[v > k] -= 1
        total += v * v
    return total


def write(source: str) -> Path:
    """The runner removes the temporary folder that this goes into."""
    path = Path(tempfile.mkdtemp(), "program.py")
    path.write_text(source)
    return path


def load(source: str, name: str) -> Callable[..., None]:
    path = write(source)
    spec = importlib.util.spec_from_file_location(path.parent.name, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kernel: Callable[..., None] = getattr(module, name)
    return kernel
