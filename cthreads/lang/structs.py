"""`@Threadable`: classes whose instances can cross to the device."""

from __future__ import annotations

import dataclasses
import sys
from typing import TypeVar, dataclass_transform

from cthreads.abi import Field, Record
from cthreads.lang.types import RECORD_ATTRIBUTE, element_of, resolve

T = TypeVar("T")


@dataclass_transform()
def Threadable(cls: type[T]) -> type[T]:
    """Make a struct of a class of annotated number or `@Threadable` fields.

    The class gains a constructor, `==` and `repr`, as a dataclass does.
    """
    if not isinstance(cls, type):
        raise TypeError(f"@Threadable decorates a class, not {type(cls).__name__}")
    if not dataclasses.is_dataclass(cls) or "__dataclass_fields__" not in vars(cls):
        if "__init__" in vars(cls):
            raise TypeError(
                f"@Threadable writes the constructor of {cls.__name__}: remove __init__"
            )
        cls = dataclasses.dataclass(cls)
    caller = sys._getframe(1)
    fields = []
    for member in dataclasses.fields(cls):  # type: ignore[arg-type]
        place = f"field {member.name!r} of {cls.__name__}"
        element = element_of(resolve(member.type, caller.f_globals, caller.f_locals, place))
        if element is None:
            raise TypeError(f"{place} must be a number or a @Threadable class, not {member.type}")
        fields.append(Field(member.name, element))
    if not fields:
        raise TypeError(f"@Threadable class {cls.__name__} has no annotated field")
    setattr(cls, RECORD_ATTRIBUTE, Record(cls.__qualname__, tuple(fields), cls))
    return cls
