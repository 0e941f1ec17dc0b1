"""What a Python expression can stand for while a kernel is being lowered.

Only real numbers exist in the IR. Everything else is a compile-time shape around them.

A *leaf* is one real number of an element: a float is one leaf, a complex number two, and a struct
has those of all its fields.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import SSAValue

from cthreads.abi import FLOAT, INT, Element, Record, Scalar
from cthreads.ir.types import shape_of
from cthreads.lang.summaries import library_object, name_of

if TYPE_CHECKING:
    from cthreads.frontend.context import Scope

Index: TypeAlias = SSAValue | int


@dataclass(frozen=True, eq=False)
class Const:
    """A Python object known at compile time. A number keeps all its precision here.

    Of anything but a number or a string, use only what `lang.summaries` lists, or `Context.reads`.
    """

    obj: Any
    computed: bool = False
    """Whether it came from arithmetic, which may wrap, and not from a literal, which must fit."""


@dataclass(frozen=True, eq=False)
class Num:
    """A number at run time. A complex one has two parts."""

    type: Scalar
    parts: tuple[SSAValue, ...]
    whole: bool = False
    """An `int` from `floor` or the like, kept as a float until it is used as an integer."""
    is_mixed: bool = False
    """A number of 8 or 16 bits that, on some path, would be Python's `int` or `float` instead."""

    @property
    def value(self) -> SSAValue:
        return self.parts[0]


class IntegerCall(NamedTuple):
    """How a library function made an integer, in the form of `ir.primitives.definition`."""

    name: str
    operands: tuple[SSAValue, ...]


@dataclass(frozen=True, eq=False)
class Pick:
    """One of several Python constants, chosen at run time and given a width only when used."""

    build: Callable[[Scalar], SSAValue]
    type: Scalar = FLOAT
    span: tuple[int, int] = (0, 0)
    """The least and the greatest of them, if they are integers."""


@dataclass(frozen=True, eq=False)
class Tup:
    """A tuple, or a list of separate values. `cls` is a named tuple's class."""

    items: tuple[Value, ...]
    cls: type | None = None
    is_list: bool = False


class Read(NamedTuple):
    """A view of memory that a formula reads."""

    view: View
    is_aligned: bool
    """Whether each element of the result needs only the element that is broadcast to it."""


class Masked(NamedTuple):
    """What a mask selects, left in place in an array of its shape: see `arrays.masks`."""

    mask: View
    spread: View


@dataclass(eq=False)
class Formula:
    """The elements of a result of array arithmetic, which has no memory: see `arrays`."""

    at: Callable[[Indices], Value]
    shape: Indices
    origins: set[Hashable]
    """The keys of the results that this one may be, in Python. Storing it means storing them."""
    items: tuple[Value, ...] = ()
    """A small result's elements, in C order. A lazy result has none."""
    reads: tuple[Read, ...] = ()
    has_loop: bool = False
    """Whether it takes a loop to compute one element."""
    depth: int = 0
    """How many lazy results it reads through one another, at indices other than its own."""
    masked: Masked | None = None


@dataclass(eq=False)
class Storage:
    """The memory behind an argument, a local or shared array, a constant table or a struct."""

    key: Hashable
    """Identifies it, and is the same in every round of type inference."""
    label: str
    frozen: str = ""
    """Why it may not be written, if it may not."""
    group: int | None = None
    """An argument's alias group."""
    is_list: bool = False
    is_strided: bool = False
    """Whether Python's array may lie in another order than C's, or with gaps."""
    is_read: bool = False
    is_written: bool = False
    sliced_at: LocationAttr | None = None
    loop_depth: int = 0
    aliased: dict[Record, LocationAttr] = field(default_factory=dict)
    """Struct types whose instances here may, in Python, be one object with a copy elsewhere."""
    changed_in: dict[Record, object] = field(default_factory=dict)
    """For each struct type, the outermost loop in which a field of it was assigned."""
    array_owners: set[Record] = field(default_factory=set)
    """Struct types whose array fields here have been viewed, and so may be written in place."""
    formula: Formula | None = None
    """What gives the elements, if there is no memory."""
    is_owned: bool = False
    """Whether it belongs to a name, and is overwritten whenever the name is assigned."""
    assignments: int = 0
    """How many assignments of that name have been lowered."""
    iterated_in: object = None
    """The latest loop over the elements of that name."""
    shape: Indices = ()
    itemsize: int = 0
    """Of a whole element. A view of its real parts, or of one field, has less."""
    opened: View | None = None
    """If it is reached through a handle, the view of all of it: see `arrays.handles`."""
    is_growing: bool = False
    """Whether it is the buffer of a list that grows, whose items are its read-only views."""
    fixed_lengths: tuple[Hashable, ...] = ()
    """For each axis of that, what names its length on all paths, or else None."""


@dataclass(frozen=True)
class Place:
    """Where one leaf of every element of a view is stored.

    It lies at `position` along the last axis of `memory`. If an element is one real number, the
    memory has no such axis, and the position is None.
    """

    memory: SSAValue
    position: int | None


Indices: TypeAlias = tuple[Index, ...]
"""A number for each axis of a view's storage."""


@dataclass(frozen=True, eq=False)
class View:
    """An array, or with an empty shape, a reference to one struct.

    The IR has no views. An access names the storage and indexes it by its own axes: element
    `[i, j]` of a view is element `origin + i * steps[0] + j * steps[1]` of its storage. The view of
    a subarray field has one more number in each of those, which is added to its leaves' positions.
    """

    storage: Storage
    element: Element
    places: tuple[Place, ...]
    origin: Indices = ()
    shape: tuple[Index, ...] = ()
    steps: tuple[Indices, ...] = ()
    is_copy: bool = False
    """A slice of a list, which Python would have copied."""
    flattens: Flattened | None = None
    """If set, `origin` and `steps` count that array's elements in C order."""
    is_read_only: bool = False
    """Whether NumPy refuses writes through this view, as it does for a diagonal."""

    @property
    def in_list(self) -> bool:
        """Whether it is a list or part of one. An array field of a list's struct is an ndarray."""
        return self.storage.is_list and not self.in_subarray

    @property
    def in_subarray(self) -> bool:
        """Whether it is a record's subarray field, or part of one."""
        if self.flattens:
            return self.flattens.array.in_subarray
        if not self.places or self.places[0].position is None:
            return False
        return len(self.origin) == len(shape_of(self.places[0].memory))


class Flattened(NamedTuple):
    """An array that is seen as one axis."""

    array: View
    is_iterator: bool
    """Whether this is `.flat`, a slice of which is a copy."""


@dataclass(frozen=True, eq=False)
class Range:
    """A `range`, whose bounds may be known only at run time."""

    start: Index
    stop: Index
    step: Index
    is_parallel: bool = field(default=False, kw_only=True)
    """Whether it is a `prange`."""


@dataclass(frozen=True, eq=False)
class SliceKey:
    """A `slice`, or the `start:stop:step` of a subscript. A part that was left out is None."""

    start: Value | None
    stop: Value | None
    step: Value | None

    @staticmethod
    def of(*parts: Value) -> SliceKey:
        """From a start, a stop and a step, of which any may be Python's `None`."""
        return SliceKey(*(None if isinstance(p, Const) and p.obj is None else p for p in parts))

    @property
    def parts(self) -> tuple[Value, ...]:
        return self.start or NONE, self.stop or NONE, self.step or NONE


@dataclass(frozen=True, eq=False)
class Items:
    """What `zip`, `enumerate`, `reversed` and generator expressions give."""

    count: Index
    item: Callable[[Index], Value]
    unrolls: bool = False
    """Whether it draws on a tuple, whose items may differ in kind and so need constant indices."""
    keeps: Callable[[Index], SSAValue] | None = None
    """A generator's `if`, to be asked before each item. Only a loop can use such items."""
    is_nested: bool = False
    """Whether each item is in turn the `Items` of a comprehension's next `for`."""
    is_list: bool = False
    """Whether it stands for a list comprehension, all of whose items Python computes."""
    axes: tuple[Items, ...] = ()
    """If its items are all the combinations of those of some others, those others."""

    @property
    def has_length(self) -> bool:
        """Whether `count` is the number of items that a loop over it sees."""
        return not self.keeps and not self.is_nested


@dataclass(frozen=True, eq=False)
class Member:
    """One of an `Enum`'s members, chosen at run time by its place among them."""

    cls: type[Enum]
    index: SSAValue


@dataclass(frozen=True, eq=False)
class Closure:
    """A function or lambda defined inside the kernel."""

    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Value]
    """One that names no parameter takes the place of a variable of `scope`."""


@dataclass(frozen=True, eq=False)
class Method:
    """A bound method: a function, and the value that becomes its first argument."""

    function: Value
    receiver: Value


@dataclass(frozen=True, eq=False)
class Super:
    """What `super()` gives: `receiver`, with only the classes that follow `after` in its order."""

    after: type
    receiver: Value


@dataclass(frozen=True, eq=False)
class Keywords:
    """A function's `**kwargs`, which it can only pass on."""

    items: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Text:
    """An f-string: a `str.format` template and the numbers that fill it."""

    template: str
    numbers: tuple[Num, ...] = ()


@dataclass(eq=False)
class Matrix:
    """A cooperative matrix. Its subclasses, in `matrices`, know where the elements are."""

    key: Hashable
    """Identifies it, and is the same in every round of type inference."""
    shape: tuple[int, int]


Value: TypeAlias = (
    Const
    | Num
    | Pick
    | Tup
    | View
    | Range
    | SliceKey
    | Items
    | Member
    | Closure
    | Method
    | Super
    | Keywords
    | Text
    | Matrix
)
NONE = Const(None)


def integer(index: Index) -> Value:
    return Const(index) if isinstance(index, int) else Num(INT, (index,))


def member_of(value: Value) -> tuple[type[Enum], Index] | None:
    """The class and position of an `Enum` member, unless that member is also a number."""
    if isinstance(value, Member):
        return value.cls, value.index
    obj = value.obj if isinstance(value, Const) else None
    if isinstance(obj, Enum) and not isinstance(obj, int | float):
        return next(((type(obj), k) for k, each in enumerate(type(obj)) if each is obj), None)
    return None


def is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.obj is None


def is_array(value: Value) -> TypeGuard[View]:
    """Whether Python would have a NumPy array here."""
    return isinstance(value, View) and bool(value.shape) and not value.in_list


def is_zero_dimensional(value: Value) -> bool:
    """Whether it is an array argument with no axes, which holds one number."""
    return isinstance(value, View) and not value.shape and isinstance(value.element, Scalar)


def is_struct(value: Value) -> bool:
    """Whether a value is an instance of a `@Threadable` class."""
    return isinstance(value, View) and not value.shape and bool(getattr(value.element, "cls", None))


def describe(value: Value) -> str:
    """What a value is, for an error message."""
    match value:
        case Const(obj):
            is_named = callable(obj) or isinstance(obj, ModuleType)
            name = name_of(obj) if is_named else None
            is_numpys = name and library_object("numpy", name) is obj
            return (
                f"np.{name}"
                if is_numpys
                else name or ("None" if obj is None else type(obj).__name__)
            )
        case Member():
            return value.cls.__name__
        case Matrix():
            return "matrix"
        case Tup(is_list=True):
            return "list"
        case Num() | Pick():
            return str(value.type)
        case View() if value.shape:
            kind = "list" if value.in_list else f"{len(value.shape)}-D array"
            return f"{kind} of {value.element}"
        case View() if is_zero_dimensional(value):
            return f"0-D array of {value.element}"
        case View():
            return str(value.element)
    return _NAMES[type(value)]


_NAMES: dict[type, str] = {
    Tup: "tuple",
    Range: "range",
    SliceKey: "slice",
    Items: "iterator",
    Closure: "function",
    Method: "method",
    Super: "super()",
    Keywords: "dict",
    Text: "str",
}
