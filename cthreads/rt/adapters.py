"""What a physical device says of itself. Limits are always queried, never assumed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from cthreads.abi import FEATURES, SUBGROUP_FEATURES, SUBGROUP_SIZES, Extent, Target
from cthreads.rt.instance import Instance
from cthreads.rt.matrix_units import matrix_unit
from cthreads.rt.vk import API_VERSION, Handle, Vulkan

# VkPhysicalDeviceType, best first.
_KINDS = {2: "discrete", 1: "integrated", 3: "virtual", 0: "other", 4: "software"}
_NVIDIA, _LLVMPIPE = 4, 13
_GRAPHICS_QUEUE, _COMPUTE_QUEUE = 0x1, 0x2
_COMPUTE_STAGE = 0x20
_ATOMIC_FLOAT = b"VK_EXT_shader_atomic_float"
_ATOMIC_ADDS = {32: "shaderBufferFloat32AtomicAdd", 64: "shaderBufferFloat64AtomicAdd"}
_HOST_MEMORY = b"VK_EXT_external_memory_host"
_BUFFER_LIMIT = b"VK_KHR_maintenance4"
_REACH = 8 << 31
"""The bytes that an `int` can index, in the widest numbers."""
_ADDRESSING = {"bufferDeviceAddress", "shaderInt64"}
_EXTENSION_FEATURES = {
    _ATOMIC_FLOAT: ("ShaderAtomicFloatFeaturesEXT", *_ATOMIC_ADDS.values()),
    b"VK_KHR_cooperative_matrix": ("CooperativeMatrixFeaturesKHR", "cooperativeMatrix"),
    b"VK_EXT_subgroup_size_control": ("SubgroupSizeControlFeatures", "computeFullSubgroups"),
    b"VK_KHR_pipeline_executable_properties": (
        "PipelineExecutablePropertiesFeaturesKHR",
        "pipelineExecutableInfo",
    ),
}
"""Each extension's struct, and the features in it that we use."""
PORTABILITY_SUBSET = b"VK_KHR_portability_subset"
_EXTENSIONS = (*_EXTENSION_FEATURES, _HOST_MEMORY, PORTABILITY_SUBSET)
"""Enabled wherever they are offered. A device that has the last may be opened only with it."""


@dataclass(frozen=True)
class DeviceInfo:
    """One device that can run kernels. Sizes are in bytes."""

    index: int
    name: str
    kind: str
    """discrete, integrated, virtual, other or software."""
    driver: str
    api_version: str
    memory: int
    features: frozenset[str] = field(repr=False)
    subgroup_size: int = field(repr=False)
    max_workgroup_invocations: int = field(repr=False)
    max_workgroup_size: Extent = field(repr=False)
    max_workgroup_count: Extent = field(repr=False)
    max_shared_bytes: int = field(repr=False)
    max_array_bytes: int = field(repr=False)
    max_binding_bytes: int = field(repr=False)
    """A larger array is reached by its address, in a variant of the kernel made for that."""
    max_bindings: int = field(repr=False)
    binding_alignment: int = field(repr=False)
    import_alignment: int = field(repr=False)
    """Of host memory that it imports; 0 if it cannot."""
    timestamp_period: float = field(repr=False)
    """Nanoseconds for each tick of its clock."""
    timestamp_bits: int = field(repr=False)
    """Its clock wraps after so many; 0 if it has none."""
    target: Target = field(repr=False)

    @property
    def software(self) -> bool:
        return self.kind == "software"

    def __str__(self) -> str:
        return f"{self.name} [software]" if self.software else self.name


@dataclass(frozen=True)
class Adapter:
    """A physical device, and what opening it needs."""

    handle: Handle
    info: DeviceInfo
    queue_family: int
    extensions: tuple[bytes, ...]
    max_allocations: int
    cache_tag: bytes
    """Differs wherever a pipeline cache could not be shared."""


def usable_adapters(instance: Instance) -> list[Adapter]:
    """The devices with Vulkan 1.2 and a compute queue, real GPUs first."""
    found = [a for handle in instance.physical_devices if (a := _describe(instance, handle))]
    found.sort(key=lambda adapter: list(_KINDS.values()).index(adapter.info.kind))
    return [replace(a, info=replace(a.info, index=index)) for index, a in enumerate(found)]


def feature_chain(vk: Vulkan, extensions: Collection[bytes]) -> tuple[Handle, dict[str, Handle]]:
    """An empty chain of feature structs, and the struct that holds each feature that we use."""
    newest = vk.struct("PhysicalDeviceVulkan12Features")
    newer = vk.struct("PhysicalDeviceVulkan11Features", pNext=newest)
    chain = vk.struct("PhysicalDeviceFeatures2", pNext=newer)
    structs = (chain.features, newer, newest)
    holders = {name: next(s for s in structs if hasattr(s, name)) for name in FEATURES}
    for extension, (struct, *names) in _EXTENSION_FEATURES.items():
        if extension in extensions:
            newest.pNext = added = vk.struct(f"PhysicalDevice{struct}", pNext=newest.pNext)
            holders.update(dict.fromkeys(names, added))
    return chain, holders


def memory_properties(vk: Vulkan, handle: Handle) -> Handle:
    properties = vk.struct("PhysicalDeviceMemoryProperties")
    vk.lib.vkGetPhysicalDeviceMemoryProperties(handle, properties)
    return properties


def best_family(families: Sequence[Handle]) -> int | None:
    """Best with a clock, and without graphics, which doubles NVIDIA's pause between submissions."""
    ranks = [
        (not family.timestampValidBits, family.queueFlags & _GRAPHICS_QUEUE, index)
        for index, family in enumerate(families)
        if family.queueFlags & _COMPUTE_QUEUE
    ]
    return min(ranks)[-1] if ranks else None


def _describe(instance: Instance, handle: Handle) -> Adapter | None:
    vk = instance.vk
    core = vk.struct("PhysicalDeviceProperties")
    vk.lib.vkGetPhysicalDeviceProperties(handle, core)
    families = vk.enumerate(
        "vkGetPhysicalDeviceQueueFamilyProperties", "VkQueueFamilyProperties", handle
    )
    family = best_family(families)
    if core.apiVersion < API_VERSION or family is None:
        return None
    offered = vk.enumerate(
        "vkEnumerateDeviceExtensionProperties", "VkExtensionProperties", handle, vk.null
    )
    names = [vk.ffi.string(extension.extensionName) for extension in offered]
    extensions = tuple(name for name in names if name in _EXTENSIONS)
    imports = vk.struct("PhysicalDeviceExternalMemoryHostPropertiesEXT")
    newest = vk.struct(
        "PhysicalDeviceVulkan12Properties", pNext=imports if _HOST_MEMORY in extensions else vk.null
    )
    buffers = vk.struct("PhysicalDeviceMaintenance4Properties", pNext=newest)
    newer = vk.struct(
        "PhysicalDeviceVulkan11Properties", pNext=buffers if _BUFFER_LIMIT in names else newest
    )
    properties = vk.struct("PhysicalDeviceProperties2", pNext=newer)
    vk.lib.vkGetPhysicalDeviceProperties2(handle, properties)
    chain, holders = feature_chain(vk, extensions)
    vk.lib.vkGetPhysicalDeviceFeatures2(handle, chain)
    features = {name for name, holder in holders.items() if getattr(holder, name)}
    if "vulkanMemoryModelDeviceScope" not in features:  # the model alone would forbid our atomics
        features.discard("vulkanMemoryModel")
    if newest.driverID == _LLVMPIPE and newer.subgroupSize != 8:  # it then crashes on matrices
        features.discard("cooperativeMatrix")
    smallest, largest = SUBGROUP_SIZES
    if newer.subgroupSupportedStages & _COMPUTE_STAGE and smallest <= newer.subgroupSize <= largest:
        supported = newer.subgroupSupportedOperations
        features.update(name for name, bit in SUBGROUP_FEATURES.items() if supported & bit)
    memory, limits, version = memory_properties(vk, handle), core.limits, core.apiVersion
    heaps = [memory.memoryHeaps[i] for i in range(memory.memoryHeapCount)]
    size, count = limits.maxComputeWorkGroupSize, limits.maxComputeWorkGroupCount
    # Its faults were seen in Mesa 22.3 and not in 26. Vulkan 1.4 came with Mesa 25.
    is_old_llvmpipe = newest.driverID == _LLVMPIPE and version >> 12 & 0x3FF < 4
    room = max(heap.size for heap in heaps if heap.flags & 1)
    # NVIDIA's driver allocates past its stated limit. A version that cannot must refuse.
    longest = buffers.maxBufferSize or newer.maxMemoryAllocationSize
    if newest.driverID != _NVIDIA:
        longest = min(longest, newer.maxMemoryAllocationSize)
    bindable = min(limits.maxStorageBufferRange, newer.maxMemoryAllocationSize, longest) & -16
    info = DeviceInfo(
        index=0,
        name=vk.text(core.deviceName),
        kind=_KINDS.get(core.deviceType, "other"),
        driver=f"{vk.text(newest.driverName)} {vk.text(newest.driverInfo)}",
        api_version=f"{version >> 22}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
        memory=room,
        features=frozenset(features),
        subgroup_size=newer.subgroupSize,
        max_workgroup_invocations=limits.maxComputeWorkGroupInvocations,
        max_workgroup_size=(size[0], size[1], size[2]),
        max_workgroup_count=(count[0], count[1], count[2]),
        max_shared_bytes=limits.maxComputeSharedMemorySize,
        max_array_bytes=max(
            bindable, min(longest, room, _REACH) & -16 if features >= _ADDRESSING else 0
        ),
        max_binding_bytes=bindable,
        max_bindings=min(
            limits.maxPerStageDescriptorStorageBuffers,
            limits.maxDescriptorSetStorageBuffers,
            limits.maxPerStageResources,
        ),
        binding_alignment=max(16, limits.minStorageBufferOffsetAlignment),
        import_alignment=imports.minImportedHostPointerAlignment,
        timestamp_period=limits.timestampPeriod,
        timestamp_bits=families[family].timestampValidBits,
        target=Target(
            max_workgroup=min(limits.maxComputeWorkGroupInvocations, size[0]),
            preserves_specials=tuple(
                width
                for width in (16, 32, 64)
                if getattr(newest, f"shaderSignedZeroInfNanPreserveFloat{width}")
            ),
            adds_floats_atomically=tuple(w for w, name in _ATOMIC_ADDS.items() if name in features),
            matrix_unit=matrix_unit(vk, instance.handle, handle, features, newer.subgroupSize),
            cuts_loops=newest.driverID == _LLVMPIPE,
            forgets_loop_results=is_old_llvmpipe,
            suspends_at_fences=is_old_llvmpipe,
            narrows_comparisons=is_old_llvmpipe,
            folds_zeros=newest.driverID == _LLVMPIPE,
            loads_for_idle_lanes=newest.driverID == _LLVMPIPE,
        ),
    )
    identity = f"{core.vendorID} {core.deviceID} {core.driverVersion} {info.driver}"
    tag = identity.encode() + bytes(core.pipelineCacheUUID)
    return Adapter(handle, info, family, extensions, limits.maxMemoryAllocationCount, tag)
