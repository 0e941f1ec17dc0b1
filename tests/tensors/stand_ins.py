"""Stand-ins for CUDA's driver, CuPy and PyTorch's CUDA tensors, over lavapipe's exported memory.

They are strict where a card is. A stream runs its work only when it is waited for, so a missing
wait gives old values. Addresses lie where the host has nothing, so reading through one crashes.
"""

import mmap
import os
import struct
from contextlib import contextmanager, nullcontext
from enum import IntEnum
from types import ModuleType, SimpleNamespace

import numpy as np

FAR = 1 << 56
"""What a stand-in's address has added to the host's."""
CONTEXT, LEGACY_STREAM = "the primary context", 1


class Status(IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_NO_DEVICE = 100
    CUDA_ERROR_UNKNOWN = 999


def on_host(address, shape, dtype, strides=None):
    interface = {"version": 3, "data": (address % FAR or 1, False), "shape": tuple(shape)}
    interface |= {"typestr": np.dtype(dtype).str, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


class Stream:
    def __init__(self, driver, is_eager=False):
        self.ptr = self.cuda_stream = len(driver.streams) * 16
        self._work, self._is_eager = [], is_eager
        driver.streams[self.ptr or LEGACY_STREAM] = self

    def enqueue(self, work):
        self._work.append(work)
        if self._is_eager:
            self.synchronize()

    def synchronize(self):
        while self._work:
            self._work.pop(0)()


class Driver:
    """`cuda.bindings.driver`. A function that is named in `failing` returns that status."""

    CUexternalMemoryHandleType = SimpleNamespace(CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD=1)
    CUDA_EXTERNAL_MEMORY_BUFFER_DESC = SimpleNamespace

    def __init__(self, *uuids):
        self.uuids, self.failing, self.streams = list(uuids), {}, {}
        self.contexts, self.retained, self.imports, self.mapped = [], 0, 0, {}

    def CUDA_EXTERNAL_MEMORY_HANDLE_DESC(self):
        return SimpleNamespace(handle=SimpleNamespace())

    def __getattr__(self, name):
        function = object.__getattribute__(self, f"_{name}")

        def call(*arguments):
            if name in self.failing:
                return self.failing[name], None
            assert self.contexts == [CONTEXT] or name.startswith(("cuInit", "cuDevice", "cuCtx"))
            return Status.CUDA_SUCCESS, function(*arguments)

        return call

    def _cuInit(self, flags):
        assert flags == 0

    def _cuDeviceGetCount(self):
        return len(self.uuids)

    def _cuDeviceGet(self, ordinal):
        return ordinal

    def _cuDeviceGetUuid(self, card):
        return SimpleNamespace(bytes=self.uuids[card])

    def _cuDevicePrimaryCtxRetain(self, card):
        self.retained += 1
        return CONTEXT

    def _cuDevicePrimaryCtxRelease(self, card):
        self.retained -= 1

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def _cuCtxPopCurrent(self):
        return self.contexts.pop()

    def _cuImportExternalMemory(self, about):
        assert (about.type, about.flags) == (1, 1)
        pages = mmap.mmap(about.handle.fd, 0)
        os.close(about.handle.fd)
        _, start = struct.unpack_from("NN", pages)  # Mesa's header has the size and the offset
        self.imports += 1
        return SimpleNamespace(memory=np.frombuffer(pages, np.uint8, about.size, start))

    def _cuExternalMemoryGetMappedBuffer(self, imported, part):
        assert part.size == imported.memory.size
        self.mapped[address := imported.memory.ctypes.data + FAR] = imported
        return address

    def _cuMemFree(self, address):
        del self.mapped[address]

    def _cuDestroyExternalMemory(self, imported):
        assert not any(imported is each for each in self.mapped.values())
        del imported.memory

    def _cuMemcpyAsync(self, target, source, size, stream):
        assert abs(target - source) >= size
        ends = (on_host(address, (size,), np.uint8) for address in (target, source))
        self.streams[stream].enqueue(lambda: np.copyto(*ends))


def cupy_over(driver):
    """The little of CuPy that cthreads and these tests touch."""
    current = [Stream(driver)]

    class Memory:
        def __init__(self, ptr, size, owner, device_id):
            self.ptr, self.owner = ptr, owner

    class SideStream(Stream):
        def __enter__(self):
            current.append(self)
            return self

        def __exit__(self, *error):
            current.pop()

    def pointer(memory, offset):
        return SimpleNamespace(mem=memory, ptr=memory.ptr + offset)

    class ndarray:
        device = SimpleNamespace(id=0)

        def __init__(self, shape, dtype, memptr, strides):
            self.data, self._host = memptr, on_host(memptr.ptr, shape, dtype, strides)
            self.shape, self.dtype, self.strides = tuple(shape), np.dtype(dtype), tuple(strides)
            self.itemsize = self.dtype.itemsize

        def _view(self, host):
            offset = host.ctypes.data + FAR - self.data.mem.ptr
            return ndarray(host.shape, host.dtype, pointer(self.data.mem, offset), host.strides)

        def __dlpack__(self, **options):
            raise BufferError("it is on a card")

        def __getitem__(self, index):
            index = index if isinstance(index, tuple) else (index,)
            return self._view(self._host[index if ... in index else (*index, ...)])

        def __setitem__(self, index, value):
            copyto(self[index], value if isinstance(value, ndarray) else array(value))

        def __len__(self):
            return self.shape[0]

        def __int__(self):
            return int(self.get())

        def reshape(self, *shape):
            is_view = self._host.flags.c_contiguous
            return (self if is_view else array(self.get()))._reshaped(shape)

        def _reshaped(self, shape):
            return self._view(self._host.reshape(*shape))

        def view(self, dtype):
            return self._view(self._host.view(dtype))

        def astype(self, dtype, copy=True):
            return self if dtype == self.dtype and not copy else array(self.get().astype(dtype))

        def get(self):
            current[-1].synchronize()
            return self._host.copy()

        T = property(lambda self: self._view(self._host.T))
        argmin = property(lambda self: self.get().argmin)
        argmax = property(lambda self: self.get().argmax)

    def array(values):
        host = np.array(values, order="C")
        memory = Memory(host.ctypes.data + FAR, host.nbytes, host, 0)
        return ndarray(host.shape, host.dtype, pointer(memory, 0), host.strides)

    def empty(shape, dtype):
        garbage = np.empty(shape, dtype)
        garbage.reshape(-1).view(np.uint8)[:] = 0x5A
        return array(garbage)

    def copyto(target, source, casting="unsafe"):
        current[-1].enqueue(lambda: np.copyto(target._host, source._host, casting))

    cuda = SimpleNamespace(
        Device=nullcontext,
        MemoryPointer=pointer,
        Stream=lambda non_blocking: SideStream(driver),
        UnownedMemory=Memory,
        get_current_stream=lambda: current[-1],
    )
    cupy = ModuleType("cupy")
    vars(cupy).update(
        array=array,
        broadcast_to=lambda x, shape: x._view(np.broadcast_to(x._host, shape)),
        copyto=copyto,
        cuda=cuda,
        empty=empty,
        ndarray=ndarray,
    )
    return cupy


def give_card_to(torch, driver, patch):
    """Make the real PyTorch's tensors on "cuda:0" a subclass of its CPU tensors.

    Their operations run at once, so only CuPy's stand-in shows a missing wait.
    """
    stream = Stream(driver, is_eager=True)

    class OnCard(torch.Tensor):
        is_cuda, device = True, torch.device("cuda", 0)

        def get_device(self):
            return 0

        def detach(self):  # which would lose the subclass in a backward pass
            return super().detach().as_subclass(OnCard)

        def cpu(self):
            return self.as_subclass(torch.Tensor).clone()

        def __dlpack__(self, **options):
            raise BufferError("it is on a card")

    def placing(make):
        def made(first, *rest, device=None, **options):
            if not str(device).startswith("cuda"):
                return make(first, *rest, device=device, **options)
            if isinstance(first, SimpleNamespace):
                about = first.__cuda_array_interface__
                place = about["data"][0], about["shape"], about["typestr"], about["strides"]
                return torch.from_numpy(on_host(*place)).as_subclass(OnCard)
            return make(first, *rest, **options).as_subclass(OnCard)

        return made

    for name in "as_tensor", "empty", "tensor":
        patch.setattr(torch, name, placing(getattr(torch, name)))
    patch.setattr(torch.cuda, "current_stream", lambda ordinal: stream)
    patch.setattr(torch.cuda, "stream", contextmanager(lambda _: (yield)))
    patch.setattr(torch.cuda, "Stream", lambda: stream)
