"""A bound launch is a kernel whose arguments have been checked, typed and found on the device.

Every use of a kernel makes one: running, recording, timing, inspecting and simulating. `bind` keeps
those on resident arrays in the cache, and a later launch on the same arrays only sets new values.
One on other views of those arrays, of the same shapes, also moves the bindings.

A launch on short, unbound lists is cached too. Its lists' device arrays are pooled: they are lent
to one job, and after its join they wait for the next lists of those lengths.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property
from math import inf
from typing import Any, TypeVar

from cthreads import abi
from cthreads.errors import (
    GpuArgumentRangeError,
    GpuUseAfterDestroy,
    UnwritableArgument,
)
from cthreads.gpu.arguments.parameters import Parameter
from cthreads.gpu.arguments.resolve import check_structs_apart, key_of, overlap_groups, place_all
from cthreads.gpu.arguments.scalars import ScalarLayout
from cthreads.gpu.arrays.device_array import DeviceArray
from cthreads.gpu.arrays.host_link import State
from cthreads.gpu.arrays.list_link import ListLink
from cthreads.gpu.arrays.placement import Placement, binding_size
from cthreads.gpu.arrays.scratch import Loan, ScratchArray
from cthreads.gpu.context import Cached, Context
from cthreads.gpu.host.codecs import NumberCodec
from cthreads.gpu.host.cuda_view import CudaView
from cthreads.gpu.host.grid import explicit_grid, extent_of, implicit_grid
from cthreads.gpu.launch.devices import current_context
from cthreads.gpu.launch.job import Footprint
from cthreads.gpu.launch.specialize import Launcher, Variant, Version
from cthreads.rt import Binding, Device, Work

DEFAULT_ALIGNMENT = 16
"""Of bindings, where there is no device to ask."""

T = TypeVar("T")


def bind(
    launcher: Launcher,
    arguments: tuple[Any, ...],
    grid: Any,
    use: Callable[[BoundLaunch, Context, tuple[Any, ...]], T],
    force: bool = False,
    may_cache: bool = True,
) -> T:
    """Bind a launch on this thread's device, and `use` it while the context's lock is held.

    If it needs a new variant, that is compiled with no lock held, and binding starts again.
    """
    version, context = launcher.version(force), current_context()
    while True:
        with context.lock:
            device = context.device
            if device is None or context.deferred_cleanups:
                device = context.enter()
            parts: list[Any] = [version]
            addresses: list[int] = []
            for position in version.array_positions:
                parts.append(key_of(arguments[position], addresses))
            for position in version.open_values:
                parts.append(type(arguments[position]))
            key = tuple(parts) if may_cache else None
            launch: BoundLaunch | None = context.cache.by_key.get(key)
            if (
                launch is None
                or (launch.pooled and not launch.can_lend_to(arguments))
                or (addresses != launch.addresses and not launch.move_views(arguments, addresses))
            ):
                launch = BoundLaunch(version, arguments, device, key)
                launch.addresses = addresses
            launch.set_values(arguments, grid)
            if launch.variant is not None:
                return use(launch, context, arguments)
            table, values = version.table(launch.layout, device), launch.values
        try:
            launcher.compile(version.build, table, device, values, force)
        except GpuUseAfterDestroy:
            if context.device is device:  # otherwise another thread has shut it down meanwhile
                raise


def dry_run(
    launcher: Launcher, arguments: tuple[Any, ...], grid: Any, device: Device | None = None
) -> BoundLaunch:
    """A launch for a tool to look at. Nothing is compiled or uploaded, and it needs no device."""
    return dry_bind(launcher, launcher.complete(arguments), grid, device)


def dry_bind(
    launcher: Launcher, values: tuple[Any, ...], grid: Any, device: Device | None = None
) -> BoundLaunch:
    """The same for a value for each parameter, with defaults added and tuples taken apart."""
    launch = BoundLaunch(launcher.version(), values, device)
    launch.set_values(values, grid)
    return launch


class BoundLaunch(Cached):
    arrays: Sequence[DeviceArray]
    addresses: Sequence[int] = ()
    """Of the arguments that are views, as `key_of` gives them."""

    def __init__(
        self,
        version: Version,
        arguments: tuple[Any, ...],
        device: Device | None,
        key: tuple[Hashable, ...] | None = None,
    ) -> None:
        """Check and place the arrays. Nothing is uploaded, but an untyped link gets a type."""
        self.version, self.device, self.key = version, device, key
        parameters = version.parameters.fixed or version.parameters.resolve_types(arguments)
        alignment = device.info.binding_alignment if device else DEFAULT_ALIGNMENT
        self.placements = placements = place_all(parameters, arguments, alignment)
        owners = {placement.array: placement.link for placement in placements}
        self.arrays = list(owners)
        self.links = [link for link in owners.values() if link]
        self._has_structs = any(link.members for link in self.links)
        self._groups = overlap_groups(placements) if len(owners) < len(placements) else None
        self.layout = _layout_for(version, parameters, placements, device, self._groups)
        self.numbers = self.layout.numbers_for(placements)
        """One for each slot of the scalar buffer."""
        self.extent: abi.Extent = (0, 0, 0)
        self.values: tuple[int, ...] = ()
        """Those of `layout.value_names`."""
        self.variant: Variant | None = None
        """None if it has not been compiled."""
        self.bindings: tuple[Binding, ...] | None = None
        self.ready: tuple[Work, Footprint] | None = None
        """What running it takes, once it is loaded."""
        self.pooled: list[tuple[int, ListLink]] = []
        self._views: list[tuple[int, int]] = []
        """For each of `addresses`: its placement's index, and its argument's position."""
        self._is_lent = False
        self._chosen_for: object = None
        self._work_kind: object = None

    def set_values(self, arguments: tuple[Any, ...], grid: Any) -> None:
        """Take the value arguments and the grid, and look for the variant that suits them."""
        layout, numbers = self.layout, self.numbers
        layout.fill(numbers, arguments)
        integers = layout.integers_of(numbers)
        asked = None if grid is None else extent_of(grid, "grid", 0)
        axes = 0 if grid is None else len(grid) if isinstance(grid, (tuple, list)) else 1
        if (integers, asked, axes) == self._chosen_for:
            return
        self._chosen_for, version = None, self.version
        if asked is not None:
            extent = explicit_grid(version.name, version.block, asked)
        elif layout.count_slot is not None:
            extent = implicit_grid(version.name, version.block, int(numbers[layout.count_slot]))
        else:
            largest = max([placement.count for placement in self.placements], default=0)
            extent = implicit_grid(version.name, version.block, largest)
        self.extent, self.values = extent, (*integers, *extent, axes)
        if self.device is not None:
            self.variant = version.table(layout, self.device).find(self.values)
        # Work is shared by launches that the device takes to last equally long.
        kind = (self.variant, extent, *map(int.bit_length, integers))
        if kind != self._work_kind:
            self.ready, self._work_kind = None, kind
        if self.variant is not None:
            self._chosen_for = (integers, asked, axes)

    def move_views(self, arguments: tuple[Any, ...], addresses: list[int]) -> bool:
        """Take views that differ from its own only in their addresses, and say if it could."""
        placements, bindings = self.placements.copy(), list(self.bindings or ())
        for number, (index, position) in enumerate(self._views):
            if distance := addresses[number] - self.addresses[number]:
                moved = placements[index].shifted(distance, arguments[position])
                if moved is None:
                    return False
                placements[index] = moved
                bindings[index] = (bindings[index][0], moved.offset, moved.size)
        if self._groups is not None and overlap_groups(placements) != self._groups:
            return False
        moved_bindings = tuple(bindings)
        self.placements, self.bindings, self.addresses = placements, moved_bindings, addresses
        self.ready = None
        return True

    @property
    def named_values(self) -> dict[str, int]:
        return dict(zip(self.layout.value_names, self.values, strict=True))

    @cached_property
    def cuda_argument(self) -> CudaView | None:
        """The first argument that is in CUDA's memory, if any."""
        views = (placement.view for placement in self.placements)
        return next((view.array for view in views if view and type(view.array) is CudaView), None)

    def array_parameter(self, index: int) -> Parameter:
        return [each for each in self.layout.parameters if each.form != "value"][index]

    def written(self, writes: Sequence[int]) -> list[Placement]:
        """The placements that have elements and that a kernel writes. Raises if it may not."""
        written = []
        for index in writes:
            placement = self.placements[index]
            if placement.unwritable:
                subject = self.array_parameter(index).subject
                raise UnwritableArgument(f"{subject} is written, but {placement.unwritable}")
            if 0 not in placement.shape:
                written.append(placement)
        if self._has_structs:
            check_structs_apart(self.links, [placement.link for placement in written])
        return written

    def lent_and_written(self, part: BoundLaunch, writes: Sequence[int]) -> dict[Placement, None]:
        """For a whole function: its arguments that one of its launches writes, if it may."""
        lenders = [each.lender for k in writes if 0 not in (each := part.placements[k]).shape]
        indices = [k for k, placement in enumerate(self.placements) if placement in lenders]
        return dict.fromkeys(self.written(indices))

    def copy_arrays(self) -> dict[DeviceArray, memoryview]:
        """What the kernel would find in each array after all earlier launches, as a copy."""
        copies = {}
        for array, link in {each.array: each.link for each in self.placements}.items():
            for source in (array, *(old.array for old in link.absorbs)) if link else (array,):
                source.check_valid()
            for each in (link, *link.absorbs) if link else ():
                each.warn_if_edited()
            with array.context.lock:
                data = (link.missing() or link.contents()) if link else array.contents()
            copies[array] = memoryview(bytearray(binding_size(array.nbytes)))
            if data is not None:
                copies[array][: array.nbytes] = data
        return copies

    def load(self, context: Context) -> tuple[Work, Footprint]:
        """Put the arrays on the device if they are not there, and say what running it takes."""
        device, variant = self.device, self.variant
        assert device is not None and variant is not None
        written = self.written(variant.writes)
        bindings = self.upload(context)
        executable, integers = variant.executable, self.layout.integers_of(self.numbers)
        footprint = Footprint(
            (f"kernel {self.version.name}", context, device),
            self.arrays,
            self.links,
            [] if 0 in self.extent else written,
            executable.can_fault or executable.can_print,
        )
        if self.pooled:
            footprint.pooled, footprint.on_end = [link for _, link in self.pooled], self.take_back
        self.ready = device.dispatch(executable, bindings, self.extent, integers), footprint
        return self.ready

    def upload(self, context: Context) -> tuple[Binding, ...]:
        """Put the arrays on the device if they are not there, and give their bindings."""
        if self.bindings is None:
            assert self.device is not None
            self._upload(context, self.device)
            bindings: Any = [(each.array.block, each.offset, each.size) for each in self.placements]
            self.bindings = tuple(bindings)
            self._add_to_cache(context)
        return self.bindings

    def _upload(self, context: Context, device: Device) -> None:
        """Convert all lists before uploading any, so that a bad element leaves none typed."""
        uploads = []
        for link in self.links:
            for each in (link, *link.absorbs):
                each.warn_if_edited()
            if link.array.device is not device or link.state is State.UNTYPED:
                link.array.check_fits(device)
                uploads.append((link, link.missing()))
        for array in self.arrays:
            if array.device is not device and isinstance(array, ScratchArray):
                array.allocate(context)
        for link, data in uploads:
            if data is not None:
                link.load(context, data)
            link.transition("launch")
            for old in link.absorbs:
                old.array.wait()
                link.array.fault = link.array.fault or old.array.fault

    def _add_to_cache(self, context: Context) -> None:
        """Cache this launch if its arrays are resident or are short lists.

        One with structs never is, as what they share with other objects is checked at each launch.
        """
        key: Any = self.key
        has_boxes = len(self.placements) > len(self.version.array_positions)
        if key is None or None in key or has_boxes or self._has_structs:
            return
        if not all(link.in_arena for link in self.links):
            if not self.version.parameters.fixed or len(self.arrays) < len(self.placements):
                return
            pooled = []
            for position, part, placement in zip(
                self.version.array_positions, key[1:], self.placements, strict=False
            ):
                link = placement.link
                if type(part) is int and type(link) is ListLink and type(link.codec) is NumberCodec:
                    pooled.append((position, link))
                elif not placement.is_resident:
                    return
            self.pooled, self._is_lent = pooled, True
        numbered = enumerate(self.version.array_positions)
        self._views = [
            (index, at)
            for index, at in numbered
            if type(key[1 + index]) is tuple and type(key[1 + index][-1]) is not Loan
        ]
        context.cache.add(self)

    def can_lend_to(self, arguments: tuple[Any, ...]) -> bool:
        lists = {id(arguments[position]) for position, _ in self.pooled}
        return not self._is_lent and len(lists) == len(self.pooled)

    def lend_to(self, arguments: tuple[Any, ...]) -> None:
        """Upload these lists into the pooled arrays."""
        self._is_lent = True
        for position, link in self.pooled:
            link.point_at(arguments[position])
            link.array.overwrite(link.capture(), link.source)

    def take_back(self, context: Context) -> None:
        """After its job: keep the pooled arrays for the next, unless another job still has them."""
        is_free = self.is_cached
        for _, link in self.pooled:
            if link.jobs or link.state is not State.DETACHED or link.array.fault:
                is_free = False
        self._is_lent = False
        if is_free:
            for _, link in self.pooled:
                link.point_at(())
        else:
            context.cache.discard(self)

    def close(self) -> None:
        self.ready = None
        if self.pooled and not self._is_lent:
            self.free_uploads()

    def free_uploads(self) -> None:
        """Free the device arrays that only this launch knows of."""
        for link in self.links:
            if link.state is State.DETACHED:
                link.array.unload()


def _layout_for(
    version: Version,
    parameters: tuple[Parameter, ...],
    placements: Sequence[Placement],
    device: Device | None,
    groups: tuple[int, ...] | None,
) -> ScalarLayout:
    """Return the scalar layout for these arguments, creating it if need be."""
    is_limited = device and device.info.max_binding_bytes < device.info.max_array_bytes
    limit = device.info.max_binding_bytes if device and is_limited else inf
    addressed = [k for k, each in enumerate(placements) if each.size > limit and each.shape]
    if addressed:
        _check_reach(parameters, placements, addressed)
        if groups:  # what overlaps must be reached alike
            wanted = {groups[k] for k in addressed}
            addressed = [k for k, group in enumerate(groups) if group in wanted]
    forms = [(len(each.shape), not each.strided) for each in placements]
    key = (parameters, groups, tuple(addressed), *forms)
    if (layout := version.layouts.get(key)) is None:
        signature = _signature(parameters, forms, groups or range(len(forms)), addressed)
        layout = ScalarLayout(parameters, version.build.signature_for(signature))
        layout = version.layouts.setdefault(key, layout)
    return layout


def _check_reach(
    parameters: Sequence[Parameter], placements: Sequence[Placement], addressed: Collection[int]
) -> None:
    """A kernel finds each number of an array by a 32-bit index, which is unsigned for bytes."""
    arrays = [parameter for parameter in parameters if parameter.form != "value"]
    for index in addressed:
        smallest = min(leaf.size for _, leaf, _ in abi.leaves(arrays[index].element))
        if placements[index].size > (most := max(2, smallest) << 31):
            raise GpuArgumentRangeError(
                f"{arrays[index].subject} spans {placements[index].size:,} bytes, but a kernel "
                f"can index only {most:,} bytes of {arrays[index].element}: split it"
            )


def _signature(
    parameters: Sequence[Parameter],
    forms: Sequence[tuple[int, bool]],
    groups: Sequence[int],
    addressed: Collection[int],
) -> abi.Signature:
    """`forms` has the rank of each array, and whether it is dense."""
    positions = [k for k, parameter in enumerate(parameters) if parameter.form != "value"]
    types: list[abi.Element | abi.Array] = [parameter.element for parameter in parameters]
    for k, (position, (rank, is_dense)) in enumerate(zip(positions, forms, strict=True)):
        element, is_list = parameters[position].element, parameters[position].form != "ndarray"
        group = positions[groups[k]]
        types[position] = abi.Array(element, rank, group, is_dense, is_list, k in addressed)
    return tuple(abi.Parameter(p.name, type_) for p, type_ in zip(parameters, types, strict=True))
