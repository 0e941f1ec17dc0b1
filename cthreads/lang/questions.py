"""The questions that the compiler can ask about a Python object, and how each answer is watched.

A question is a function of its operands. To add one, add a row to `QUESTIONS` and a method to
`reads.Reader`.
"""

from __future__ import annotations

import builtins
import importlib
import inspect
import keyword
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, MappingProxyType
from typing import Any

from cthreads.lang import subclasses
from cthreads.lang.definition import DEFINITION_ATTRIBUTE, Definition
from cthreads.lang.modules import if_imported
from cthreads.lang.source import (
    IMMUTABLE_TYPE,
    MISSING,
    Source,
    closure_cell,
    home_of,
    is_library,
    source_of,
    value_of,
)
from cthreads.lang.summaries import library_object
from cthreads.lang.watch import Condition, gives, same

CONVERSIONS: dict[str, Callable[[Any], object]] = {"": lambda x: x, "s": str, "r": repr, "a": ascii}
"""By the letter after `!` in an f-string."""

Watch = Callable[..., Iterator[Condition]]
"""Given an answer and the operands, the conditions under which the answer stays the same."""


@dataclass(frozen=True)
class Question:
    ask: Callable[..., Any]
    watch: Watch | None = None
    """Without one, the question is asked again at each launch."""
    is_plural: bool = False
    """Whether its answer is a list of objects."""

    def conditions(self, answer: Any, operands: tuple[object, ...]) -> Iterator[Condition]:
        if self.watch is not None:
            yield from self.watch(answer, *operands)
        elif self.is_plural:
            yield "same_items({0}(*{1}), {2})", (self.ask, operands, answer)
        else:
            yield gives("{0}(*{1})", (self.ask, operands), answer)


def _never_changes(answer: object, *operands: object) -> Iterator[Condition]:
    yield from ()


def _by(expression: str) -> Watch:
    def watch(answer: object, *operands: object) -> Iterator[Condition]:
        yield gives(expression, operands, answer)

    return watch


def _watch_variable(answer: object, function: FunctionType, name: str) -> Iterator[Condition]:
    if (cell := closure_cell(function, name)) is not None:
        # `%autoreload` gives a decorator's wrapper new cells, though Python itself never does.
        yield "{0}.__closure__ is {1}", (function, function.__closure__)
        if answer is MISSING:
            yield gives("{0}({1}, {2})", (value_of, function, name), answer)
        else:
            yield gives("{0}.cell_contents", (cell,), answer)
    elif name in function.__globals__:
        yield gives("{0}[{1}]", (function.__globals__, name), answer)
    else:
        yield "{1} not in {0}", (function.__globals__, name)
        is_builtin = answer is not MISSING
        yield gives(
            "{0}[{1}]" if is_builtin else "{0}.get({1}, MISSING)", (_BUILTINS, name), answer
        )


_BUILTINS = vars(builtins)


def _watch_source(answer: Source, function: FunctionType) -> Iterator[Condition]:
    if (code := answer.code()) is not None:
        yield "{0}.__code__ is {1}", (function, code)
    else:  # it has been replaced already
        yield "False", ()


def _watch_attribute(answer: object, owner: object, name: str) -> Iterator[Condition]:
    if (
        answer is not MISSING
        and name.isascii()
        and name.isidentifier()
        and not keyword.iskeyword(name)
    ):
        yield gives(f"{{0}}.{name}", (owner,), answer)
    else:
        yield gives("getattr({0}, {1}, MISSING)", (owner, name), answer)


def _searched(cls: type, after: type | None) -> tuple[type, ...]:
    """A class and its bases in the order of lookup, or only those that follow `after`."""
    order = cls.__mro__
    return order if after is None else order[order.index(after) + 1 :]


def member_of_class(cls: type, name: str, after: type | None = None) -> object:
    """What a class or its bases hold under a name, before it is bound to an instance."""
    return next((vars(base)[name] for base in _searched(cls, after) if name in vars(base)), MISSING)


def _watch_member(answer: object, cls: type, name: str, after: type | None) -> Iterator[Condition]:
    yield "{0}.__mro__ is {1}", (cls, cls.__mro__)
    for base in _searched(cls, after):
        if name in vars(base):
            yield "{0}[{1}] is {2}", (vars(base), name, answer)
            return
        if not base.__flags__ & IMMUTABLE_TYPE:
            yield "{1} not in {0}", (vars(base), name)


def _parameters(function: FunctionType) -> list[object]:
    """The name, kind and default of each, one after another."""
    return [
        fact
        for each in inspect.signature(function).parameters.values()
        for fact in (
            each.name,
            int(each.kind),
            MISSING if each.default is each.empty else each.default,
        )
    ]


def _watch_parameters(answer: object, function: FunctionType) -> Iterator[Condition]:
    yield "{0}.__code__ is {1}", (function, function.__code__)
    yield "{0}.__defaults__ is {1}", (function, function.__defaults__)
    if keywords := function.__kwdefaults__:
        yield "same_items([*{0}.__kwdefaults__.values()], {1})", (function, [*keywords.values()])


def _items(collection: Any) -> list[object]:
    """A set's are sorted, since its own order differs from one process to the next."""
    is_set = isinstance(collection, set | frozenset)
    return sorted(collection, key=repr) if is_set else list(collection)


def _watch_items(answer: list[object], collection: Any) -> Iterator[Condition]:
    if type(collection) is set:
        yield "{0} == {1}", (collection, frozenset(answer))
    elif not isinstance(collection, tuple | frozenset):
        yield "same_items({0}({1}), {2})", (_items, collection, answer)


def _watch_length(answer: int, collection: object) -> Iterator[Condition]:
    if not isinstance(collection, tuple | frozenset):
        yield "len({0}) == {1}", (collection, answer)


def _default(mapping: Any) -> object:
    """The number that a `Counter` or a `defaultdict` gives for any key that it lacks, or None."""
    missing = member_of_class(type(mapping), "__missing__")
    if missing is vars(Counter)["__missing__"]:
        return 0
    is_defaultdict = missing is vars(defaultdict)["__missing__"]
    if is_defaultdict and mapping.default_factory in (bool, int, float, complex):
        return mapping.default_factory()
    return None


def _item(owner: Any, key: object) -> object:
    """`owner[key]`, except that a `defaultdict` does not gain the key."""
    if type(owner) is MappingProxyType and key not in owner:
        with suppress(AttributeError):
            owner = owner.copy()  # the only way to the class of the mapping behind it
    adds_keys = (
        member_of_class(type(owner), "__missing__") is vars(defaultdict)["__missing__"]
        and member_of_class(type(owner), "__getitem__") is vars(dict)["__getitem__"]
        and owner.default_factory is not None
    )
    is_added = adds_keys and not dict.__contains__(owner, key)
    return owner.default_factory() if is_added else owner[key]


def _watch_item(answer: object, owner: object, key: object) -> Iterator[Condition]:
    if issubclass(type(owner), defaultdict | MappingProxyType):
        yield gives("({0}[{1}] if {1} in {0} else {2}({0}, {1}))", (owner, key, _item), answer)
    else:
        yield gives("{0}[{1}]", (owner, key), answer)


def _contents(array: Any) -> Any:
    """A copy that nothing else can change. A masked array gives None if it hides an element."""
    np, masked = if_imported("numpy"), if_imported("numpy.ma")
    if not array.dtype.names:
        return None if masked and masked.is_masked(array) else np.array(array)
    if masked and any(masked.getmaskarray(array).tobytes()):
        return None
    # Without padding, whose bytes differ from one copy to the next.
    return importlib.import_module("numpy.lib.recfunctions").repack_fields(
        np.array(array), recurse=True
    )


def _watch_contents(answer: Any, array: Any) -> Iterator[Condition]:
    if answer is None:
        yield "{0}({1}) is None", (_contents, array)
        return
    now = "{0}" if type(array) is type(answer) and not answer.dtype.names else "{4}({0})"
    facts = array, answer.shape, answer.dtype, answer.tobytes(), _contents
    yield f"(now := {now}).shape == {{1}} and now.dtype == {{2}} and now.tobytes() == {{3}}", facts


def _kernel_function(obj: object) -> object:
    definition = inspect.getattr_static(obj, DEFINITION_ATTRIBUTE, None)
    return definition.function if isinstance(definition, Definition) else None


def _kernel_declaration(obj: object) -> str:
    definition = inspect.getattr_static(obj, DEFINITION_ATTRIBUTE)
    return repr((definition.options, definition.parameters, definition.arguments))


def _watch_kernel_function(answer: object, obj: object) -> Iterator[Condition]:
    if answer is not None:
        yield f"{{0}}.{DEFINITION_ATTRIBUTE}.function is {{1}}", (obj, answer)


def _watch_subclass(answer: bool, cls: type, base: type) -> Iterator[Condition]:
    if type(base) is not type:  # an abstract class can have others registered with it
        yield gives("issubclass({0}, {1})", (cls, base), answer)


def _watch_overrides(answer: object, cls: type, base: type) -> Iterator[Condition]:
    if not is_library(home_of(cls)):
        yield gives("{0}({1})", (subclasses.count_members, cls), subclasses.count_members(cls))


def copies_in(question: str, answer: Any, value: object) -> list[object]:
    """The objects in an answer that are just like a plain value."""
    objects = answer if QUESTIONS[question].is_plural else [answer]
    return [each for each in objects if same(each, value)]


def _copies(value: object, question: str, *operands: object) -> list[object]:
    return copies_in(question, QUESTIONS[question].ask(*operands), value)


def _watch_copies(answer: list[object], *operands: object) -> Iterator[Condition]:
    yield "[*map(id, {0}(*{1}))] == [*map(id, {2})]", (_copies, operands, answer)


def _library_module(name: str) -> object:
    return importlib.import_module(name) if is_library(name) else MISSING


def _algorithm(name: str) -> object:
    return getattr(importlib.import_module("cthreads.algorithms"), name)


QUESTIONS = {
    "source": Question(source_of, _watch_source),
    "variable": Question(value_of, _watch_variable),
    "parameters": Question(_parameters, _watch_parameters, is_plural=True),
    "kernel function": Question(_kernel_function, _watch_kernel_function),
    "kernel declaration": Question(_kernel_declaration),
    "attribute": Question(lambda owner, name: getattr(owner, name, MISSING), _watch_attribute),
    "member": Question(member_of_class, _watch_member),
    "subclass": Question(issubclass, _watch_subclass),
    "overrides": Question(subclasses.overrides, _watch_overrides, is_plural=True),
    "length": Question(len, _watch_length),
    "items": Question(_items, _watch_items, is_plural=True),
    "values": Question(lambda mapping: [mapping[key] for key in mapping], is_plural=True),
    "item": Question(_item, _watch_item),
    "default": Question(_default),
    "contents": Question(_contents, _watch_contents),
    "truth": Question(bool, _by("bool({0})")),
    "eq": Question(lambda left, right: bool(left == right), _by("bool({0} == {1})")),
    "ne": Question(lambda left, right: bool(left != right), _by("bool({0} != {1})")),
    "copies": Question(_copies, _watch_copies, is_plural=True),
    "enum member": Question(lambda cls, value: cls(value)),
    "format": Question(lambda obj, conversion, spec: format(CONVERSIONS[conversion](obj), spec)),
    # These give objects that the compiler has come by in its own way, and asks about.
    "import": Question(_library_module, _never_changes),
    "algorithm": Question(_algorithm, _never_changes),
    "library object": Question(library_object, _never_changes),
    "dtype": Question(lambda name: importlib.import_module("numpy").dtype(name), _never_changes),
    "itself": Question(lambda obj: obj, _never_changes),
}
