"""Instances of subclasses. A kernel is compiled for a base class, and sees only its behaviour."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from types import FunctionType

from cthreads.errors import GpuWarning

ITEM_METHODS = frozenset(("__getitem__", "__setitem__", "__len__", "__iter__", "__contains__"))
"""The methods through which code reaches the items of a collection."""

_HOST_METHODS = frozenset(
    f"__{name}__"
    for name in (
        *("init", "new", "post_init", "init_subclass", "del", "repr", "str", "hash", "annotate"),
        *("annotate_func", "copy", "deepcopy", "replace", "reduce", "getstate", "setstate"),
    )
)
"""Special methods that no kernel calls on an instance that it is given."""


def is_written(member: object) -> bool:
    """Whether it is a function that somebody wrote, unlike those that `dataclass` generates."""
    return isinstance(member, FunctionType) and member.__code__.co_filename != "<string>"


def overridden(cls: type, base: type, names: Iterable[str]) -> list[str]:
    """Those of the names that `cls` takes from a class outside `base` and its ancestors."""
    added = [vars(class_) for class_ in cls.__mro__ if class_ not in base.__mro__]
    return sorted(name for name in names if any(name in members for members in added))


def overridden_in_struct(cls: type, base: type, fields: Iterable[str]) -> list[str]:
    """The methods, properties and class attributes in which `cls` differs from a struct."""
    inherited = {name for name in dir(base) if not name.startswith("__") and name != "_abc_impl"}
    special = {
        name
        for name in dir(cls)
        if name.startswith("__") and name not in _HOST_METHODS and is_written(getattr(cls, name, 0))
    }
    return overridden(cls, base, (inherited | special) - set(fields))


def overrides_message(subject: str, base: type, names: Iterable[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in names)
    return f"{subject} overrides {listed}, but a kernel uses it as a plain {base.__name__}"


def warn_caller(message: str) -> None:
    """Give a `GpuWarning` on the line from which the user called cthreads."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cthreads."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GpuWarning, stacklevel=level)
