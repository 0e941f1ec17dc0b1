"""Sub-allocated buffer memory.

A slab is one Vulkan allocation and one buffer, cut into blocks of one size. A freed block is the
next to be handed out, so a repeated launch finds the same blocks and reuses its command list.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial

from cthreads.abi import align_up
from cthreads.errors import VulkanOutOfMemory
from cthreads.rt.driver.adapters import EXPORTS_MEMORY, Adapter, memory_properties
from cthreads.rt.driver.cuda import CudaCard, CudaMapping
from cthreads.rt.driver.vk import Handle, Vulkan
from cthreads.rt.memory.ticket import Ticket

MIN_BLOCK = 256
"""No device asks for a stricter alignment of bindings."""
MAX_SHARED_BLOCK = 8 << 20
"""A larger block has a slab to itself."""
MIN_DEDICATED = 2 << 20
"""From this size, memory is dedicated to its buffer. On an H200, that makes random reads of a
16 MiB array twice as fast, and as fast as CUDA's."""

_LOCAL, _VISIBLE, _COHERENT, _CACHED = 1, 2, 4, 8
_MAPPABLE = _VISIBLE | _COHERENT
STORAGE_AND_TRANSFER = 0x23
_ADDRESSED_BUFFER, _ADDRESSED_MEMORY = 0x20000, 0x2
_OPAQUE_FD, _EXPORTABLE = 0x1, 0x2


class Kind(IntEnum):
    DEVICE = 0
    """For large arrays. The host cannot see it."""
    MAPPED = 1
    """The host writes it directly. It is the device's own where offered, and then slow to read."""
    STAGING = 2
    """The host's memory, cached where that is also coherent, for copies in both directions."""
    READBACK = 3
    """The host's cached memory, which it only reads, and only after `Block.refresh`."""
    SHARED = 4
    """The device's own, which CUDA sees too. It needs `Allocator.cuda`."""


# The property flags that each kind needs, and those it would like to have and to lack.
_WISHES = {
    Kind.DEVICE: (_LOCAL, 0, _VISIBLE),
    Kind.MAPPED: (_MAPPABLE, _LOCAL, 0),
    Kind.STAGING: (_MAPPABLE, _CACHED, _LOCAL),
    Kind.READBACK: (_VISIBLE, _CACHED, _LOCAL),
    Kind.SHARED: (_LOCAL, 0, _VISIBLE),
}


@dataclass(eq=False, slots=True)
class Slab:
    buffer: Handle
    memory: Handle
    size: int
    cached: bool
    """Whether the host reads it as fast as its own memory."""
    spare: list[Block]
    """The free list that its blocks return to."""
    buffer_bits: int = 0
    """`buffer` as a number, for packing into descriptors."""
    used: int = 0
    address: int = 0
    """On the device, if a block of it may be past the limit of a binding."""
    invalidate: Callable[[int, int], None] | None = None
    """For memory that is not coherent: drops an offset and a size from the host's caches."""
    in_cuda: CudaMapping | None = None

    def destroy(self, vk: Vulkan, device: Handle) -> None:
        if self.in_cuda is not None:
            self.in_cuda.card.unmap(self.in_cuda)
        vk.destroy("Buffer", device, self.buffer)
        vk.lib.vkFreeMemory(device, self.memory, vk.null)


@dataclass(eq=False, slots=True)
class Block:
    """A range of a buffer. `view` is its bytes, if the host can see them."""

    slab: Slab
    offset: int
    view: memoryview | None = field(repr=False)
    last_use: Ticket | None = None

    def refresh(self) -> None:
        """Let the host see what finished work has written."""
        if self.slab.invalidate is not None and self.view is not None:
            self.slab.invalidate(self.offset, len(self.view))


def cuda_address(block: Block) -> int:
    """Where CUDA sees a block, or 0 if it does not."""
    mapping = block.slab.in_cuda
    return 0 if mapping is None else mapping.address + block.offset


def can_export(vk: Vulkan, adapter: Adapter) -> bool:
    """Whether the device gives a file descriptor for a buffer's memory."""
    if EXPORTS_MEMORY not in adapter.extensions:
        return False
    buffer = vk.struct(
        "PhysicalDeviceExternalBufferInfo", usage=STORAGE_AND_TRANSFER, handleType=_OPAQUE_FD
    )
    answer = vk.struct("ExternalBufferProperties")
    vk.lib.vkGetPhysicalDeviceExternalBufferProperties(adapter.handle, buffer, answer)
    return bool(answer.externalMemoryProperties.externalMemoryFeatures & _EXPORTABLE)


def block_size(size: int) -> int:
    """A power of two or, for a block with its own slab, at most a sixteenth more than `size`."""
    if size <= MAX_SHARED_BLOCK:
        return MIN_BLOCK if size <= MIN_BLOCK else 1 << (size - 1).bit_length()
    return align_up(size, 1 << size.bit_length() - 5)


class Allocator:
    """The caller holds the device's lock, and frees a block only once the device is done."""

    def __init__(self, vk: Vulkan, device: Handle, adapter: Adapter) -> None:
        self._vk, self._device, self._info = vk, device, adapter.info
        properties = memory_properties(vk, adapter.handle)
        types = [properties.memoryTypes[i] for i in range(properties.memoryTypeCount)]
        self._flags: list[int] = [type_.propertyFlags for type_ in types]
        self._heap_sizes: list[int] = [properties.memoryHeaps[t.heapIndex].size for t in types]
        self._spare: dict[tuple[Kind, int], list[Block]] = {}
        self._slabs: set[Slab] = set()
        self._busy: dict[Block, Ticket] = {}
        """Unmapped blocks that have been given back, and the work that still uses each."""
        self._reads_staging_fast = bool(self._types(~0, _MAPPABLE | _CACHED))
        """If so, one pool serves both ways. On Meteor Lake, no cached memory is coherent."""
        self._max_slabs = adapter.max_allocations
        self.imports = 0
        """Allocations that others have made, which count towards the device's limit."""
        self.owed = 0
        """Bytes of mapped blocks that have been given back, and that work still uses."""
        self.cuda: CudaCard | None = None
        self._idle = 0
        self._max_idle = min(adapter.info.memory // 8, 4 << 30)

    @property
    def reserved(self) -> int:
        """Bytes taken from the driver."""
        return sum(slab.size for slab in self._slabs)

    def allocate(self, kind: Kind, size: int) -> Block:
        if kind == Kind.READBACK and self._reads_staging_fast:
            kind = Kind.STAGING
        size = block_size(size)
        spare = self._spare.get((kind, size)) or self._grow(kind, size)
        block = spare.pop()
        slab = block.slab
        if not slab.used:
            self._idle -= slab.size
        slab.used += 1
        return block

    def free(self, block: Block) -> None:
        slab = block.slab
        slab.spare.append(block)
        slab.used -= 1
        if not slab.used:
            self._idle += slab.size
            if self._idle > self._max_idle:
                self.trim()

    def free_after(self, block: Block, ticket: Ticket) -> None:
        """Free a block when `ticket` ends, unless `take_busy` has handed it out by then."""
        if block.view is None:
            self._busy[block] = ticket
            ticket.cleanups.append(partial(self._free_busy, block, ticket))
        else:
            ticket.cleanups.append(partial(self._free_owed, block, len(block.view)))
            self.owed += len(block.view)

    def _free_owed(self, block: Block, size: int) -> None:
        self.owed -= size
        self.free(block)

    def _free_busy(self, block: Block, ticket: Ticket) -> None:
        if self._busy.get(block) is ticket:
            del self._busy[block]
            self.free(block)

    def take_busy(self, size: int) -> Block | None:
        """A `DEVICE` block that only earlier work uses, which the queue's order makes safe."""
        spare = self._spare.get((Kind.DEVICE, block_size(size)))
        for block in reversed(self._busy):
            if block.slab.spare is spare:
                del self._busy[block]
                return block
        return None

    def trim(self) -> None:
        """Give every empty slab back to the driver."""
        for spare in self._spare.values():
            spare[:] = [block for block in spare if block.slab.used]
        for slab in [slab for slab in self._slabs if not slab.used]:
            self._destroy(slab)
        self._idle = 0

    def close(self, kept: Collection[Slab] = ()) -> None:
        for slab in self._slabs.difference(kept):
            self._destroy(slab)
        self._spare.clear()

    def coherent_types(self, allowed: int) -> list[int]:
        """Those of the memory types in a mask whose contents the host sees with no flush."""
        return self._types(allowed, _MAPPABLE)

    def _types(self, allowed: int, required: int) -> list[int]:
        """Flags past the first four mark types that need a feature to be enabled."""
        return [
            index
            for index, flags in enumerate(self._flags)
            if allowed >> index & 1 and flags & required == required and flags <= 0xF
        ]

    def check_count(self) -> None:
        """A driver need not refuse an allocation too many."""
        if len(self._slabs) + self.imports >= self._max_slabs:
            raise VulkanOutOfMemory(
                f"out of memory: {self._info} allows only {self._max_slabs:,} allocations"
            )

    def _destroy(self, slab: Slab) -> None:
        self._slabs.remove(slab)
        slab.destroy(self._vk, self._device)

    def _grow(self, kind: Kind, each: int) -> list[Block]:
        vk, device = self._vk, self._device
        self.check_count()
        if each > MAX_SHARED_BLOCK:
            count, size = 1, min(each, self._info.max_array_bytes)
        else:
            size = min(max(16 * each, 256 << 10), 4 * MAX_SHARED_BLOCK)
            count = size // each
        is_addressed = self._info.max_binding_bytes < min(each, self._info.max_array_bytes)
        usage = STORAGE_AND_TRANSFER | (_ADDRESSED_BUFFER if is_addressed else 0)
        external = vk.null
        if kind == Kind.SHARED:
            external = vk.struct("ExternalMemoryBufferCreateInfo", handleTypes=_OPAQUE_FD)
        buffer = vk.create("Buffer", device, pNext=external, size=size, usage=usage)
        with ExitStack() as undo:
            undo.callback(vk.destroy, "Buffer", device, buffer)
            memory, flags, allocated = self._memory_for(buffer, kind, is_addressed)
            undo.callback(vk.lib.vkFreeMemory, device, memory, vk.null)
            vk.call("vkBindBufferMemory", device, buffer, memory, 0)
            view = in_cuda = None
            if kind == Kind.SHARED:
                in_cuda = self._map_in_cuda(memory, allocated)
            elif kind != Kind.DEVICE:
                address = vk.ffi.new("void **")
                vk.call("vkMapMemory", device, memory, 0, size, 0, address)
                view = memoryview(vk.ffi.buffer(address[0], size))
            undo.pop_all()
        spare = self._spare.setdefault((kind, each), [])
        slab = Slab(buffer, memory, size, bool(flags & _CACHED), spare, in_cuda=in_cuda)
        slab.buffer_bits = int(vk.ffi.cast("uint64_t", buffer))
        if view is not None and not flags & _COHERENT:
            slab.invalidate = partial(self._invalidate, memory)
        if is_addressed:
            which = vk.struct("BufferDeviceAddressInfo", buffer=buffer)
            slab.address = vk.lib.vkGetBufferDeviceAddress(device, which)
        self._slabs.add(slab)
        self._idle += size
        for offset in reversed(range(0, count * each, each)):
            spare.append(Block(slab, offset, view[offset : offset + each] if view else None))
        return spare

    def _map_in_cuda(self, memory: Handle, size: int) -> CudaMapping:
        assert self.cuda is not None
        vk, name = self._vk, "vkGetMemoryFdKHR"
        export = vk.ffi.cast(f"PFN_{name}", vk.lib.vkGetDeviceProcAddr(self._device, name.encode()))
        which = vk.struct("MemoryGetFdInfoKHR", memory=memory, handleType=_OPAQUE_FD)
        descriptor = vk.ffi.new("int *")
        if result := export(self._device, which, descriptor):
            raise vk.error(name, result)
        return self.cuda.map(descriptor[0], size)

    def _invalidate(self, memory: Handle, offset: int, size: int) -> None:
        """Blocks are multiples of 256 bytes, the most that `nonCoherentAtomSize` can be."""
        stale = self._vk.struct("MappedMemoryRange", memory=memory, offset=offset, size=size)
        self._vk.call("vkInvalidateMappedMemoryRanges", self._device, 1, stale)

    def _memory_for(
        self, buffer: Handle, kind: Kind, is_addressed: bool
    ) -> tuple[Handle, int, int]:
        """Memory of the best type that has room, that type's flags, and the memory's size."""
        vk, flags = self._vk, self._flags
        needs = vk.struct("MemoryRequirements")
        vk.lib.vkGetBufferMemoryRequirements(self._device, buffer, needs)
        required, wanted, unwanted = _WISHES[kind]
        offered = self._types(needs.memoryTypeBits, required)
        candidates = [index for index in offered if needs.size <= self._heap_sizes[index]]
        candidates.sort(key=lambda i: (flags[i] & wanted != wanted, flags[i] & unwanted))
        out = vk.ffi.new("VkDeviceMemory *")
        options = vk.null
        if is_addressed:
            options = vk.struct("MemoryAllocateFlagsInfo", flags=_ADDRESSED_MEMORY)
        if kind == Kind.SHARED:  # always dedicated, since a driver may export no other memory
            options = vk.struct("ExportMemoryAllocateInfo", pNext=options, handleTypes=_OPAQUE_FD)
        if kind == Kind.SHARED or (kind == Kind.DEVICE and needs.size >= MIN_DEDICATED):
            options = vk.struct("MemoryDedicatedAllocateInfo", pNext=options, buffer=buffer)
        for index in candidates:
            info = vk.struct("MemoryAllocateInfo", allocationSize=needs.size, memoryTypeIndex=index)
            info.pNext = options
            if vk.lib.vkAllocateMemory(self._device, info, vk.null, out) == 0:
                return out[0], flags[index], needs.size
        raise VulkanOutOfMemory(
            f"out of memory: {self._info} cannot supply {needs.size:,} bytes of "
            f"{kind.name.lower()} memory"
        )
