"""Launches that are repeated, and need not be worked out again. Used under the residency lock.

A launch on bound arrays is known by their identities, and holds until one of them leaves the
device. A launch on short, unbound lists of numbers is known by their lengths: once it is joined,
its mirrors keep their blocks and wait for the next such lists.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from cthreads.gpu.call import Call
from cthreads.gpu.mirror import Place
from cthreads.gpu.residency import residents
from cthreads.gpu.variants import Version
from cthreads.rt import Binding, Device

MAX_PLANS = 1024
MAX_SPARES = 64
MAX_SPARE_LENGTH = 1024
"""Converting a longer list takes far more time than a plan would save."""


@dataclass(frozen=True, slots=True)
class Plan:
    """A launch but for its values. Its mirrors are loaded."""

    call: Call
    written: list[Place]
    bindings: tuple[Binding, ...]


def _bound_key(version: Version, device: Device, arguments: tuple[object, ...]) -> object:
    return (version, device, *map(operator.call, version.traits, arguments))


def recall(version: Version, device: Device, arguments: tuple[object, ...]) -> Plan | None:
    plan: Plan | None = residents.plans.get(_bound_key(version, device, arguments))
    if plan is not None:
        for mirror in plan.call.mirrors:
            if not mirror.has_same_shape():
                return None
    return plan


def remember(plan: Plan, version: Version, device: Device, arguments: tuple[object, ...]) -> None:
    """Note where bound objects lie, and keep the whole plan if it has no other arrays."""
    call, can_repeat = plan.call, True
    for index, (position, _) in enumerate(call.layout.arrays):
        place = call.places[index]
        mirror = place.mirror
        is_whole = mirror.stands_for(arguments[position]) and mirror.has_same_shape()
        if mirror.places is not None and is_whole:
            mirror.places[call.parameters[position]] = place
            can_repeat &= not mirror.members  # what structs share is checked at each launch
        else:
            can_repeat = False
    if can_repeat:
        if len(residents.plans) >= MAX_PLANS:
            residents.plans.clear()
        residents.plans[_bound_key(version, device, arguments)] = plan


def spare_key(version: Version, device: Device, arguments: tuple[Any, ...]) -> object:
    """None unless all the arrays are different short lists, none of them resident."""
    key: list[object] = [version, device]
    seen = []
    for position in version.number_lists:
        value = arguments[position]
        if type(value) is not list or len(value) > MAX_SPARE_LENGTH:
            return None
        if (identity := id(value)) in seen or identity in residents.by_id:
            return None
        seen.append(identity)
        key.append(len(value))
    return tuple(key) if seen else None


def refill(call: Call, device: Device, arguments: tuple[Any, ...]) -> None:
    """Upload these lists into the mirrors of a spare plan."""
    for index, (position, _) in enumerate(call.layout.arrays):
        mirror: Any = call.mirrors[index]
        mirror.point_at(arguments[position])
        mirror.upload(device, mirror.block, mirror.capture())


def park(key: object, plan: Plan) -> None:
    """Keep the plan of a joined launch as a spare, unless its mirrors are still wanted."""
    mirrors: list[Any] = plan.call.mirrors
    spares = residents.spares
    for mirror in mirrors:
        if mirror.jobs or mirror.listed or mirror.fault or mirror.block is None or key in spares:
            _discard(plan)
            return
    for mirror in mirrors:
        mirror.point_at(())
    spares[key] = plan
    if len(spares) > MAX_SPARES:
        _discard(spares.pop(next(iter(spares))))


def _discard(plan: Plan) -> None:
    for mirror in plan.call.mirrors:
        if not mirror.listed:
            mirror.unload()
