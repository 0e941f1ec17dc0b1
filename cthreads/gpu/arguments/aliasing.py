"""Placing the NumPy arguments of a launch, so that what overlaps on the host does on the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from cthreads.abi import Record, Scalar
from cthreads.errors import GpuArgumentRangeError, GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.arguments.parameters import Parameter
from cthreads.gpu.arrays.host_link import State
from cthreads.gpu.arrays.linking import image_of, new_link
from cthreads.gpu.arrays.numpy_link import NumpyLink, links_under
from cthreads.gpu.arrays.placement import Placement
from cthreads.gpu.host.numbers import INT_MAX, about
from cthreads.gpu.host.views import View, as_argument, check_holds, element_for
from cthreads.lang.types import dtype_of

# The dtype kinds that a list parameter of each kind takes, as it takes such Python numbers.
_LIST_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


@dataclass(eq=False, slots=True)
class _Argument:
    parameter: Parameter
    value: Any
    view: View
    stored: np.dtype[Any]
    unwritable: str
    placement: Placement | None = None


_Cluster = tuple[list[_Argument], list[NumpyLink]]
"""Arguments and registered links that are connected by overlaps."""


def place_arrays(given: Sequence[tuple[Parameter, Any]], alignment: int) -> list[Placement]:
    arguments = [_accept(parameter, value) for parameter, value in given]
    clusters: list[_Cluster] = []
    for argument in arguments:
        members, links = [argument], links_under(argument.view)
        for other in [other for other in clusters if _touches(argument.view, links, other)]:
            clusters.remove(other)
            members[:0] = other[0]
            links += [link for link in other[1] if link not in links]
        clusters.append((members, links))
    for members, links in clusters:
        if len(links) != 1 or not _place_in_registered(members, links[0], alignment):
            _place_in_new(members, links, alignment)
    return [argument.placement for argument in arguments if argument.placement]


def bytes_of_record(parameter: Parameter, record: np.void) -> memoryview:
    """The present value of a structured array's element, for a struct that is passed by value."""
    argument = _accept(parameter, np.asarray(record))
    if any(link.is_dirty for link in links_under(argument.view)):
        raise GpuInvalidArgument(
            f"{parameter.subject} is a record of an array that is newer on the device: "
            "join the job that writes it, or sync its arena, first"
        )
    return memoryview(argument.view.array.astype(argument.stored).tobytes())


def _touches(view: View, links: list[NumpyLink], cluster: _Cluster) -> bool:
    return any(link in cluster[1] for link in links) or any(
        view.overlaps(argument.view) for argument in cluster[0]
    )


def _accept(parameter: Parameter, value: Any) -> _Argument:
    try:
        wanted = "a list or a 1-D array" if parameter.form == "list" else "an array"
        array = as_argument(value, wanted)
        stored, unwritable = _storage_for(parameter, array.dtype)
        if parameter.rank not in (None, array.ndim):
            raise GpuArgumentTypeError(
                f"takes a {parameter.rank}-D array, not one of shape {array.shape}"
            )
        if max((array.size, *array.shape)) > INT_MAX:
            raise GpuArgumentRangeError(f"has shape {array.shape}, too many elements for an int")
    except GpuInvalidArgument as error:
        raise about(parameter.subject, error) from None
    if not array.flags.writeable:
        unwritable = "it is read-only"
    return _Argument(parameter, value, View(array), stored, unwritable)


@lru_cache(maxsize=1024)
def _storage_for(parameter: Parameter, dtype: np.dtype[Any]) -> tuple[np.dtype[Any], str]:
    """The dtype that the device holds for such an argument, and why it could not be written."""
    element, offered = parameter.element, element_for(dtype)
    if isinstance(element, Record) and element.cls:
        check_holds(dtype, element)
        return dtype_of(element), ""
    converts = parameter.form == "list" and isinstance(element, Scalar)
    fits = dtype.kind in _LIST_KINDS[dtype_of(element).kind] if converts else offered == element
    if not fits:
        raise GpuArgumentTypeError(f"takes {element} elements, not an array of {offered}")
    stored = dtype_of(element)
    # Floats may round on their way back, but integers must fit.
    if converts and not np.can_cast(stored, dtype, "same_kind" if stored.kind in "fc" else "safe"):
        return stored, f"an array of {offered} cannot hold every {element}"
    return stored, ""


def _place_in_registered(arguments: list[_Argument], link: NumpyLink, alignment: int) -> bool:
    for argument in arguments:
        if not any(own.contains(argument.view) for own in link.views):
            return False
    if link.state is State.UNTYPED:
        own_dtype = link.base.array.dtype
        asked = (a.stored for a in arguments if a.view.array.dtype == own_dtype)
        link.set_type(next(asked, dtype_of(element_for(own_dtype))))
    return _place_in(arguments, link, alignment)


def _place_in_new(arguments: list[_Argument], old_links: list[NumpyLink], alignment: int) -> None:
    """Make one link for the arguments, which takes over from the unjoined ones under them."""
    if bound := next((link for link in old_links if link.in_arena), None):
        raise GpuInvalidArgument(_conflict(arguments, bound))
    first = arguments[0]
    subject, views = first.parameter.subject, [argument.view for argument in arguments]
    is_one = all(view.layout == first.view.layout for view in views)
    link: NumpyLink | None
    if is_one and not old_links and not first.view.tangled:
        link = new_link(first.value, subject, first.view, first.stored, views[:1])
    else:
        views += [view for old in old_links for view in old.views]
        views = list({view.layout: view for view in views}.values())
        is_raw = all(argument.stored == argument.view.array.dtype for argument in arguments)
        link = image_of(first.value, subject, views, None if is_raw else first.stored)
    if link is None or not _place_in(arguments, link, alignment):
        others = [repr(argument.parameter.name) for argument in arguments[1:]]
        if old_links:
            others.append("an argument of an unjoined job")
        raise GpuInvalidArgument(
            f"{subject} overlaps {' and '.join(others) or 'itself'} with another element type "
            "or alignment, which the device cannot share: pass a copy"
        )
    link.absorbs = tuple(old_links)
    for old in old_links:
        link.written.update(old.written)


def _place_in(arguments: list[_Argument], link: NumpyLink, alignment: int) -> bool:
    for argument in arguments:
        argument.placement = placement = link.place(argument.view, argument.stored, alignment)
        if placement is None:
            return False
        if placement.size // argument.stored.itemsize > INT_MAX:
            raise GpuArgumentRangeError(
                f"{argument.parameter.subject} spans too many elements for an int"
            )
        placement.view, placement.unwritable = link.own_view(argument.view), argument.unwritable
    return True


def _conflict(arguments: list[_Argument], bound: NumpyLink) -> str:
    whole, held = bound.views[0], bound.array.subject
    for argument in arguments:
        subject, view = argument.parameter.subject, argument.view
        if view.overlaps(whole) and not whole.contains(view):
            return (
                f"{subject} overlaps {held} but cannot use its memory on the device: "
                "bind the contiguous array that both are views of, or pass a copy"
            )
    subject = next((a for a in arguments if a.placement is None), arguments[0]).parameter.subject
    return (
        f"{subject} overlaps {held}, which the device holds as {bound.stored}, "
        "with another element type or alignment: bind it again, or pass a copy"
    )
