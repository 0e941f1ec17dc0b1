"""Vectors whose sites lie on several ranks, and graphs that pause for the host."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike

from cthreads.gpu import GpuArena, GpuGraph, gpu
from cthreads.lattice.distributed.ranks import Ranks
from cthreads.lattice.fields import Array
from cthreads.lattice.kernels import sums, vectors
from cthreads.lattice.memory import Memory
from cthreads.lattice.space import Space

Step = Callable[[], object]


class HaloMemory(Memory):
    """Also owns what the host has made or must read."""

    def __init__(self) -> None:
        super().__init__()
        self._mailboxes, self._kept_bytes = list[GpuArena](), 0

    def keep(self, *arrays: Array) -> None:
        self.arena.bind(**{f"halo {id(array)}": array for array in arrays})
        self._kept_bytes += sum(array.nbytes for array in arrays)

    def mailbox(self, memory: Literal["device", "host"], **arrays: Array) -> GpuArena:
        self._kept_bytes += sum(array.nbytes for array in arrays.values() if memory == "device")
        self._mailboxes.append(mailbox := GpuArena(memory=memory))
        return mailbox.bind(**arrays)

    def report(self) -> dict[str, int]:
        sizes = super().report()
        total = sizes.pop("total") + self._kept_bytes
        return sizes | ({"halo": self._kept_bytes} if self._kept_bytes else {}) | {"total": total}

    def release(self) -> None:
        self._kept_bytes = 0
        while self._mailboxes:
            self._mailboxes.pop().release(discard=True)
        super().release()


class Script:
    """Records and replays as a `GpuGraph` does, but is several, with the host's steps between."""

    def __init__(self, recording: "list[Script]") -> None:
        self._recording, self._steps, self._open = recording, list[Step](), ExitStack()

    def __enter__(self) -> Self:
        self._recording.append(self)
        self.pause()
        return self

    def __exit__(self, *error: Any) -> None:
        self._recording.pop()
        self._open.__exit__(*error)

    def pause(self, *steps: Step) -> None:
        self._open.close()
        self._steps += *steps, self._open.enter_context(GpuGraph()).launch

    def launch(self, times: int = 1) -> None:
        for step in self._steps * times:
            step()


class SharedSpace(Space):
    def __init__(self, ranks: Ranks, memory: HaloMemory, sites: int, dtype: DTypeLike) -> None:
        super().__init__(memory, sites, dtype)
        self._ranks, self._recording = ranks, list[Script]()
        self._own = np.zeros(sums.WIDTH // 2, self.wide)
        self._total = np.zeros((1, sums.WIDTH), self._own.real.dtype)
        self._mail = memory.mailbox("host", own=self._own, total=self._total)

    def graph(self) -> Any:
        return Script(self._recording)

    def pause(self, step: Step) -> None:
        """Submit the launches so far, and then do this on the host: now, or at every replay."""
        if self._recording:
            self._recording[-1].pause(step)
        else:
            step()

    def reduce(self, kernel: Any, *args: object) -> None:
        super().reduce(vectors.total, self._own)
        self.pause(self._add_up)
        gpu(kernel, self._total, *args, grid=sums.BLOCK)

    def _add_up(self) -> None:
        self._mail.sync("own")
        with np.errstate(all="ignore"):
            self._total[0] = self._ranks.share(self._own.view(self._total.dtype)).sum(0)
        self._mail.push("total")

    def largest(self, value: float) -> float:
        return float(self._ranks.share(np.array([value])).max())
