"""The least that a launch from Python can cost: bare Vulkan calls on our compiler's saxpy.

All is set up beforehand. A launch writes the scalars, records one dispatch, submits it and polls
the fence, with no argument checked and nothing looked up.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.sides import cthreads_gpu
from benchmarks.sides.vulkan_probe import Probe, keep
from benchmarks.timing import Figures, Plan, latency
from benchmarks.workloads import tiny
from cthreads import compiler
from cthreads.abi import PUSH_CONSTANT_BYTES, Target, scalar_slots
from cthreads.lang.definition import DEFAULT_BLOCK, DEFINITION_ATTRIBUTE

_BUFFER_BYTES = 256


def start() -> str:
    cthreads_gpu.start()
    return Probe().describe()


class _Device:
    def __init__(self) -> None:
        probe = Probe()
        self.vk, self._physical = vk, physical = probe.vk, probe.physical
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)
        self._family = next(
            k for k, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
        )
        queues = [
            keep(vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self._family, pQueuePriorities=[1.0]))
        ]
        self._handle = vk.vkCreateDevice(
            physical, vk.VkDeviceCreateInfo(pQueueCreateInfos=queues), None
        )

    def _create(self, kind: str, **members: object) -> Any:
        info = getattr(self.vk, f"Vk{kind}CreateInfo")(**members)
        return getattr(self.vk, f"vkCreate{kind}")(self._handle, info, None)

    def mapped_buffer(self) -> tuple[Any, Any]:
        """A buffer and its bytes: in the device's own memory, if the host can map that."""
        vk, device = self.vk, self._handle
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        buffer = self._create("Buffer", size=_BUFFER_BYTES, usage=usage)
        needs = vk.vkGetBufferMemoryRequirements(device, buffer)
        memory = vk.vkGetPhysicalDeviceMemoryProperties(self._physical)
        mapped = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        index = next(
            k
            for flags in (mapped | vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, mapped)
            for k in range(memory.memoryTypeCount)
            if needs.memoryTypeBits >> k & 1
            and memory.memoryTypes[k].propertyFlags & flags == flags
        )
        request = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
        block = vk.vkAllocateMemory(device, request, None)
        vk.vkBindBufferMemory(device, buffer, block, 0)
        return buffer, vk.vkMapMemory(device, block, 0, _BUFFER_BYTES, 0)

    def _descriptors(self, buffers: Sequence[Any]) -> tuple[Any, Any]:
        """A set layout, and a set that binds these buffers in order."""
        vk, storage = self.vk, self.vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        bindings = [
            vk.VkDescriptorSetLayoutBinding(k, storage, 1, vk.VK_SHADER_STAGE_COMPUTE_BIT)
            for k in range(len(buffers))
        ]
        layout = self._create("DescriptorSetLayout", pBindings=bindings)
        sizes = [vk.VkDescriptorPoolSize(storage, len(buffers))]
        pool = self._create("DescriptorPool", maxSets=1, pPoolSizes=sizes)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[layout])
        descriptors = vk.vkAllocateDescriptorSets(self._handle, request)[0]
        for k, buffer in enumerate(buffers):
            whole = [vk.VkDescriptorBufferInfo(buffer, 0, _BUFFER_BYTES)]
            write = vk.VkWriteDescriptorSet(
                dstSet=descriptors,
                dstBinding=k,
                descriptorCount=1,
                descriptorType=storage,
                pBufferInfo=whole,
            )
            vk.vkUpdateDescriptorSets(self._handle, 1, [write], 0, None)
        return layout, descriptors

    def dispatcher(self, spirv: bytes, buffers: Sequence[Any]) -> Callable[[], None]:
        """The call that runs one workgroup and waits for it."""
        vk, lib, ffi, device = self.vk, self.vk.lib, self.vk.ffi, self._handle
        stage, compute = vk.VK_SHADER_STAGE_COMPUTE_BIT, vk.VK_PIPELINE_BIND_POINT_COMPUTE
        set_layout, descriptors = self._descriptors(buffers)
        ranges = [vk.VkPushConstantRange(stage, 0, PUSH_CONSTANT_BYTES)]
        layout = self._create(
            "PipelineLayout", pSetLayouts=[set_layout], pPushConstantRanges=ranges
        )
        module = self._create("ShaderModule", codeSize=len(spirv), pCode=spirv)
        entry = keep(vk.VkPipelineShaderStageCreateInfo(stage=stage, module=module, pName="main"))
        info = vk.VkComputePipelineCreateInfo(stage=entry, layout=layout)
        pipeline = vk.vkCreateComputePipelines(device, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        resettable = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool = self._create("CommandPool", flags=resettable, queueFamilyIndex=self._family)
        request = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        commands = vk.vkAllocateCommandBuffers(device, request)[0]
        queue, fence = vk.vkGetDeviceQueue(device, self._family, 0), self._create("Fence")
        fences, sets = ffi.new("VkFence[]", [fence]), ffi.new("VkDescriptorSet[]", [descriptors])
        push = struct.pack("6I", 0, 0, 0, *DEFAULT_BLOCK)
        begin = ffi.addressof(keep(vk.VkCommandBufferBeginInfo()))
        submit = ffi.addressof(keep(vk.VkSubmitInfo(pCommandBuffers=[commands])))
        write, read = vk.VK_ACCESS_SHADER_WRITE_BIT, vk.VK_ACCESS_SHADER_READ_BIT
        barrier = ffi.addressof(
            keep(vk.VkMemoryBarrier(srcAccessMask=write, dstAccessMask=read | write))
        )
        shader, null, not_ready = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, ffi.NULL, vk.VK_NOT_READY

        def dispatch() -> None:
            lib.vkBeginCommandBuffer(commands, begin)
            lib.vkCmdBindPipeline(commands, compute, pipeline)
            lib.vkCmdBindDescriptorSets(commands, compute, layout, 0, 1, sets, 0, null)
            lib.vkCmdPushConstants(commands, layout, stage, 0, PUSH_CONSTANT_BYTES, push)
            lib.vkCmdDispatch(commands, 1, 1, 1)
            lib.vkCmdPipelineBarrier(commands, shader, shader, 0, 1, barrier, 0, null, 0, null)
            lib.vkEndCommandBuffer(commands)
            lib.vkQueueSubmit(queue, 1, submit, fence)
            while lib.vkGetFenceStatus(device, fence) == not_ready:
                pass
            lib.vkResetFences(device, 1, fences)

        return dispatch


def measure_launch(plan: Plan) -> Figures:
    workload, device = tiny(), _Device()
    (n, a, x), (y,) = workload.inputs, workload.outputs
    definition = getattr(workload.kernel, DEFINITION_ATTRIBUTE)
    prepared = compiler.Kernel(definition).build().prepare(Target())
    assert prepared and not prepared[0].sites, "saxpy has kept checks, which would need a log"
    program = prepared[0]
    slots = scalar_slots(program.signature)
    values = [a if slot.name == "a" else n for slot in slots]  # the rest are n and two lengths
    pack = struct.Struct("".join(slot.stored.code for slot in slots)).pack_into

    buffers, (scalars, x_bytes, y_bytes) = zip(
        *(device.mapped_buffer() for _ in range(3)), strict=True
    )
    result = np.frombuffer(y_bytes, np.float32, 4)
    np.frombuffer(x_bytes, np.float32, 4)[:], result[:] = x, y
    dispatch = device.dispatcher(program.spirv, buffers)

    def launch() -> None:
        pack(scalars, 0, *values)
        dispatch()

    launch()
    workload.check(result)
    return latency(launch, plan)
