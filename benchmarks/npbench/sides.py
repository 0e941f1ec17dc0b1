"""The libraries that run NPBench's programs on a device: cthreads, CuPy and JAX.

A side is made in a process of its own. Making it compiles the program, and then `call` is timed.
"""

import contextlib
import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.npbench.programs import Program, values_of


class Side(ABC):
    """`written` has the positions of the arguments that the program changes."""

    first_call: float | None = None
    """The seconds of the call that compiled, with an empty cache."""

    @abstractmethod
    def __init__(self, program: Program, arguments: list[Any], written: Sequence[int]) -> None: ...

    @abstractmethod
    def restore(self) -> None:
        """Give the arguments on the device their first values again, and wait for that."""

    @abstractmethod
    def call(self) -> None:
        """Run the program, and wait for the device."""

    @abstractmethod
    def values(self) -> list[Any] | None:
        """What the last call gave, on the host. None if that cannot be compared with NumPy's."""


class Cthreads(Side):
    def __init__(self, program: Program, arguments: list[Any], written: Sequence[int]) -> None:
        from cthreads import jit
        from cthreads.gpu import GpuArena, GpuJob

        self.function, self.arguments = jit(program.function()), arguments
        self._originals = {k: arguments[k].copy() for k in written}
        self._arena = GpuArena()
        self._job: GpuJob | None = None
        self._arena.bind(**{f"a{k}": a for k, a in enumerate(arguments) if type(a) is np.ndarray})
        self._arena.sync()
        start = perf_counter()
        self.call()
        self.first_call = perf_counter() - start

    def restore(self) -> None:
        self._job = None
        self._arena.sync()
        for k, original in self._originals.items():
            self.arguments[k][...] = original
            self._arena.push(f"a{k}")
        self._arena.sync()

    def call(self) -> None:
        from cthreads.gpu import gpu

        self._job = gpu(self.function, *self.arguments)
        self._job.wait()

    def values(self) -> list[Any]:
        assert self._job is not None
        result = self._job.result()
        self._arena.sync()
        return values_of(result, self.arguments)


class CuPy(Side):
    """Runs NumPy's source. Its kernels serve all sizes, so the least preset compiles them."""

    def __init__(self, program: Program, arguments: list[Any], written: Sequence[int]) -> None:
        self._cupy = importlib.import_module("cupy")
        self._function = program.function(library=self._cupy)
        self._function(*self._on_device(program.arguments("S")))
        self._arguments = self._on_device(arguments)
        self._originals = {k: self._arguments[k].copy() for k in written}

    def _on_device(self, values: list[Any]) -> list[Any]:
        return [self._cupy.asarray(v) if type(v) is np.ndarray else v for v in values]

    def restore(self) -> None:
        self._result = None
        for k, original in self._originals.items():
            self._arguments[k][...] = original
        self._cupy.cuda.runtime.deviceSynchronize()

    def call(self) -> None:
        self._result = self._function(*self._arguments)
        self._cupy.cuda.runtime.deviceSynchronize()

    def values(self) -> list[Any]:
        values = values_of(self._result, self._arguments)
        return [v.get() if isinstance(v, self._cupy.ndarray) else v for v in values]


class Jax(Side):
    """Runs NPBench's versions for JAX. They return what the others write, so go unchecked."""

    def __init__(self, program: Program, arguments: list[Any], written: Sequence[int]) -> None:
        jax = self._jax = importlib.import_module("jax")
        jax.config.update("jax_enable_x64", True)
        function: Any = program.function("jax")
        self._function = function
        self._arguments = [jax.numpy.array(v) if type(v) is np.ndarray else v for v in arguments]
        with contextlib.suppress(AttributeError):  # one that is not jitted compiles as it runs
            function.lower(*self._arguments).compile()

    def restore(self) -> None:
        self._jax.block_until_ready(self._arguments)

    def call(self) -> None:
        self._jax.block_until_ready(self._function(*self._arguments))

    def values(self) -> None:
        return None


SIDES: dict[str, type[Side]] = {"cthreads": Cthreads, "cupy": CuPy, "jax": Jax}
