"""Descriptor sets, which tell a dispatch where its buffers are. They need the device's lock."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import ExitStack

from cthreads.abi import PUSH_CONSTANT_BYTES
from cthreads.rt.driver.vk import COMPUTE_STAGE, Handle, Vulkan

SETS_PER_POOL = 32

_STORAGE_BUFFER = 7
_BUFFER_INFO = "QQQ"
"""A `VkDescriptorBufferInfo`: the buffer, an offset and a size."""


class DescriptorLayout:
    """Storage buffers at the given binding numbers, and a pool of descriptor sets for them."""

    def __init__(self, vk: Vulkan, device: Handle, numbers: tuple[int, ...]) -> None:
        self._vk, self._device, self._count = vk, device, len(numbers)
        self._pack = struct.Struct(_BUFFER_INFO * len(numbers)).pack
        self._pools: list[Handle] = []
        self._spare: list[Handle] = []
        each = {"descriptorType": _STORAGE_BUFFER, "descriptorCount": 1}
        stride = struct.calcsize(_BUFFER_INFO)
        with ExitStack() as undo:
            self._set_layout = vk.create(
                "DescriptorSetLayout",
                device,
                bindingCount=len(numbers),
                pBindings=[{"binding": n, "stageFlags": COMPUTE_STAGE, **each} for n in numbers],
            )
            undo.callback(vk.destroy, "DescriptorSetLayout", device, self._set_layout)
            self._template = vk.create(
                "DescriptorUpdateTemplate",
                device,
                descriptorUpdateEntryCount=len(numbers),
                pDescriptorUpdateEntries=[
                    {"dstBinding": number, "offset": k * stride, "stride": stride, **each}
                    for k, number in enumerate(numbers)
                ],
                descriptorSetLayout=self._set_layout,
            )
            undo.callback(vk.destroy, "DescriptorUpdateTemplate", device, self._template)
            self.handle = vk.create(
                "PipelineLayout",
                device,
                setLayoutCount=1,
                pSetLayouts=[self._set_layout],
                pushConstantRangeCount=1,
                pPushConstantRanges=[{"stageFlags": COMPUTE_STAGE, "size": PUSH_CONSTANT_BYTES}],
            )
            undo.pop_all()

    def describe(self, ranges: Sequence[int]) -> Handle:
        """A pointer to a descriptor set of these ranges. It goes back through `recycle`.

        `ranges` has three numbers for each binding: its buffer's handle, an offset and a size.
        """
        if not self._spare:
            self._grow()
        descriptors = self._spare.pop()
        self._vk.lib.vkUpdateDescriptorSetWithTemplate(
            self._device, descriptors[0], self._template, self._pack(*ranges)
        )
        return descriptors

    def recycle(self, descriptors: Handle) -> None:
        self._spare.append(descriptors)

    def _grow(self) -> None:
        vk = self._vk
        sizes = [{"type": _STORAGE_BUFFER, "descriptorCount": SETS_PER_POOL * self._count}]
        pool = vk.create(
            "DescriptorPool", self._device, maxSets=SETS_PER_POOL, poolSizeCount=1, pPoolSizes=sizes
        )
        info = vk.struct(
            "DescriptorSetAllocateInfo",
            descriptorPool=pool,
            descriptorSetCount=SETS_PER_POOL,
            pSetLayouts=[self._set_layout] * SETS_PER_POOL,
        )
        sets = vk.ffi.new("VkDescriptorSet[]", SETS_PER_POOL)
        try:
            vk.call("vkAllocateDescriptorSets", self._device, info, sets)
        except BaseException:
            vk.destroy("DescriptorPool", self._device, pool)
            raise
        self._pools.append(pool)
        self._spare += [vk.ffi.new("VkDescriptorSet *", each) for each in sets]

    def close(self) -> None:
        vk, device = self._vk, self._device
        for pool in self._pools:
            vk.destroy("DescriptorPool", device, pool)
        vk.destroy("PipelineLayout", device, self.handle)
        vk.destroy("DescriptorUpdateTemplate", device, self._template)
        vk.destroy("DescriptorSetLayout", device, self._set_layout)
