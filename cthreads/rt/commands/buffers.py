"""Vulkan's command buffers and barriers. The caller holds the device's lock."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cthreads.rt.driver.vk import Handle, Vulkan

MAX_SUBMITTED = 256
"""Command buffers in one submission."""

_RESETTABLE, _SIMULTANEOUS_USE = 0x2, 0x4
_COMPUTE, _SHADER_WRITES, _SHADER_ACCESSES = 0x800, 0x40, 0x60
_COMPUTE_AND_TRANSFER, _HOST = 0x1800, 0x4000
_DEVICE_WRITES, _ALL_ACCESSES = 0x1040, 0x7860


class CommandBuffer(NamedTuple):
    handle: Handle
    submit_info: Handle
    """Submits it by itself."""


class CommandBuffers:
    """The command pool of a device."""

    def __init__(self, vk: Vulkan, device: Handle, queue_family: int) -> None:
        self._vk, self._device = vk, device
        self._pool = vk.create(
            "CommandPool", device, flags=_RESETTABLE, queueFamilyIndex=queue_family
        )
        self._spare: list[CommandBuffer] = []
        self._several_handles = vk.ffi.new("VkCommandBuffer[]", MAX_SUBMITTED)
        self._several = vk.struct("SubmitInfo", pCommandBuffers=self._several_handles)
        self._begin = vk.struct("CommandBufferBeginInfo")
        self._begin_repeated = vk.struct("CommandBufferBeginInfo", flags=_SIMULTANEOUS_USE)
        self._full_barrier = vk.struct(
            "MemoryBarrier", srcAccessMask=_DEVICE_WRITES, dstAccessMask=_ALL_ACCESSES
        )
        self._compute_barrier = vk.struct(
            "MemoryBarrier", srcAccessMask=_SHADER_WRITES, dstAccessMask=_SHADER_ACCESSES
        )

    def record(self, encode: Callable[[Handle], None], is_repeated: bool = False) -> CommandBuffer:
        """A command buffer of what `encode` writes to its handle. It goes back through `recycle`.

        One that `is_repeated` may be submitted again while it is in flight.
        """
        vk = self._vk
        buffer = self._spare.pop() if self._spare else self._allocate()
        try:
            info = self._begin_repeated if is_repeated else self._begin
            vk.call("vkBeginCommandBuffer", buffer.handle, info)
            encode(buffer.handle)
            vk.call("vkEndCommandBuffer", buffer.handle)
        except BaseException:  # half recorded, it could not be begun again
            vk.lib.vkFreeCommandBuffers(self._device, self._pool, 1, [buffer.handle])
            raise
        return buffer

    def recycle(self, buffer: CommandBuffer) -> None:
        self._spare.append(buffer)

    def submit_info(self, buffers: Sequence[CommandBuffer]) -> Handle:
        """Submits these buffers together. It is valid until the next call."""
        if (count := len(buffers)) == 1:
            return buffers[0].submit_info
        self._several.commandBufferCount = count
        self._several_handles[0:count] = [buffer.handle for buffer in buffers]
        return self._several

    def full_barrier(self, handle: Handle) -> None:
        """Show all earlier writes to later dispatches and transfers, and to the host."""
        null, stages = self._vk.null, _COMPUTE_AND_TRANSFER
        self._vk.lib.vkCmdPipelineBarrier(
            handle, stages, stages | _HOST, 0, 1, self._full_barrier, 0, null, 0, null
        )

    def compute_barrier(self, handle: Handle) -> None:
        """Order two dispatches. This spares the device a flush for the host."""
        null = self._vk.null
        self._vk.lib.vkCmdPipelineBarrier(
            handle, _COMPUTE, _COMPUTE, 0, 1, self._compute_barrier, 0, null, 0, null
        )

    def close(self) -> None:
        self._vk.destroy("CommandPool", self._device, self._pool)

    def _allocate(self) -> CommandBuffer:
        vk = self._vk
        info = vk.struct("CommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        out = vk.ffi.new("VkCommandBuffer[1]")
        vk.call("vkAllocateCommandBuffers", self._device, info, out)
        submit_info = vk.struct("SubmitInfo", commandBufferCount=1, pCommandBuffers=out)
        return CommandBuffer(out[0], submit_info)
