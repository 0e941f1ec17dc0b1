"""A kernel's arguments as the compiler and the device need them. Used under the residency lock."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import inf, prod
from typing import Any

from cthreads import abi
from cthreads.errors import GpuArgumentRangeError, GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.host.codecs import StructCodec
from cthreads.gpu.host.grid import explicit_grid, implicit_grid
from cthreads.gpu.layout import Layout
from cthreads.gpu.mirror import Mirror, Place
from cthreads.gpu.host.numbers import Real, about
from cthreads.gpu.arguments.parameters import Parameter
from cthreads.gpu.placement import check_structs_apart, groups_of, place_all, shared_object
from cthreads.gpu.residency import residents
from cthreads.gpu.variants import Launcher, Version
from cthreads.rt import Device


@dataclass(eq=False, slots=True)
class Call:
    """It depends only on the arrays and the other arguments' types, so it can be used again."""

    parameters: tuple[Parameter, ...]
    layout: Layout
    places: list[Place]
    mirrors: list[Mirror]
    """Those of the places, each once."""
    numbers: list[Real]
    """One for each slot of the scalar buffer. `fill` sets those of the value arguments."""
    largest: int
    """The element count of the largest array."""

    def fill(self, launcher: Launcher, arguments: tuple[Any, ...], grid: Any) -> abi.Extent:
        """Take the value arguments, and give the grid in whole blocks."""
        numbers, layout = self.numbers, self.layout
        try:
            for position, slot, convert in layout.reals:
                numbers[slot] = convert(arguments[position])
        except GpuInvalidArgument as error:
            raise about(self.parameters[position].subject, error) from None
        for position, slots in layout.compounds:
            numbers[slots] = _leaves(self.parameters[position], arguments[position])
        if grid is not None:
            return explicit_grid(launcher.name, launcher.block, grid)
        count: Any = self.largest if layout.count is None else numbers[layout.count]
        return implicit_grid(launcher.name, launcher.block, count)

    def written(self, writes: Sequence[int]) -> list[Place]:
        """The places that a kernel writes and that have elements. Raises if it may not."""
        places = []
        for index in writes:
            place = self.places[index]
            if place.unwritable:
                subject = self.parameters[self.layout.arrays[index][0]].subject
                raise GpuArgumentTypeError(f"{subject} is written, but {place.unwritable}")
            if place.count:
                places.append(place)
        for mirror in self.mirrors:
            if mirror.members:
                check_structs_apart(self.mirrors, [place.mirror for place in places])
                break
        return places


def call_on(device: Device, version: Version, arguments: tuple[Any, ...]) -> Call:
    info = device.info
    if info.max_binding_bytes < info.max_array_bytes:
        return make_call(version, arguments, info.binding_alignment, info.max_binding_bytes)
    return make_call(version, arguments, info.binding_alignment)  # a larger one will be refused


def make_call(
    version: Version, arguments: tuple[Any, ...], alignment: int, max_binding: float = inf
) -> Call:
    """Check and place the arrays, changing nothing. The elements of lists are checked later."""
    parameters = version.parameters.fixed or version.parameters.settle(arguments)
    places = place_all(parameters, arguments, alignment)
    forms: list[object] = [parameters]
    mirrors, largest, groups, addressed = [], 0, None, set()
    for place in places:
        mirrors.append(place.mirror)
        forms.append(place.rank if place.dense else -1 - place.rank)
        if place.count > largest:
            largest = place.count
        if place.size > max_binding and place.rank:
            addressed.add(len(mirrors) - 1)
    if len(set(mirrors)) < len(mirrors):
        forms.append(groups := groups_of(places))
        mirrors = list(dict.fromkeys(mirrors))
    if addressed:
        _check_reach(parameters, places, addressed)
        if groups:  # what overlaps must be reached alike
            addressed = {
                k for k, group in enumerate(groups) if group in {groups[j] for j in addressed}
            }
        forms.append(frozenset(addressed))
    if (layout := version.layouts.get(key := tuple(forms))) is None:
        signature = version.build.signature_for(_signature(parameters, places, groups, addressed))
        layout = version.layouts[key] = Layout(parameters, signature)
    numbers: list[Real] = [0] * layout.slot_count
    for index, (_, slots) in enumerate(layout.arrays):
        own = places[index].numbers
        numbers[slots] = own if len(own) == slots.stop - slots.start else _as_strided(own)
    return Call(parameters, layout, places, mirrors, numbers, largest)


def _as_strided(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A dense array's shape, offset and strides."""
    return *shape, 0, *(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _check_reach(
    parameters: Sequence[Parameter], places: Sequence[Place], addressed: Collection[int]
) -> None:
    """A kernel finds each number of an array by a 32-bit index, which is unsigned for bytes."""
    arrays = [parameter for parameter in parameters if parameter.form != "value"]
    for index in addressed:
        smallest = min(leaf.size for _, leaf, _ in abi.leaves(arrays[index].element))
        if places[index].size > (most := max(2, smallest) << 31):
            raise GpuArgumentRangeError(
                f"{arrays[index].subject} spans {places[index].size:,} bytes, but a kernel can "
                f"index only {most:,} bytes of {arrays[index].element}: split it"
            )


def _leaves(parameter: Parameter, value: Any) -> Sequence[Real]:
    """A complex number or a struct, as earlier launches leave it."""
    codec = parameter.codec
    assert codec is not None
    try:
        numbers = codec.flatten(value)
    except GpuInvalidArgument as error:
        raise about(parameter.subject, error) from None
    if isinstance(codec, StructCodec) and residents.with_structs:
        own = set(map(id, codec.objects([value])))
        for mirror in residents.with_structs:
            if mirror.newer and not own.isdisjoint(mirror.members):
                if mirror.host is not value or mirror.codec is not codec:
                    raise shared_object(parameter.subject, mirror)
                mirror.wait()
                if mirror.fault is not None:
                    raise mirror.fault.with_traceback(None)
                return codec.leaves_in(mirror.contents())
    return numbers


def _signature(
    parameters: Sequence[Parameter],
    places: Sequence[Place],
    groups: Sequence[int] | None,
    addressed: Collection[int],
) -> abi.Signature:
    positions = [k for k, parameter in enumerate(parameters) if parameter.form != "value"]
    types: list[abi.Element | abi.Array] = [parameter.element for parameter in parameters]
    for k, (position, place) in enumerate(zip(positions, places, strict=True)):
        parameter, group = parameters[position], positions[groups[k] if groups else k]
        is_list = parameter.form != "ndarray"
        types[position] = abi.Array(
            parameter.element, place.rank, group, place.dense, is_list, k in addressed
        )
    return tuple(abi.Parameter(p.name, type_) for p, type_ in zip(parameters, types, strict=True))
