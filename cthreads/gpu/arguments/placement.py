"""Finding a place for every array argument of a launch. Nothing is uploaded or listed here."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from cthreads.errors import GpuInvalidArgument
from cthreads.gpu.mirror import Mirror, Place
from cthreads.gpu.object_mirror import ObjectMirror
from cthreads.gpu.arguments.parameters import Parameter
from cthreads.gpu.residency import residents
from cthreads.gpu.scratch import GpuScratch, mirror_of


def place_all(
    parameters: Sequence[Parameter], values: Sequence[Any], alignment: int
) -> list[Place]:
    """A place for each argument that is not passed by value, in order."""
    places: list[Any] = []
    seen: dict[int, Mirror] = {}
    arrays = []
    for position, parameter in enumerate(parameters):
        form = parameter.form
        if form == "value":
            continue
        value = values[position]
        mirror = residents.by_id.get(id(value))
        place = mirror and mirror.places and mirror.places.get(parameter)
        if place and place.mirror.has_same_shape():
            places.append(place)
            seen[id(value)] = place.mirror
        elif form == "box" or (form == "list" and isinstance(value, (list, tuple))):
            places.append(_place_objects(parameter, value, mirror, seen))
        elif isinstance(value, GpuScratch):
            places.append(mirror_of(value).place(parameter))
        else:
            places.append(None)
            arrays.append((parameter, value))
    if arrays:
        from cthreads.gpu.array_placement import place_arrays  # NumPy, which lists do without

        found = iter(place_arrays(arrays, alignment))
        return [place or next(found) for place in places]
    return places


def _place_objects(
    parameter: Parameter, value: Any, resident: Any, seen: dict[int, Mirror]
) -> Place:
    codec, key = parameter.codec, id(value)
    assert codec is not None
    mirror = seen.get(key, resident)
    boxed = parameter.form == "box"
    if not isinstance(mirror, ObjectMirror) or mirror.boxed != boxed or _drop_if_stale(mirror):
        mirror = ObjectMirror(value, parameter.subject, boxed)
        mirror.set_type(codec)
    else:
        mirror.check_length()
        if not mirror.launched and key not in seen:
            mirror.set_type(codec)
        if mirror.codec is not codec:
            held = mirror.codec and mirror.codec.element
            raise GpuInvalidArgument(
                f"{parameter.subject} takes {codec.element} elements, but the device holds this "
                f"object as {held}, for {mirror.subject}"
            )
    seen[key] = mirror
    return mirror.place()


def _drop_if_stale(mirror: Mirror) -> bool:
    """A resized list cannot take the writes of jobs that were dropped, and no join will come."""
    if not mirror.listed or mirror.bound or mirror.jobs or mirror.has_same_shape():
        return False
    residents.drop(mirror)
    return True


def groups_of(places: Sequence[Place]) -> tuple[int, ...]:
    """For each place, the first that it may overlap, directly or through others."""
    groups = list(range(len(places)))
    for k, place in enumerate(places):
        for j in range(k):
            other = places[j]
            start = max(place.offset, other.offset)
            end = min(place.offset + place.size, other.offset + other.size)
            if other.mirror is place.mirror and start < end:
                low, high = sorted((groups[j], groups[k]))
                groups = [low if group == high else group for group in groups]
    return tuple(groups)


def check_structs_apart(mirrors: Sequence[Mirror], written: Collection[Mirror]) -> None:
    """One object in two mirrors would be two memories, which matters once either is written."""
    for mirror in mirrors:
        for other in (*mirrors, *residents.with_structs) if mirror.members else ():
            matters = other.newer or mirror in written or other in written
            if other is not mirror and matters and not mirror.members.isdisjoint(other.members):
                raise shared_object(mirror.subject, other)


def shared_object(subject: str, other: Mirror) -> GpuInvalidArgument:
    return GpuInvalidArgument(
        f"{subject} shares an object with {other.subject}, and a kernel writes one of them: "
        "pass a copy, or an index into the list"
    )
