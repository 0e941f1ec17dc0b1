"""The Vulkan runtime: devices, memory, transfers and dispatches.

It knows a kernel only as an `abi.Program`, and an array only as bytes. Importing it loads neither
the Vulkan binding nor a driver. Every method of `Device` may be called from any thread.
"""

from cthreads.rt.driver.adapters import DeviceInfo
from cthreads.rt.device import Device, is_inside_a_device
from cthreads.rt.limits import check_program
from cthreads.rt.locks import is_held_here, within
from cthreads.rt.memory.allocator import Block, Kind
from cthreads.rt.queue import Ticket
from cthreads.rt.recordings import Binding
from cthreads.rt.schedule import Dispatch, Zero
from cthreads.rt.system import System, forked
from cthreads.rt.commands.timing import Span

__all__ = [
    "Binding",
    "Block",
    "Device",
    "DeviceInfo",
    "Dispatch",
    "Kind",
    "Span",
    "System",
    "Ticket",
    "Zero",
    "check_program",
    "forked",
    "is_held_here",
    "is_inside_a_device",
    "within",
]
