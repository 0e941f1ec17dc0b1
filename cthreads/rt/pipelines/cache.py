"""The one owner of pipelines, layouts and descriptor sets."""

from __future__ import annotations

from dataclasses import dataclass

from cthreads.abi import PUSH_CONSTANT_BYTES, Program
from cthreads.rt import statistics
from cthreads.rt.driver.adapters import DeviceInfo
from cthreads.rt.pipelines.store import PipelineStore
from cthreads.rt.driver.vk import COMPUTE_STAGE, SUCCESS, Handle, Vulkan

_STORAGE_BUFFER = 7
_FULL_SUBGROUPS = 0x2
_SETS_PER_POOL = 32


class Layout:
    """A set of storage buffers at the given binding numbers. Its descriptor sets are reused."""

    def __init__(self, vk: Vulkan, device: Handle, numbers: tuple[int, ...]) -> None:
        self._vk, self._device, self._count = vk, device, len(numbers)
        each = {"descriptorType": _STORAGE_BUFFER, "descriptorCount": 1}
        self._set_layout = vk.create(
            "DescriptorSetLayout",
            device,
            bindingCount=len(numbers),
            pBindings=[{"binding": n, "stageFlags": COMPUTE_STAGE, **each} for n in numbers],
        )
        try:
            self.handle = vk.create(
                "PipelineLayout",
                device,
                setLayoutCount=1,
                pSetLayouts=[self._set_layout],
                pushConstantRangeCount=1,
                pPushConstantRanges=[{"stageFlags": COMPUTE_STAGE, "size": PUSH_CONSTANT_BYTES}],
            )
        except BaseException:
            vk.destroy("DescriptorSetLayout", device, self._set_layout)
            raise
        self._ranges = vk.ffi.new("VkDescriptorBufferInfo[]", len(numbers))
        writes = [
            vk.struct("WriteDescriptorSet", dstBinding=n, pBufferInfo=self._ranges + k, **each)
            for k, n in enumerate(numbers)
        ]
        self._writes = vk.ffi.new("VkWriteDescriptorSet[]", [write[0] for write in writes])
        self._pools: list[Handle] = []
        self._spare: list[Handle] = []

    def describe(self, ranges: list[tuple[Handle, int, int]]) -> Handle:
        """A descriptor set of these buffers, offsets and sizes. It goes back through `recycle`."""
        if not self._spare:
            self._grow()
        descriptors = self._spare.pop()
        self._ranges[0 : self._count] = ranges
        for write in self._writes:
            write.dstSet = descriptors
        vk = self._vk
        vk.lib.vkUpdateDescriptorSets(self._device, self._count, self._writes, 0, vk.null)
        return descriptors

    def recycle(self, descriptors: Handle) -> None:
        self._spare.append(descriptors)

    def _grow(self) -> None:
        vk = self._vk
        sizes = [{"type": _STORAGE_BUFFER, "descriptorCount": _SETS_PER_POOL * self._count}]
        pool = vk.create(
            "DescriptorPool",
            self._device,
            maxSets=_SETS_PER_POOL,
            poolSizeCount=1,
            pPoolSizes=sizes,
        )
        info = vk.struct(
            "DescriptorSetAllocateInfo",
            descriptorPool=pool,
            descriptorSetCount=_SETS_PER_POOL,
            pSetLayouts=[self._set_layout] * _SETS_PER_POOL,
        )
        sets = vk.ffi.new("VkDescriptorSet[]", _SETS_PER_POOL)
        try:
            vk.call("vkAllocateDescriptorSets", self._device, info, sets)
        except BaseException:
            vk.destroy("DescriptorPool", self._device, pool)
            raise
        self._pools.append(pool)
        self._spare.extend(sets)

    def close(self) -> None:
        for pool in self._pools:
            self._vk.destroy("DescriptorPool", self._device, pool)
        self._vk.destroy("PipelineLayout", self._device, self.handle)
        self._vk.destroy("DescriptorSetLayout", self._device, self._set_layout)


@dataclass(frozen=True)
class Pipeline:
    handle: Handle
    layout: Layout


def binding_numbers(program: Program) -> tuple[int, ...]:
    """The bindings that a program has: scalars, arrays, and whichever logs it writes."""
    logs = len(program.accesses) + 1
    return (*range(logs), *[logs] * program.can_fault, *[logs + 1] * program.can_print)


class Pipelines:
    """The caller holds the device's lock."""

    def __init__(self, vk: Vulkan, device: Handle, store: PipelineStore, info: DeviceInfo) -> None:
        self._vk, self._device, self._store, self._info = vk, device, store, info
        self._layouts: dict[tuple[int, ...], Layout] = {}
        self._pipelines: dict[tuple[bytes, tuple[int, ...]], Pipeline] = {}
        self.evictions = 0
        """A command buffer recorded before this last changed may name a destroyed pipeline."""

    def __len__(self) -> int:
        return len(self._pipelines)

    def get(self, program: Program) -> Pipeline:
        numbers = binding_numbers(program)
        key = (program.spirv, numbers)
        if (pipeline := self._pipelines.get(key)) is None:
            if numbers not in self._layouts:
                self._layouts[numbers] = Layout(self._vk, self._device, numbers)
            layout = self._layouts[numbers]
            pipeline = Pipeline(self._compile(program, layout), layout)
        else:
            del self._pipelines[key]  # it moves to the end
        self._pipelines[key] = pipeline
        return pipeline

    def statistics(self, program: Program) -> dict[str, int | float]:
        """From a pipeline of its own, since asking for them may slow a driver's compiler."""
        if statistics.FEATURE not in self._info.features:
            return {}
        handle = self._compile(program, self.get(program).layout, statistics.CAPTURE_STATISTICS)
        try:
            return statistics.statistics_of(self._vk, self._device, handle)
        finally:
            self._vk.destroy("Pipeline", self._device, handle)

    def shrink(self, keep: int) -> None:
        """Destroy all but the latest pipelines. No recording may be left that uses them."""
        self.evictions += 1
        for key in list(self._pipelines)[: max(0, len(self._pipelines) - keep)]:
            self._vk.destroy("Pipeline", self._device, self._pipelines.pop(key).handle)

    def close(self) -> None:
        self.shrink(0)
        for layout in self._layouts.values():
            layout.close()

    def _compile(self, program: Program, layout: Layout, flags: int = 0) -> Handle:
        vk, device, spirv = self._vk, self._device, program.spirv
        stored = b"" if flags else self._store.load(spirv)
        words = vk.ffi.from_buffer("uint32_t[]", bytearray(spirv))
        module = vk.create("ShaderModule", device, codeSize=len(spirv), pCode=words)
        cache = vk.null
        try:
            data = vk.ffi.from_buffer(stored)
            cache = vk.create("PipelineCache", device, initialDataSize=len(data), pInitialData=data)
            stage = vk.struct(
                "PipelineShaderStageCreateInfo",
                pNext=self._subgroup_size(program),
                flags=_FULL_SUBGROUPS * self._has_full_subgroups(program),
                stage=COMPUTE_STAGE,
                module=module,
                pName=b"main",
            )
            info = vk.struct(
                "ComputePipelineCreateInfo", flags=flags, stage=stage[0], layout=layout.handle
            )
            out = vk.ffi.new("VkPipeline *")
            vk.call("vkCreateComputePipelines", device, cache, 1, info, vk.null, out)
            if not (stored or flags):
                self._store.save(spirv, self._contents(cache))
            return out[0]
        finally:
            vk.destroy("PipelineCache", device, cache)
            vk.destroy("ShaderModule", device, module)

    def _subgroup_size(self, program: Program) -> Handle:
        """Unless asked, a driver may run fewer lanes in a subgroup than the size it reports."""
        if not program.uses_subgroups or "subgroupSizeControl" not in self._info.features:
            return self._vk.null
        return self._vk.struct(
            "PipelineShaderStageRequiredSubgroupSizeCreateInfo",
            requiredSubgroupSize=self._info.subgroup_size,
        )

    def _has_full_subgroups(self, program: Program) -> bool:
        """Unless asked, a driver may leave lanes empty that the workgroup could fill."""
        info, needs = self._info, {need.feature for need in program.requirements}
        if "computeFullSubgroups" in needs:
            return True
        is_possible = "computeFullSubgroups" in info.features and program.uses_subgroups
        return is_possible and program.workgroup[0] % info.subgroup_size == 0

    def _contents(self, cache: Handle) -> bytes:
        vk, read = self._vk, self._vk.lib.vkGetPipelineCacheData
        size = vk.ffi.new("size_t *")
        read(self._device, cache, size, vk.null)
        data = bytearray(size[0])
        is_whole = read(self._device, cache, size, vk.ffi.from_buffer(data)) == SUCCESS
        return bytes(data[: size[0]]) if is_whole else b""
