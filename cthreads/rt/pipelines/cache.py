"""Pipelines: SPIR-V that the driver has compiled, kept for as long as a program uses it."""

from __future__ import annotations

import struct
from threading import RLock
from weakref import WeakSet

from cthreads.abi import Program, addressed_arrays, scalar_slots
from cthreads.rt.driver.adapters import DeviceInfo
from cthreads.rt.driver.vk import COMPUTE_STAGE, SUCCESS, Handle, Vulkan
from cthreads.rt.pipelines import statistics
from cthreads.rt.pipelines.descriptors import DescriptorLayout
from cthreads.rt.pipelines.store import PipelineStore

MAX_PIPELINES = 512
"""Past this many, the oldest of those that nothing uses are destroyed."""

_FULL_SUBGROUPS = 0x2
_LOOP_MERGE = struct.pack("<HH", 246, 4)
"""The first word of an `OpLoopMerge`: its opcode and its length."""


class Pipeline:
    def __init__(self, handle: Handle, layout: DescriptorLayout) -> None:
        self.handle, self.layout = handle, layout
        self.users: WeakSet[Executable] = WeakSet()


class Executable:
    """A program with its pipeline, ready to be dispatched on one device."""

    def __init__(self, program: Program, pipeline: Pipeline) -> None:
        self.program, self.pipeline = program, pipeline
        self.can_fault, self.can_print = program.can_fault, program.can_print
        self.addressed = addressed_arrays(program.signature)
        """The arrays that are too large to bind, and that are passed by their address."""
        accesses = enumerate(program.accesses)
        self.touched = [(k, each.writes) for k, each in accesses if each.reads or each.writes]
        """The arrays that it reads or writes, and whether it writes each."""
        slots = scalar_slots(program.signature)
        self.scalar_bytes = slots[-1].offset + slots[-1].stored.size if slots else 0
        self.may_loop = _LOOP_MERGE in program.spirv


def binding_numbers(program: Program) -> tuple[int, ...]:
    """A program's bindings, in the order of their ranges: scalars, arrays, tables and logs."""
    fault_log = len(program.accesses) + 1
    numbers = list(range(fault_log))
    if program.tables:
        numbers.append(fault_log + 2)
    if program.can_fault:
        numbers.append(fault_log)
    if program.can_print:
        numbers.append(fault_log + 1)
    return tuple(numbers)


class Pipelines:
    """The pipelines of one device. It takes the device's lock, but not while it compiles."""

    def __init__(
        self, vk: Vulkan, device: Handle, lock: RLock, store: PipelineStore, info: DeviceInfo
    ) -> None:
        self._vk, self._device, self._lock, self._store, self._info = vk, device, lock, store, info
        self._layouts: dict[tuple[int, ...], DescriptorLayout] = {}
        self._pipelines: dict[tuple[bytes, tuple[int, ...]], Pipeline] = {}

    def __len__(self) -> int:
        return len(self._pipelines)

    def load(self, program: Program) -> Executable:
        numbers = binding_numbers(program)
        key = (program.spirv, numbers)
        with self._lock:
            if key in self._pipelines:
                return _user_of(self._pipelines[key], program)
            if numbers not in self._layouts:
                self._layouts[numbers] = DescriptorLayout(self._vk, self._device, numbers)
        layout = self._layouts[numbers]
        compiled = Pipeline(self._compile(program, layout), layout)
        with self._lock:
            self._destroy_unused()
            pipeline = self._pipelines.setdefault(key, compiled)
            if pipeline is not compiled:  # another thread compiled the same module meanwhile
                self._vk.destroy("Pipeline", self._device, compiled.handle)
            return _user_of(pipeline, program)

    def statistics(self, program: Program) -> dict[str, int | float]:
        """What the driver says of its code. Asking may slow it, so this compiles a second time."""
        layout = self.load(program).pipeline.layout
        if statistics.FEATURE not in self._info.features:
            return {}
        handle = self._compile(program, layout, statistics.CAPTURE_STATISTICS)
        try:
            return statistics.statistics_of(self._vk, self._device, handle)
        finally:
            self._vk.destroy("Pipeline", self._device, handle)

    def _destroy_unused(self) -> None:
        """A command list holds its executables, so an unused pipeline is in none."""
        if len(self._pipelines) >= MAX_PIPELINES:
            unused = [key for key, pipeline in self._pipelines.items() if not pipeline.users]
            for key in unused[: len(self._pipelines) - MAX_PIPELINES // 2]:
                self._vk.destroy("Pipeline", self._device, self._pipelines.pop(key).handle)

    def close(self) -> None:
        while self._pipelines:
            self._vk.destroy("Pipeline", self._device, self._pipelines.popitem()[1].handle)
        for layout in self._layouts.values():
            layout.close()

    def _compile(self, program: Program, layout: DescriptorLayout, flags: int = 0) -> Handle:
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
                flags=_FULL_SUBGROUPS if self._has_full_subgroups(program) else 0,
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


def _user_of(pipeline: Pipeline, program: Program) -> Executable:
    executable = Executable(program, pipeline)
    pipeline.users.add(executable)
    return executable
