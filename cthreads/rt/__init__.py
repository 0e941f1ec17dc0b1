"""The Vulkan runtime: devices, memory, transfers and dispatches.

It knows a kernel only as an `abi.Program`, and an array only as bytes. Importing it loads neither
the Vulkan binding nor a driver. Every method of `Device` may be called from any thread.
"""

from cthreads.rt.commands.timing import Span
from cthreads.rt.commands.work import Binding, Task, Work
from cthreads.rt.device import Device, is_inside_a_device
from cthreads.rt.driver.adapters import DeviceInfo
from cthreads.rt.driver.cuda import CudaCard
from cthreads.rt.locks import is_held_here, run_within
from cthreads.rt.memory.allocator import Block, Kind, cuda_address
from cthreads.rt.memory.ticket import Ticket
from cthreads.rt.pipelines.cache import Executable
from cthreads.rt.pipelines.limits import check_program, driver_notices
from cthreads.rt.system import System, forked
from cthreads.rt.transfers import download, is_read_directly, upload

__all__ = [
    "Binding",
    "Block",
    "CudaCard",
    "Device",
    "DeviceInfo",
    "Executable",
    "Kind",
    "Span",
    "System",
    "Task",
    "Ticket",
    "Work",
    "check_program",
    "cuda_address",
    "download",
    "driver_notices",
    "forked",
    "is_held_here",
    "is_inside_a_device",
    "is_read_directly",
    "run_within",
    "upload",
]
