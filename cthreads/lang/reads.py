"""The one door through which the front end reads Python objects.

Compiled code depends on the kernel's source, and on whatever globals, attributes, items and
helpers the front end looks at. A `Reader` answers each such question, and records it as a *step*
of a *trace*. The front end is deterministic, so a trace whose steps give the same answers again,
in this process or in another, stands for the same code.

A step names its operands by value if they are plain, and else by number. Objects are numbered as
they are met, starting with the *roots*: the kernel's function and its arguments' classes. An
answer is recorded as the summary of a new object, or as the number of one that was met before:

    source(#0)            -> the text of the kernel
    variable(#0, "info")  -> #3, an instance of numpy.iinfo
    attribute(#3, "max")  -> 127

The lengths of a launch's arrays are asked for in the same way, so the cache finds the program for
them too. They are no object's state, and so nothing watches them.

A question is not recorded if the compiler came by all of its operands itself, and they are its own
or a library's. The compiler's source is in every cache key. The classes and functions of NumPy,
`math`, `builtins` and the like are assumed to be constant.
"""

from __future__ import annotations

import hashlib
import inspect
import json
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from types import FunctionType
from typing import Any

from cthreads.abi import Expr
from cthreads.lang import summaries
from cthreads.lang.definition import DEFINITION_ATTRIBUTE, Definition
from cthreads.lang.lengths import LengthQuestion, Lengths
from cthreads.lang.questions import QUESTIONS, copies_in
from cthreads.lang.source import MISSING, Source, home_of, is_library
from cthreads.lang.subclasses import is_written
from cthreads.lang.summaries import is_numpys, is_plain, summary
from cthreads.lang.watch import Condition, same

MAX_CONSTANT_ITEMS = 1 << 14
"""The longest list or array that a kernel may read as a constant."""

_LAUNCH_LENGTH = "launch length"

Operand = int | Sequence[object]
"""The number of an object, or a sequence that holds one value."""
Step = tuple[str, Sequence[Operand], str]
"""A question, its operands and a digest of its answer."""


class ReadError(Exception):
    """The user's object raised `error` when it was read."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"{type(error).__name__}: {error}")
        self.error = error


@dataclass(frozen=True)
class _Outcome:
    answer: Any
    error: Exception | None
    digest: str = ""


class Reader:
    """One compilation's view of Python objects. A question asked twice has one answer."""

    def __init__(self, *roots: object, lengths: Lengths | None = None) -> None:
        self.roots, self.lengths = roots, lengths or Lengths({})
        self.steps: list[Step] = []
        self.conditions: list[Condition] = []
        """While these hold, every step would give the same answer again."""
        self._objects: list[object] = []
        self._numbers: dict[int, int] = {}
        self._outcomes: dict[Hashable, tuple[_Outcome, object]] = {}
        self._answered: list[tuple[str, tuple[object, ...], object]] = []
        """The question, the operands and the answer of each step that raised nothing."""
        self._copies: dict[int, int] = {}
        """A number for each plain object whose identity matters."""
        self._record("itself", [(None,)], _Outcome(None, None), self._met(roots))

    # Functions

    def source(self, function: FunctionType) -> Source:
        source: Source = self._ask("source", function)
        return source

    def variable(self, function: FunctionType, name: str) -> Any:
        """A global, a builtin or a closure value, or `MISSING`."""
        return self._ask("variable", function, name)

    def parameters(self, function: object) -> list[inspect.Parameter]:
        facts, parameter = self._ask("parameters", function), inspect.Parameter
        return [
            parameter(name, kind, default=parameter.empty if default is MISSING else default)
            for name, kind, default in zip(facts[::3], facts[1::3], facts[2::3], strict=True)
        ]

    def kernel_function(self, obj: object) -> FunctionType | None:
        """The function behind what `@Gpu` returns."""
        function: FunctionType | None = self._ask("kernel function", obj)
        return function

    def kernel_definition(self, kernel: object) -> Definition:
        """What `@Gpu` has made of a function's annotations and options. It never changes."""
        self._ask("kernel declaration", kernel)
        definition: Definition = inspect.getattr_static(kernel, DEFINITION_ATTRIBUTE)
        return definition

    def library_module(self, name: str) -> object:
        """Import a library that kernels can use. Any other module gives `MISSING`."""
        return _unwrapped(self._recorded("import", (name,)))

    def algorithm(self, name: str) -> object:
        """A function of `cthreads.algorithms`, for a whole function to call."""
        return _unwrapped(self._recorded("algorithm", (name,)))

    # Objects and classes

    def attribute(self, owner: object, name: str) -> Any:
        """Or `MISSING`."""
        return self._ask("attribute", owner, name)

    def member(self, cls: type, name: str, after: type | None = None) -> Any:
        """What a class or its bases hold, not yet bound to an instance, or `MISSING`.

        With `after`, only the bases that follow that one are searched, as by `super()`.
        """
        return self._ask("member", cls, name, after)

    def is_subclass(self, cls: type, base: type) -> bool:
        return bool(self._ask("subclass", cls, base))

    def overrides(self, cls: type, base: type) -> list[str]:
        """What a kernel misses if it takes an instance of `cls` for one of `base`."""
        return [] if cls is base else list(self._ask("overrides", cls, base))

    def truth(self, obj: object) -> bool:
        return bool(self._ask("truth", obj))

    def compare(self, name: str, left: object, right: object) -> bool:
        """`name` is "eq" or "ne"."""
        return bool(self._ask(name, left, right))

    def is_same(self, left: object, right: object) -> bool:
        """`left is right`. Steps record plain objects by value, so equal ones need more steps."""
        is_only_one = left is None or type(left) is bool
        if is_plain(left) and not is_only_one and same(left, right):
            for question, operands, answer in list(self._answered):
                if question != "copies" and copies_in(question, answer, left):
                    self._recorded("copies", (left, question, *operands))
        return left is right

    def enum_member(self, cls: type[Enum], value: object) -> Enum:
        """`cls(value)`."""
        member: Enum = self._ask("enum member", cls, value)
        return member

    def format(self, obj: object, conversion: str = "", spec: str = "") -> str:
        """What `f"{obj!conversion:spec}"` gives."""
        return str(self._ask("format", obj, conversion, spec))

    # Collections

    def length(self, collection: object) -> int:
        return int(self._ask("length", collection))

    def items(self, collection: object) -> list[Any]:
        """What a loop over it gives: of a dict, its keys."""
        return list(self._ask("items", collection))

    def values(self, mapping: object) -> list[Any]:
        return list(self._ask("values", mapping))

    def item(self, owner: object, key: object) -> Any:
        """`owner[key]`, or `MISSING` if that raises `KeyError`."""
        try:
            return self._ask("item", owner, key)
        except ReadError as failure:
            if isinstance(failure.error, KeyError):
                return MISSING
            raise

    def default(self, mapping: object) -> complex | None:
        """The number that a `Counter` or a `defaultdict` gives for a key that it lacks."""
        number: complex | None = self._ask("default", mapping)
        return number

    def contents(self, array: object) -> Any:
        """A plain copy of a NumPy array, or None if some of its elements are masked."""
        return self._ask("contents", array)

    # The launch

    def launch_length(self, formula: Expr, limit: int | None) -> int | None:
        """The value of a formula over axes, or None if that is past the limit or is not known."""
        length: int | None = self._recorded(_LAUNCH_LENGTH, (json.dumps(formula), limit)).answer
        return length

    # Objects that compiled code names

    def number_of(self, obj: object) -> int:
        """The position of an object in `objects`, which is the same for a reader that replays."""
        if id(obj) not in self._numbers:
            self._introduce(obj)
        return self._numbers[id(obj)]

    @property
    def objects(self) -> tuple[object, ...]:
        return tuple(self._objects)

    # Recording and replaying

    def replay(self, steps: Iterable[Step]) -> str | None:
        """Take another reader's steps. Give None if all agree, or else a name for the difference.

        It stops there, so it reads nothing that compiling would not have read.
        """
        for position, (question, operands, wanted) in enumerate(steps):
            if position:
                given = [self._objects[x] if isinstance(x, int) else x[0] for x in operands]
                found = self._recorded(question, tuple(given)).digest
            else:
                found = self.steps[0][2]
            if found != wanted:
                return f"{position} {found}"
        return None

    @property
    def object_steps(self) -> list[Step]:
        """The steps that are about Python objects, and not about the launch."""
        return [step for step in self.steps if step[0] != _LAUNCH_LENGTH]

    @property
    def trace_key(self) -> Hashable:
        """Equal for readers that asked the same of the same roots, and had the same answers."""
        steps = (
            (question, *(x if isinstance(x, int) else (_key_of(x[0]),) for x in operands), digest)
            for question, operands, digest in self.object_steps
        )
        return *map(id, self.roots), *steps

    @property
    def is_serializable(self) -> bool:
        """Whether JSON can hold the steps, so that another process can take them."""
        values = (x[0] for _, operands, _ in self.steps for x in operands if not isinstance(x, int))
        return all(map(_fits_json, values))

    def _ask(self, question: str, *operands: object) -> Any:
        objects = [each for each in operands if not is_plain(each)]
        if all(id(each) not in self._numbers and _is_the_compilers(each) for each in objects):
            key = question, *map(_key_of, operands), "unrecorded"
            if key not in self._outcomes:
                self._outcomes[key] = _attempt(QUESTIONS[question].ask, operands), operands
            return _unwrapped(self._outcomes[key][0])
        for each in objects:
            if id(each) not in self._numbers:
                self._introduce(each)
        return _unwrapped(self._recorded(question, operands))

    def _introduce(self, obj: Any) -> None:
        """Number an object that was no step's answer, by a step that another process can take."""
        if name := summaries.library_name(obj):
            self._recorded("library object", name)
        elif is_numpys(obj, "dtype") and obj.isbuiltin == 1:
            self._recorded("dtype", (obj.char,))
        elif isinstance(obj, Enum) and id(type(obj)) in self._numbers:  # flags, combined
            self._recorded("enum member", (type(obj), obj._value_))
        if id(obj) not in self._numbers:
            self._recorded("itself", (obj,))

    def _recorded(self, question: str, operands: tuple[object, ...]) -> _Outcome:
        # With one object for each name, equal conditions merge.
        operands = tuple(sys.intern(x) if type(x) is str else x for x in operands)
        named: list[Operand] = [self._numbers.get(id(each), (each,)) for each in operands]
        key = question, *map(_key_of, operands)
        if key not in self._outcomes and question == _LAUNCH_LENGTH:
            length = self.lengths.ask(LengthQuestion.from_step(*operands))
            found = self._record(question, named, _Outcome(length, None), repr(length))
            self._outcomes[key] = found, operands
        elif key not in self._outcomes:
            row = QUESTIONS[question]
            outcome = _attempt(row.ask, operands)
            if outcome.error is not None:
                text = f"raises {type(outcome.error).__qualname__}"
                self.conditions.append(("{0}({1}, {2}, {3})", (_fails, row.ask, operands, outcome)))
            else:
                if not all(map(_is_constant, operands)):
                    self.conditions += row.conditions(outcome.answer, operands)
                text = self._described(question, outcome.answer)
                self._answered.append((question, operands, outcome.answer))
            self._outcomes[key] = self._record(question, named, outcome, text), operands
        return self._outcomes[key][0]

    def _record(
        self, question: str, operands: list[Operand], outcome: _Outcome, text: str
    ) -> _Outcome:
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
        self.steps.append((question, operands, digest))
        return _Outcome(outcome.answer, outcome.error, digest)

    def _described(self, question: str, answer: Any) -> str:
        if question == "source":
            return repr((answer.file, answer.node.lineno, answer.node.col_offset, answer.text))
        if question == "copies":
            return repr([self._copies.setdefault(id(each), len(self._copies)) for each in answer])
        if question == "contents" and answer is not None:
            return f"{answer.dtype!r} {answer.shape} {hashlib.sha256(answer.tobytes()).hexdigest()}"
        return self._met(answer if QUESTIONS[question].is_plural else [answer])

    def _met(self, objects: Iterable[object]) -> str:
        """Describe some objects, numbering those that are new."""
        texts = []
        for obj in objects:
            if is_plain(obj):
                texts.append(summary(obj))
            elif id(obj) in self._numbers:
                texts.append(f"#{self._numbers[id(obj)]}")
            else:
                self._numbers[id(obj)] = len(self._objects)
                self._objects.append(obj)
                texts.append(f"{summary(obj)} with {self._met(summaries.parts(obj))}")
                if not is_library(home_of(type(obj))) and not isinstance(obj, Enum):
                    self.conditions.append(("type({0}) is {1}", (obj, type(obj))))
                if type(obj) is FunctionType and not is_written(obj):  # it may be given other code
                    self.conditions.append(("{0}.__code__ is {1}", (obj, obj.__code__)))
        return f"({', '.join(texts)})"


def _key_of(operand: object) -> Hashable:
    """Unlike `==`, it tells 1 from 1.0, and runs none of the user's code."""
    return summary(operand) if is_plain(operand) else id(operand)


def _attempt(ask: Callable[..., object], operands: tuple[object, ...]) -> _Outcome:
    try:
        return _Outcome(ask(*operands), None)
    except Exception as error:
        return _Outcome(None, error.with_traceback(None))


def _unwrapped(outcome: _Outcome) -> Any:
    if outcome.error is not None:
        raise ReadError(outcome.error)
    return outcome.answer


def _fails(ask: Callable[..., object], operands: tuple[object, ...], before: _Outcome) -> bool:
    return type(_attempt(ask, operands).error) is type(before.error)


def _is_the_compilers(obj: object) -> bool:
    """Whether the compiler can have this object without having been given it."""
    home = home_of(obj)
    return is_library(home) or home.startswith(summaries.FRONT_END)


def _is_constant(obj: object) -> bool:
    """Whether every question about it always has the same answer."""
    is_librarys_class = isinstance(obj, type) and is_library(home_of(obj))
    return is_plain(obj) or is_librarys_class or is_numpys(obj, "dtype")


def _fits_json(value: object) -> bool:
    if type(value) is int:
        return value.bit_length() < 1000
    return value is None or type(value) in (bool, float, str)
