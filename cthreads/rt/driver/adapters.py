"""What a physical device says of itself. Limits are always queried, never assumed."""

from __future__ import annotations

import platform
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from cthreads.abi import (
    ALL_SUBGROUP_SIZES,
    BALLOT_FITS,
    FEATURES,
    FENCES,
    NARROW_TYPES,
    PROFILES,
    SUBGROUP_FEATURES,
    SUBGROUP_SIZES,
    Extent,
    Target,
)
from cthreads.rt.driver.floats import with_float_traits
from cthreads.rt.driver.instance import Instance
from cthreads.rt.driver.matrix_units import matrix_unit
from cthreads.rt.driver.vk import API_VERSION, Handle, Vulkan

# VkPhysicalDeviceType, best first.
_KINDS = {2: "discrete", 1: "integrated", 3: "virtual", 0: "other", 4: "software"}
_DRIVERS = {
    1: "amd",
    2: "amd",  # AMDVLK
    3: "amd",  # RADV
    4: "nvidia",
    5: "intel",
    6: "intel",  # ANV
    10: "swiftshader",
    13: "lavapipe",
    14: "metal",  # MoltenVK
}
"""By `VkDriverId`, the profile that has the driver's workarounds. Other drivers get none."""
_APPLE, _INTEL = 0x106B, 0x8086
_INTEL_LANES = 16
"""A thread's registers are divided among its lanes, so at the default of 32 kernels spill."""
_GRAPHICS_QUEUE, _COMPUTE_QUEUE = 0x1, 0x2
_COMPUTE_STAGE = 0x20
_ATOMIC_FLOAT = b"VK_EXT_shader_atomic_float"
_ATOMIC_ADDS = {32: "shaderBufferFloat32AtomicAdd", 64: "shaderBufferFloat64AtomicAdd"}
_HOST_MEMORY = b"VK_EXT_external_memory_host"
EXPORTS_MEMORY = b"VK_KHR_external_memory_fd"
_SIZE_CONTROL = b"VK_EXT_subgroup_size_control"
_BUFFER_LIMIT = b"VK_KHR_maintenance4"
_REACH = 8 << 31
"""The bytes that an `int` can index, in the widest numbers."""
_ADDRESSING = {"bufferDeviceAddress", "shaderInt64"}
_EXTENSION_FEATURES = {
    _ATOMIC_FLOAT: ("ShaderAtomicFloatFeaturesEXT", *_ATOMIC_ADDS.values()),
    b"VK_KHR_cooperative_matrix": ("CooperativeMatrixFeaturesKHR", "cooperativeMatrix"),
    _SIZE_CONTROL: ("SubgroupSizeControlFeatures", "computeFullSubgroups", "subgroupSizeControl"),
    b"VK_KHR_pipeline_executable_properties": (
        "PipelineExecutablePropertiesFeaturesKHR",
        "pipelineExecutableInfo",
    ),
    # Until this is enabled, NVIDIA's driver adds a bounds test of its own to every access.
    b"VK_EXT_pipeline_robustness": ("PipelineRobustnessFeaturesEXT", "pipelineRobustness"),
}
"""Each extension's struct, and the features in it that we use."""
PORTABILITY_SUBSET = b"VK_KHR_portability_subset"
_EXTENSIONS = (*_EXTENSION_FEATURES, _HOST_MEMORY, EXPORTS_MEMORY, PORTABILITY_SUBSET)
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
    """What `subgroup.size` is in every kernel."""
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
    needs_robust_access: bool
    """Without it, SwiftShader loads from a constant index even in a branch that no lane takes."""
    uuid: bytes
    """CUDA knows the same card by the same bytes."""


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


@dataclass(frozen=True)
class Properties:
    """The structs in which a device describes itself. One that it does not know holds zeros."""

    core: Handle
    vulkan11: Handle
    vulkan12: Handle
    subgroups: Handle
    imports: Handle
    buffers: Handle

    @property
    def driver(self) -> str:
        """The name of its profile."""
        name = _DRIVERS.get(self.vulkan12.driverID, "generic")
        # The old one's faults were seen in Mesa 22.3 and not in 26. Vulkan 1.4 came with Mesa 25.
        is_old = name == "lavapipe" and self.core.apiVersion >> 12 & 0x3FF < 4
        return "old-lavapipe" if is_old else name


def _properties(vk: Vulkan, handle: Handle, core: Handle, offered: Collection[bytes]) -> Properties:
    chain = vk.struct("PhysicalDeviceProperties2")

    def asked(name: str, extension: bytes | None = None) -> Handle:
        struct = vk.struct(f"PhysicalDevice{name}")
        if extension is None or extension in offered:
            struct.pNext, chain.pNext = chain.pNext, struct
        return struct

    properties = Properties(
        core,
        asked("Vulkan11Properties"),
        asked("Vulkan12Properties"),
        asked("SubgroupSizeControlProperties", _SIZE_CONTROL),
        asked("ExternalMemoryHostPropertiesEXT", _HOST_MEMORY),
        asked("Maintenance4Properties", _BUFFER_LIMIT),
    )
    vk.lib.vkGetPhysicalDeviceProperties2(handle, chain)
    return properties


def usable_features(properties: Properties, offered: Collection[str]) -> tuple[set[str], int]:
    """The features that can be trusted, and the size of subgroup that kernels get with them.

    `subgroupSizeControl` is kept only where pipelines must ask for that size.
    """
    features, basic, sizes = set(offered), properties.vulkan11, properties.subgroups
    vendor, lanes = properties.core.vendorID, basic.subgroupSize
    # MoltenVK guesses a range for Apple's GPUs, though all of them have 32 lanes.
    varies = sizes.minSubgroupSize < sizes.maxSubgroupSize and vendor != _APPLE
    if not (varies and sizes.requiredSubgroupSizeStages & _COMPUTE_STAGE):
        features.discard("subgroupSizeControl")
    is_steady = not varies or "subgroupSizeControl" in features
    if vendor == _INTEL and "subgroupSizeControl" in features:
        largest_block = properties.core.limits.maxComputeWorkGroupInvocations
        if largest_block <= _INTEL_LANES * sizes.maxComputeWorkgroupSubgroups:
            lanes = max(_INTEL_LANES, sizes.minSubgroupSize)
    smallest, largest = ALL_SUBGROUP_SIZES
    if (
        is_steady
        and basic.subgroupSupportedStages & _COMPUTE_STAGE
        and smallest <= lanes <= largest
    ):
        supported = basic.subgroupSupportedOperations
        features.update(name for name, bit in SUBGROUP_FEATURES.items() if supported & bit)
    if lanes <= 64:
        features.add(BALLOT_FITS)
    if properties.driver != "metal" or _metal_has_fences(properties):
        features.add(FENCES)
    if "vulkanMemoryModelDeviceScope" not in features:  # the model alone would forbid our atomics
        features.discard("vulkanMemoryModel")
    crashes_on_matrices = properties.driver.endswith("lavapipe") and lanes != 8
    if crashes_on_matrices or _emulates_matrices(properties):
        features.discard("cooperativeMatrix")
    return features, lanes


def _metal_has_fences(properties: Properties) -> bool:
    """Before MoltenVK 1.4 and macOS 15, a fence becomes a barrier for the whole workgroup."""
    macos = int(platform.mac_ver()[0].partition(".")[0] or 0)
    return bool(properties.core.driverVersion >= 1_04_00 and macos >= 15)


def _emulates_matrices(properties: Properties) -> bool:
    """ANV offers matrix instructions on GPUs that have no units, where plain code is better.

    Those are the integrated ones before Xe2, which dropped subgroups of 8, and the card DG1.
    """
    core = properties.core
    is_dg1, is_integrated = core.deviceID >> 8 == 0x49, _KINDS.get(core.deviceType) == "integrated"
    is_before_xe2 = properties.subgroups.minSubgroupSize < 16
    return bool(properties.driver == "intel" and is_before_xe2 and (is_integrated or is_dg1))


def within_limits(info: DeviceInfo) -> DeviceInfo:
    """The same device, with a target that counts on no more than its limits and features."""
    features, target = info.features, info.target
    lacks = {name: not features.issuperset(needs) for name, needs in NARROW_TYPES.items()}
    has_units = "cooperativeMatrix" in features and not any(lacks.values())
    target = replace(
        target,
        max_workgroup=min(info.max_workgroup_invocations, info.max_workgroup_size[0]),
        adds_floats_atomically=tuple(w for w, name in _ATOMIC_ADDS.items() if name in features),
        matrix_unit=target.matrix_unit if has_units else None,
        lacks_int8=lacks["int8"],
        lacks_int16=lacks["int16"],
        lacks_float16=lacks["float16"],
        lacks_subgroups=not features.issuperset(SUBGROUP_FEATURES),
        has_unusual_subgroups=not SUBGROUP_SIZES[0] <= info.subgroup_size <= SUBGROUP_SIZES[1],
    )
    if features >= _ADDRESSING:
        return replace(info, target=target)
    return replace(info, target=target, max_array_bytes=info.max_binding_bytes)


def array_limits(properties: Properties, memory: int) -> tuple[int, int]:
    """The most bytes in one binding, and in an array that is reached by its address."""
    allocation = properties.vulkan11.maxMemoryAllocationSize
    longest = min(properties.buffers.maxBufferSize or allocation, memory, _REACH)
    # NVIDIA's driver allocates past its stated limit. A version that cannot must refuse.
    if properties.driver != "nvidia":
        longest = min(longest, allocation)
    bindable = min(properties.core.limits.maxStorageBufferRange, allocation, longest)
    return bindable & -16, longest & -16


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
    properties = _properties(vk, handle, core, names)
    chain, holders = feature_chain(vk, extensions)
    vk.lib.vkGetPhysicalDeviceFeatures2(handle, chain)
    features, lanes = usable_features(
        properties, [name for name, holder in holders.items() if getattr(holder, name)]
    )
    memory, limits, version = memory_properties(vk, handle), core.limits, core.apiVersion
    heaps = [memory.memoryHeaps[i] for i in range(memory.memoryHeapCount)]
    room = max(heap.size for heap in heaps if heap.flags & 1)
    bindable, addressable = array_limits(properties, room)
    size, count = limits.maxComputeWorkGroupSize, limits.maxComputeWorkGroupCount
    vulkan12 = properties.vulkan12
    info = DeviceInfo(
        index=0,
        name=vk.text(core.deviceName),
        kind=_KINDS.get(core.deviceType, "other"),
        driver=f"{vk.text(vulkan12.driverName)} {vk.text(vulkan12.driverInfo)}",
        api_version=f"{version >> 22}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
        memory=room,
        features=frozenset(features),
        subgroup_size=lanes,
        max_workgroup_invocations=limits.maxComputeWorkGroupInvocations,
        max_workgroup_size=(size[0], size[1], size[2]),
        max_workgroup_count=(count[0], count[1], count[2]),
        max_shared_bytes=limits.maxComputeSharedMemorySize,
        max_array_bytes=addressable,
        max_binding_bytes=bindable,
        max_bindings=min(
            limits.maxPerStageDescriptorStorageBuffers,
            limits.maxDescriptorSetStorageBuffers,
            limits.maxPerStageResources,
        ),
        binding_alignment=max(16, limits.minStorageBufferOffsetAlignment),
        import_alignment=properties.imports.minImportedHostPointerAlignment,
        timestamp_period=limits.timestampPeriod,
        timestamp_bits=families[family].timestampValidBits,
        target=replace(
            with_float_traits(PROFILES[properties.driver], vulkan12),
            matrix_unit=matrix_unit(vk, instance.handle, handle, features, lanes),
        ),
    )
    identity = f"{core.vendorID} {core.deviceID} {core.driverVersion} {info.driver}"
    tag = identity.encode() + bytes(core.pipelineCacheUUID)
    allocations = limits.maxMemoryAllocationCount
    is_robust = properties.driver == "swiftshader"
    info, uuid = within_limits(info), bytes(properties.vulkan11.deviceUUID)
    return Adapter(handle, info, family, extensions, allocations, tag, is_robust, uuid)
