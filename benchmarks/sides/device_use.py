"""The memory that all processes hold on an NVIDIA card, as `nvidia-smi` sees it."""

import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchmarks.sides.vulkan_probe import Probe

PERIOD_MS = 20


def _uuid_of(probe: Probe) -> uuid.UUID:
    vk = probe.vk
    identity = vk.VkPhysicalDeviceIDProperties()
    query = vk.VkPhysicalDeviceProperties2(pNext=identity)
    vk.lib.vkGetPhysicalDeviceProperties2(probe.physical, vk.ffi.addressof(query))
    return uuid.UUID(bytes=bytes(list(identity.deviceUUID)))


@contextmanager
def sampling(probe: Probe) -> Iterator[Callable[[], int | None]]:
    """Gives a function that stops the sampler, and returns the most bytes seen, or None."""
    card = f"GPU-{_uuid_of(probe)}"
    if not shutil.which("nvidia-smi"):
        yield lambda: None
        return
    command = ["nvidia-smi", "-i", card, "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*command, "-lms", str(PERIOD_MS)], stdout=log) as sampler,
    ):

        def most() -> int | None:
            sampler.terminate()
            sampler.wait()
            log.seek(0)
            return max((int(line) << 20 for line in log if line.strip().isdigit()), default=None)

        try:
            yield most
        finally:
            sampler.terminate()
