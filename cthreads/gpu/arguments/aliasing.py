"""Finding a place for each NumPy argument, so that what overlaps on the host does on the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cthreads.abi import Scalar
from cthreads.errors import GpuArgumentRangeError, GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.array_mirror import ArrayMirror, image_of, resident_under
from cthreads.gpu.mirror import Place
from cthreads.gpu.host.numbers import INT_MAX, about
from cthreads.gpu.arguments.parameters import Parameter
from cthreads.gpu.host.views import View, as_array, element_for, stored_dtype

# The dtype kinds that a list parameter of each kind takes, as it takes such Python numbers.
_LIST_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


@dataclass(eq=False, slots=True)
class _Argument:
    parameter: Parameter
    value: Any
    view: View
    stored: np.dtype[Any]
    unwritable: str
    place: Place | None = None


@dataclass(slots=True)
class _Cluster:
    """Arguments and resident mirrors that are connected by overlaps."""

    arguments: list[_Argument]
    mirrors: list[ArrayMirror] = field(default_factory=list)


def place_arrays(given: Sequence[tuple[Parameter, Any]], alignment: int) -> list[Place]:
    arguments = [_accept(parameter, value) for parameter, value in given]
    clusters: list[_Cluster] = []
    for argument in arguments:
        cluster = _Cluster([argument], resident_under(argument.view))
        for other in [other for other in clusters if _touch(cluster, other)]:
            clusters.remove(other)
            cluster.arguments[:0] = other.arguments
            cluster.mirrors += [m for m in other.mirrors if m not in cluster.mirrors]
        clusters.append(cluster)
    for cluster in clusters:
        _place_cluster(cluster, alignment)
    return [argument.place for argument in arguments if argument.place]


def _touch(new: _Cluster, old: _Cluster) -> bool:
    view = new.arguments[-1].view
    return any(view.overlaps(argument.view) for argument in old.arguments) or any(
        mirror in old.mirrors for mirror in new.mirrors
    )


def _accept(parameter: Parameter, value: Any) -> _Argument:
    is_list, element = parameter.form == "list", parameter.element
    try:
        array = as_array(value, "a list or a 1-D array" if is_list else "an array")
        offered = element_for(array.dtype)
        if is_list and isinstance(element, Scalar):
            fits = array.dtype.kind in _LIST_KINDS[element.kind]
        else:
            fits = offered == element
        if not fits:
            raise GpuArgumentTypeError(f"takes {element} elements, not an array of {offered}")
        if parameter.rank not in (None, array.ndim):
            raise GpuArgumentTypeError(
                f"takes a {parameter.rank}-D array, not one of shape {array.shape}"
            )
        if max((array.size, *array.shape)) > INT_MAX:
            raise GpuArgumentRangeError(f"has shape {array.shape}, too many elements for an int")
    except GpuInvalidArgument as error:
        raise about(parameter.subject, error) from None
    stored, unwritable = stored_dtype(element), ""
    if not array.flags.writeable:
        unwritable = "it is read-only"
    elif is_list and not np.can_cast(stored, array.dtype, _casting(stored)):
        unwritable = f"an array of {offered} cannot hold every {element}"
    return _Argument(parameter, value, View(array), stored, unwritable)


def _casting(stored: np.dtype[Any]) -> Any:
    """Floats may round on their way back, but integers must fit."""
    return "same_kind" if stored.kind in "fc" else "safe"


def _place_cluster(cluster: _Cluster, alignment: int) -> None:
    arguments, mirrors = cluster.arguments, cluster.mirrors
    first = arguments[0]
    if len(mirrors) == 1 and _place_in_resident(arguments, mirrors[0], alignment):
        return
    if bound := next((mirror for mirror in mirrors if mirror.bound), None):
        raise GpuInvalidArgument(_conflict(arguments, bound))
    subject, views = first.parameter.subject, [argument.view for argument in arguments]
    is_one = all(view.layout == first.view.layout for view in views)
    mirror: ArrayMirror | None
    if is_one and not mirrors and not first.view.tangled:
        mirror = ArrayMirror(first.value, subject, first.view, first.stored, views[:1])
    else:
        views += [view for old in mirrors for view in old.views]
        views = list({view.layout: view for view in views}.values())
        is_raw = all(argument.stored == argument.view.array.dtype for argument in arguments)
        mirror = image_of(first.value, subject, views, None if is_raw else first.stored)
    if mirror is None or not _place_in(arguments, mirror, alignment):
        others = [repr(argument.parameter.name) for argument in arguments[1:]]
        others += ["an argument of an unjoined job"] * bool(mirrors)
        raise GpuInvalidArgument(
            f"{subject} overlaps {' and '.join(others) or 'itself'} with another element type "
            "or alignment, which the device cannot share: pass a copy"
        )
    mirror.absorbs = tuple(mirrors)
    for old in mirrors:
        mirror.written.update(old.written)


def _place_in_resident(arguments: list[_Argument], mirror: ArrayMirror, alignment: int) -> bool:
    if not all(any(own.contains(a.view) for own in mirror.views) for a in arguments):
        return False
    if not mirror.launched:
        own = mirror.base.array.dtype
        asked = (a.stored for a in arguments if a.view.array.dtype == own)
        mirror.set_type(next(asked, stored_dtype(element_for(own))))
    return _place_in(arguments, mirror, alignment)


def _place_in(arguments: list[_Argument], mirror: ArrayMirror, alignment: int) -> bool:
    for argument in arguments:
        argument.place = place = mirror.place(argument.view, argument.stored, alignment)
        if place is None:
            return False
        if place.size // argument.stored.itemsize > INT_MAX:
            raise GpuArgumentRangeError(
                f"{argument.parameter.subject} spans too many elements for an int"
            )
        place.unwritable = argument.unwritable
    return True


def _conflict(arguments: list[_Argument], bound: ArrayMirror) -> str:
    whole = bound.views[0]
    for argument in arguments:
        subject, view = argument.parameter.subject, argument.view
        if view.overlaps(whole) and not whole.contains(view):
            return (
                f"{subject} overlaps {bound.subject} but cannot use its memory on the device: "
                "bind the contiguous array that both are views of, or pass a copy"
            )
    subject = next((a for a in arguments if a.place is None), arguments[0]).parameter.subject
    return (
        f"{subject} overlaps {bound.subject}, which the device holds as {bound.stored}, "
        "with another element type or alignment: bind it again, or pass a copy"
    )


def bound_around(value: Any) -> ArrayMirror | None:
    """The mirror of the bound array that holds every element of `value`, if that is an array."""
    try:
        view = View(as_array(value, "an array"))
    except GpuInvalidArgument:
        return None
    return next((m for m in resident_under(view) if m.bound and m.views[0].contains(view)), None)


def mirror_to_bind(value: Any, subject: str) -> ArrayMirror:
    """An array that fills its memory is kept as that memory, so that its views can share it."""
    try:
        view = View(as_array(value, "a list, a tuple or an array"))
        stored = stored_dtype(element_for(view.array.dtype))
    except GpuInvalidArgument as error:
        raise about(subject, error) from None
    if view.tangled or (view.solid and not view.array.flags.c_contiguous):
        if mirror := image_of(value, subject, [view], stored):
            return mirror
        raise GpuInvalidArgument(f"{subject} overlaps itself in parts of elements: bind a copy")
    return ArrayMirror(value, subject, view, stored, [view])
