"""The link to a list, a tuple or one `@Threadable` object."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from cthreads.errors import GpuInvalidArgument
from cthreads.gpu.arrays.host_link import HostLink, State, registry, takes_host_memory
from cthreads.gpu.arrays.placement import Placement, binding_size
from cthreads.gpu.context import Context
from cthreads.gpu.host.codecs import Codec, StructCodec
from cthreads.gpu.host.numbers import about
from cthreads.lang.types import RECORD_ATTRIBUTE

_SAMPLED_NUMBERS, _SAMPLED_STRUCTS = 65536, 256


class ListLink(HostLink):
    def __init__(self, host: Any, subject: str, boxed: bool = False) -> None:
        super().__init__(host, subject)
        self.boxed = boxed
        """Whether the host is one struct, which the device holds as an array of rank 0."""
        self._items = [host] if boxed else host
        self._count = len(self._items)
        self._snapshot: Sequence[Any] | None = None
        """A bound list's elements, kept until its first launch gives them a type."""
        self._objects: Sequence[Any] = ()
        """Keeps `members` alive, so that their ids stay theirs."""

    def point_at(self, items: Sequence[Any]) -> None:
        """Stand for another list of numbers of the same length, or, given `()`, for none."""
        self.host = self._items = items

    def set_type(self, codec: Codec) -> None:
        self.codec, self.array.nbytes = codec, self._count * codec.size
        if type(codec) is StructCodec:
            self._find_members(codec)

    def _find_members(self, codec: StructCodec) -> None:
        try:
            if self.boxed:
                codec.flatten(self.host)  # so that its errors speak of no element
            self._objects = codec.objects(self._items)
        except GpuInvalidArgument as error:
            raise about(self.array.subject, error) from None
        self.members = frozenset(map(id, self._objects))
        if self.members and self.in_arena:
            registry.add(self, True)

    def place(self) -> Placement:
        unwritable = ""
        if self.boxed and type(self.codec) is StructCodec and self.codec.frozen:
            unwritable = "it is frozen"
        elif isinstance(self.host, tuple):
            unwritable = "it is a tuple: pass a list"
        elif len(self._objects) != len(self.members):
            unwritable = "one object occurs in it twice: give each element its own"
        shape = () if self.boxed else (self._count,)
        return Placement(
            self.array, self, 0, binding_size(self.array.nbytes), shape, (), unwritable
        )

    @takes_host_memory
    def capture(self) -> memoryview:
        assert self.codec is not None
        try:
            items = self._items if self._snapshot is None else self._snapshot
            return memoryview(self.codec.encode(items))
        except GpuInvalidArgument as error:
            raise about(self.array.subject, error) from None

    def sample(self) -> object:
        if type(self.codec) is not StructCodec:
            return self._items[:: self._count // _SAMPLED_NUMBERS | 1]
        try:
            return self.codec.encode(self._items[:: self._count // _SAMPLED_STRUCTS | 1])
        except GpuInvalidArgument as error:
            return error

    def load(self, context: Context, data: memoryview) -> None:
        super().load(context, data)
        self._snapshot = None

    def overwrite(self, data: memoryview) -> None:
        super().overwrite(data)
        self._snapshot = None

    @takes_host_memory
    def refresh(self) -> None:
        items = self._items
        has_structs = items and hasattr(items[0], RECORD_ATTRIBUTE)
        self._snapshot = copy.deepcopy(items) if has_structs else items[:]

    def aliases(self) -> Sequence[HostLink]:
        link = registry.by_id.get(id(self.host))
        return () if link is None else (link,)

    def has_same_shape(self) -> bool:
        return len(self._items) == self._count

    def check_length(self) -> None:
        if len(self._items) != self._count:
            cure = "bind it again" if self.in_arena else "resize it only after its jobs are joined"
            raise GpuInvalidArgument(
                f"{self.array.subject}: length changed from {self._count} to {len(self._items)} "
                f"while it was on the device; {cure}"
            )

    def check_host(self) -> None:
        self.check_length()
        if type(self.codec) is StructCodec:
            self._find_members(self.codec)

    def why_no_pull(self) -> str:
        if self.state is State.UNTYPED:
            return "a list reaches the device only with its first launch"
        return self.place().unwritable

    def _decode(self, data: memoryview | None) -> None:
        assert self.codec is not None
        self.codec.decode(self.contents() if data is None else data, self._items)
