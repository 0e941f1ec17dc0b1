"""A kernel's parameters with their element types resolved, by annotation or by the arguments."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from cthreads.abi import BOOL, COMPLEX, FLOAT, INT, Element, Record, Scalar, is_struct
from cthreads.errors import GpuArgumentTypeError, GpuInvalidArgument
from cthreads.gpu.arrays.host_link import State, registry
from cthreads.gpu.arrays.scratch import GpuScratch, element_in
from cthreads.gpu.host.codecs import Codec, codec_of
from cthreads.gpu.host.numbers import about, wrong_type
from cthreads.lang.definition import Definition
from cthreads.lang.modules import if_imported
from cthreads.lang.types import Declared, element_of

_PYTHON_CLASSES: dict[Element, type] = {BOOL: bool, INT: int, FLOAT: float, COMPLEX: complex}
_WEAK = tuple(_PYTHON_CLASSES)
"""Each takes the values of all before it."""
_MAX_RESOLVED = 256
_LOOK_INSIDE = object()
"""The trait of an argument whose elements must be looked at to learn its type."""


@dataclass(frozen=True, eq=False, slots=True)
class Parameter:
    """Equal parameters of a kernel are one object. A "box" is a struct that it may change."""

    name: str
    subject: str
    """How an error names it."""
    form: Literal["value", "box", "list", "ndarray"]
    element: Element
    rank: int | None
    codec: Codec | None
    """For all but an ndarray."""


class Parameters:
    def __init__(self, definition: Definition, boxes_structs: bool) -> None:
        self._owner, self._boxes = definition.subject, boxes_structs
        self._declared = dict(definition.parameters)
        self._made: dict[tuple[str, Element, object], Parameter] = {}
        self._open = [
            (k, declared.form == "value")
            for k, declared in enumerate(self._declared.values())
            if declared.element is None
        ]
        """The position of each parameter that takes its type, and whether it is a value."""
        self._resolved: dict[tuple[object, ...], tuple[Parameter, ...]] = {}
        known = [self._make(name, d.element) for name, d in self._declared.items() if d.element]
        self.fixed = tuple(known) if len(known) == len(self._declared) else None
        """The parameters, unless they depend on the arguments."""

    def resolve_types(self, arguments: Sequence[Any]) -> tuple[Parameter, ...]:
        """Parameters that name one `TypeVar` get one type: Python numbers adapt to the rest."""
        key = tuple([_trait(arguments[k], is_value) for k, is_value in self._open])
        if (found := self._resolved.get(key)) is None:
            found = self._resolve(arguments)
            is_by_traits = all(trait is not _LOOK_INSIDE for trait in key)
            if is_by_traits and len(self._resolved) < _MAX_RESOLVED:
                self._resolved[key] = found
        return found

    def _resolve(self, arguments: Sequence[Any]) -> tuple[Parameter, ...]:
        offers: dict[str, list[tuple[str, Element]]] = {}
        for (name, declared), value in zip(self._declared.items(), arguments, strict=True):
            if declared.element is None:
                try:
                    offered = _offer(declared, value)
                except GpuInvalidArgument as error:
                    raise about(self._subject(name), error) from None
                offers.setdefault(_variable(name, declared), []).append((name, offered))
        chosen = {variable: self._choose(found) for variable, found in offers.items()}
        return tuple(
            self._make(name, declared.element or chosen[_variable(name, declared)])
            for name, declared in self._declared.items()
        )

    def _choose(self, offers: list[tuple[str, Element]]) -> Element:
        strong = [offer for offer in offers if offer[1] not in _WEAK]
        first, element = strong[0] if strong else max(offers, key=lambda o: _WEAK.index(o[1]))
        declared = self._declared[first]
        for name, other in strong:
            if other != element:
                raise GpuArgumentTypeError(
                    f"{self._subject(name)} has {other} where {first!r} has {element}, "
                    f"but both are declared {declared.variable}"
                )
        for candidate in (element,) if strong else _stand_ins(element):
            if not declared.bounds or issubclass(_class_of(candidate), declared.bounds):
                return candidate
        allowed = " or ".join(bound.__name__ for bound in declared.bounds)
        raise GpuArgumentTypeError(f"{self._subject(first)} takes {allowed}, not {element}")

    def _subject(self, name: str) -> str:
        return f"parameter {name!r} of {self._owner}"

    def _make(self, name: str, element: Element) -> Parameter:
        key = (name, element, getattr(element, "cls", None))
        if key not in self._made:
            declared, subject = self._declared[name], self._subject(name)
            if declared.form != "ndarray" and isinstance(element, Record) and not element.cls:
                raise GpuArgumentTypeError(f"{subject} must be an NDArray to take {element}")
            codec = None if declared.form == "ndarray" else codec_of(element)
            is_box = declared.form == "value" and self._boxes and is_struct(element)
            form: Any = "box" if is_box else declared.form
            self._made[key] = Parameter(name, subject, form, element, declared.rank, codec)
        return self._made[key]


def _variable(name: str, declared: Declared) -> str:
    return declared.variable or f"the type of {name}"


def _trait(value: Any, is_value: bool) -> object:
    """What decides the type that an argument offers."""
    kind = type(value)
    if is_value:
        return kind
    np = if_imported("numpy")
    return value.dtype if np and (kind is np.ndarray or kind is GpuScratch) else _LOOK_INSIDE


def _offer(declared: Declared, value: Any) -> Element:
    """The element type that an argument has by itself."""
    if declared.form == "value":
        return _element_of_value(value)
    if isinstance(value, GpuScratch):
        return element_in(value)
    if declared.form == "ndarray" or not isinstance(value, list | tuple):
        from cthreads.gpu.host import views

        return views.element_for(views.as_argument(value, "an array").dtype)
    link = registry.by_id.get(id(value))
    if link is not None and link.state is not State.UNTYPED and link.codec is not None:
        return link.codec.element
    examples = {type(item): item for item in value}.values()
    try:
        elements = [_element_of_value(item) for item in examples] or [FLOAT]
    except GpuInvalidArgument as error:
        raise about("has an element that", error) from None
    return next((e for e in elements if e not in _WEAK), None) or max(elements, key=_WEAK.index)


def _element_of_value(value: object) -> Element:
    for class_ in type(value).__mro__:
        if (element := element_of(class_)) is not None:
            return element
    raise wrong_type("a number or a @Threadable object", value)


def _stand_ins(weak: Element) -> list[Element]:
    """The types that a Python number could take to meet a bound, nearest first."""
    wider = _WEAK[_WEAK.index(weak) :]
    names = ("bool", "int32", "int64", "uint32", "uint64", "float32", "float64", "complex64")
    start = names.index(weak.dtype) if isinstance(weak, Scalar) else 0
    return [*wider, *(Scalar(name) for name in names[start:] if "numpy" in sys.modules)]


def _class_of(element: Element) -> type:
    if element in _PYTHON_CLASSES:
        return _PYTHON_CLASSES[element]
    if isinstance(element, Record) and element.cls:
        return element.cls
    import numpy as np

    return np.void if isinstance(element, Record) else np.dtype(element.dtype).type
