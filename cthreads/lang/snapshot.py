"""Everything outside a kernel that its compiled code depends on.

The front end reads only names and attributes that are spelled in the source it compiles. So a
snapshot follows every such name from the kernel, into helpers, modules, classes and objects. It
gives a digest for the cache key, and a quick test of whether anything has been rebound since.
"""

from __future__ import annotations

import ast
import hashlib
from collections import deque
from collections.abc import Callable, Collection
from enum import Enum
from operator import is_
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from cthreads.abi import Record
from cthreads.errors import GpuCompileError
from cthreads.lang.definition import DEFINITION_ATTRIBUTE, Definition
from cthreads.lang.modules import if_imported
from cthreads.lang.reads import MAX_CONSTANT_ITEMS
from cthreads.lang.source import (
    MISSING,
    closure_cell,
    contents_of,
    function_behind,
    is_library,
    source_of,
    value_of,
)
from cthreads.lang.types import RECORD_ATTRIBUTE

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))


def attribute_of(owner: object, name: str) -> object:
    try:
        return getattr(owner, name, MISSING)
    except Exception:  # a property that fails has no value to give
        return MISSING


class Snapshot:
    def __init__(self, definition: Definition) -> None:
        self.assigns_attributes = False
        """Whether any code that the kernel can reach assigns to an attribute."""
        self._bindings: dict[tuple[int, str], tuple[dict[str, Any], str, object]] = {}
        self._tests: list[Callable[[], bool]] = []
        self._parts: list[object] = [definition.options]
        self._seen: dict[int, tuple[int, object]] = {}
        self._pending: deque[object] = deque()
        self._attributes: dict[str, None] = {}
        self._owners: list[tuple[object, set[str]]] = []
        self._scope = definition.scope
        source_of(definition.function)
        self._refer(definition.function)
        for declared in definition.parameters.values():
            self._refer(getattr(declared.element, "cls", None))
        while self._pending:
            while self._pending:
                self._visit(self._pending.popleft())
            self._follow_attributes()
        self.digest = hashlib.sha256(ascii(self._parts).encode()).hexdigest()

    def is_current(self) -> bool:
        for namespace, name, value in self._bindings.values():
            if namespace.get(name, MISSING) is not value:
                return False
        return not self._tests or all(test() for test in self._tests)

    def _refer(self, value: object) -> None:
        if value is MISSING or type(value) in _PLAIN:
            self._parts.append("missing" if value is MISSING else (_plain_text(value),))
            return
        if id(value) not in self._seen:
            self._seen[id(value)] = len(self._seen), value
            self._pending.append(value)
        self._parts.append(self._seen[id(value)][0])

    def _visit(self, value: Any) -> None:
        np = if_imported("numpy")
        kind = type(value)
        self._parts.append(f"{kind.__module__}.{kind.__qualname__}")
        if isinstance(definition := attribute_of(value, DEFINITION_ATTRIBUTE), Definition):
            self._refer(definition.function)
        elif np and isinstance(value, np.ndarray | np.generic):
            self._visit_array(value)
        elif np and isinstance(value, np.dtype):
            self._parts.append(repr(value))
        elif isinstance(value, ModuleType | type | FunctionType) or kind is type(len):
            self._visit_named(value)
        elif isinstance(value, MethodType):
            self._refer(value.__func__)
            self._refer(value.__self__)
        elif isinstance(value, property):
            self._refer(value.fget)
        elif is_library(kind.__module__) and not isinstance(
            value, tuple | list | dict | Collection
        ):
            self._parts.append(getattr(value, "name", None) or getattr(value, "__name__", None))
        else:
            self._visit_instance(value)

    def _visit_array(self, array: Any) -> None:
        def contents() -> tuple[object, ...]:
            data = array.tobytes() if array.size <= MAX_CONSTANT_ITEMS else None
            return repr(array.dtype), array.shape, data

        before = contents()
        self._parts.append(before)
        self._tests.append(lambda: contents() == before)

    def _visit_named(self, value: Any) -> None:
        is_module = isinstance(value, ModuleType)
        module = value.__name__ if is_module else value.__module__
        self._parts.append((module, "" if is_module else value.__qualname__))
        if is_library(module):
            return
        if isinstance(value, FunctionType):
            self._visit_function(value)
            return
        self._owners.append((value, set()))
        if isinstance(record := attribute_of(value, RECORD_ATTRIBUTE), Record):
            self._parts.append(record)
            # Operators, constructors and defaults use these without naming them.
            special = (
                name for name in dir(value) if _is_written_method(getattr(value, name, None))
            )
            self._attributes.update(dict.fromkeys([*special, *(f.name for f in record.fields)]))
            for member in record.fields:
                self._refer(getattr(member.type, "cls", None))
        if isinstance(value, type) and issubclass(value, tuple):
            self._refer(getattr(value, "_field_defaults", None))
            self._refer(getattr(value, "_fields", None))

    def _visit_instance(self, value: Any) -> None:
        if (behind := function_behind(value)) is not None:
            self._refer(behind)
        if isinstance(value, Enum):
            self._parts.append(value.name)
            self._refer(tuple(type(value)))  # any of them may be chosen at run time
            self._refer(value.value)
        elif isinstance(value, int | float | complex | str):
            self._parts.append(_plain_text(value))
        elif isinstance(value, tuple | list | dict | set | frozenset):
            self._visit_collection(value)
        if type(value).__module__ != "builtins":
            self._refer(type(value))
            self._owners.append((value, set()))

    def _visit_collection(self, value: Collection[object]) -> None:
        def items() -> list[object]:
            if len(value) > MAX_CONSTANT_ITEMS:
                return []
            return [*value, *value.values()] if isinstance(value, dict) else list(value)

        before, size = items(), len(value)
        self._parts.append(size)
        for item in sorted(before, key=repr) if isinstance(value, set | frozenset) else before:
            self._refer(item)
        if not isinstance(value, tuple | frozenset):
            self._tests.append(lambda: len(value) == size and all(map(is_, items(), before)))

    def _visit_function(self, function: FunctionType) -> None:
        code, defaults, keywords = function.__code__, function.__defaults__, function.__kwdefaults__
        try:
            source = source_of(function)
        except GpuCompileError:  # it matters only if the kernel calls this, and then it says so
            return
        self._parts.append((source.file, source.node.lineno, source.node.col_offset, source.text))
        self._refer(defaults)
        self._refer(keywords)
        self._tests.append(lambda: function.__code__ is code and function.__defaults__ is defaults)
        body = source.node.body
        names: dict[str, None] = {}
        for statement in body if isinstance(body, list) else [body]:
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    names[node.id] = None
                elif isinstance(node, ast.Attribute):
                    self._attributes[node.attr] = None
                    self.assigns_attributes |= isinstance(node.ctx, ast.Store)
        for name in names:
            if name not in code.co_varnames and name not in code.co_cellvars:
                self._follow_name(function, name)

    def _follow_name(self, function: FunctionType, name: str) -> None:
        value = value_of(function, name)
        if (cell := closure_cell(function, name)) is not None:
            self._tests.append(lambda: contents_of(cell) is value)
        else:
            namespace = function.__globals__
            self._bindings[id(namespace), name] = namespace, name, namespace.get(name, MISSING)
        self._parts.append(name)
        self._refer(value)
        self._refer(self._scope.get(name, MISSING))

    def _follow_attributes(self) -> None:
        for number, (owner, followed) in enumerate(self._owners):
            for name in [name for name in self._attributes if name not in followed]:
                followed.add(name)
                if (value := attribute_of(owner, name)) is not MISSING:
                    self._parts.append((number, name))
                    self._refer(value)
                    self._tests.append(_is_unchanged(owner, name, value))


def _plain_text(value: object) -> str:
    is_huge = type(value) is int and value.bit_length() > 64  # too long for repr, perhaps
    return hex(value) if is_huge and isinstance(value, int) else repr(value)


def _is_written_method(member: object) -> bool:
    is_special = isinstance(member, FunctionType) and member.__name__.startswith("__")
    return is_special and not member.__code__.co_filename.startswith("<string>")  # type: ignore[attr-defined]


def _is_unchanged(owner: object, name: str, value: object) -> Callable[[], bool]:
    def test() -> bool:
        now = attribute_of(owner, name)
        if now is value or type(now) is not type(value):
            return now is value
        # Properties and methods give a new object every time.
        return (
            now == value
            if type(now) in (MethodType, BuiltinMethodType, MethodWrapperType)
            else type(now) in _PLAIN and repr(now) == repr(value)
        )

    return test
