"""The state of lowering one kernel or library function.

Types are inferred by lowering repeatedly, and each attempt is a *round* of inference. A round that
learns something too late, such as that `s = 0.0` must be a float64, notes it in `Inference`. It is
then *stale*, and is thrown away. (The iterations of a user's loop are also called rounds.)
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NoReturn

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Block, Operation, SSAValue

from cthreads.abi import Expr, MatrixUnit, Notice, Scalar
from cthreads.errors import GpuCompileError
from cthreads.frontend.values import (
    Formula,
    Index,
    IntegerCall,
    Items,
    Num,
    Range,
    Tup,
    Value,
    View,
    is_none,
)
from cthreads.frontend.webs import Webs
from cthreads.ir import ops
from cthreads.ir.builder import Builder
from cthreads.ir.kinds import LoopOrder, Mode
from cthreads.ir.limits import MAX_NODES
from cthreads.ir.locations import frames_of, locate
from cthreads.ir.math_kinds import Accuracy, MathKind
from cthreads.ir.primitives import constant_of
from cthreads.lang.definition import Options
from cthreads.lang.reads import Reader
from cthreads.lang.source import Source

Path = tuple[object, ...]
"""Names one inlined copy of a function, by the calls and unrolled rounds that led to it."""


class Unreachable(Exception):
    """Control has left by `return`, `break`, `continue` or `raise`."""


@dataclass(frozen=True)
class Binding:
    """What a local name holds at one point of the code."""

    family: Hashable
    """Values of one family differ only in their numbers, so they can share variables."""
    known: Value | None = None
    """The value itself, while it is certain and its definition dominates this point."""
    problem: str = ""
    """Why it cannot be read, if it cannot."""
    sites: frozenset[Hashable] = frozenset()
    """The assignments that can have given it its value."""
    if_ran: SSAValue | None = None
    """If it may have no value at all, the variable that says whether it has been assigned."""


Env = dict[str, Binding]


@dataclass(frozen=True)
class Total:
    """The type of the array that a total of numbers becomes in a loop."""

    element: Scalar
    shape: tuple[int, ...]


@dataclass(frozen=True)
class OpaqueLaunch:
    """A launch in a differentiated function that is made as usual: see `derivatives.launches`."""

    subject: str
    """Names it in the error, should it need a derivative."""
    written: tuple[int, ...] | None
    """The positions of the arrays that it writes, or None if that is not known."""


@dataclass
class Inference:
    """What earlier rounds of type inference have learnt. It only ever grows."""

    webs: Webs = field(default_factory=Webs)
    owned: set[Hashable] = field(default_factory=set)
    """Names that hold their own copy of a struct."""
    unstable: set[Hashable] = field(default_factory=set)
    """Names that change family in the course of a loop."""
    general_views: set[Hashable] = field(default_factory=set)
    """Storages of which one name holds views that start or move along different axes."""
    unrolled: set[Hashable] = field(default_factory=set)
    """Loops whose counter has to be a constant: see `counters`."""
    stored: set[Hashable] = field(default_factory=set)
    """Results of array arithmetic that need memory."""
    rivals: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    """For a name that holds arrays of several families where paths meet, those families."""
    owned_arrays: set[Hashable] = field(default_factory=set)
    """Names that hold their own copy of an array: see `arrays.copies`."""
    pools: dict[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    """For a local or shared array that is a row of a pool, all the rows: see `arrays.pools`."""
    totals: dict[Hashable, Total] = field(default_factory=dict)
    """For a loop and a name, the array that its total of numbers becomes: see `arrays.totals`."""
    total_names: set[Hashable] = field(default_factory=set)
    """The names among those."""
    python_floats: dict[Hashable, set[Hashable]] = field(default_factory=dict)
    """For a result, the arrays of Python's floats that it is, or is computed from."""
    doubles: set[Hashable] = field(default_factory=set)
    """Arrays of Python's floats that meet a float64, and so are float64 as in NumPy."""
    escaping: set[Hashable] = field(default_factory=set)
    """In a whole function, the memories that a handle may stand for: see `arrays.handles`."""
    unbound: set[Hashable] = field(default_factory=set)
    """Names that may be read before they are assigned: see `unbound`."""
    carried: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    """For a loop and such a name, the families that earlier iterations were found to leave it."""
    overwritten: set[Hashable] = field(default_factory=set)
    """The arguments that a differentiated function writes: see `derivatives.arguments`."""
    launches: dict[Hashable, OpaqueLaunch] = field(default_factory=dict)
    appended: dict[Hashable, dict[Hashable, tuple[Scalar, int]]] = field(default_factory=dict)
    """For a list that grows, the type and the axes of what each place appends: see `growing`."""
    deferred_error: GpuCompileError | None = None
    """An error that stands only if this round turns out to be the last."""
    _has_new_facts: bool = False

    @property
    def is_stale(self) -> bool:
        return self._has_new_facts or self.webs.has_changed

    def start_round(self) -> None:
        self._has_new_facts = self.webs.has_changed = False
        self.deferred_error = None

    def note(self, facts: set[Hashable], fact: Hashable) -> None:
        self._has_new_facts |= fact not in facts
        facts.add(fact)

    def launch(self, site: Hashable, launch: OpaqueLaunch) -> None:
        self.launches[site], self._has_new_facts = launch, True

    def pool(self, keys: Sequence[Hashable]) -> None:
        """Have the next round make these arrays, and any pooled with them, rows of one."""
        members = tuple(dict.fromkeys(row for key in keys for row in self.pools.get(key, (key,))))
        if any(len(self.pools.get(key, ())) < len(members) for key in members):
            self.pools.update(dict.fromkeys(members, members))
            self._has_new_facts = True
            self.unstable.clear()  # what is still so will be found again

    def store(self, formula: Formula) -> None:
        """Have the next round keep a result in memory."""
        for key in formula.origins:
            self.note(self.stored, key)

    def spread(self, loop: Hashable, holder: Hashable, total: Total) -> None:
        """Have the next round make a name's number an array before a loop."""
        self.total_names.add(holder)
        self._has_new_facts |= self.totals.get((loop, holder)) != total
        self.totals[loop, holder] = total

    def append(self, holder: Hashable, site: Hashable, form: tuple[Scalar, int]) -> None:
        """Have the next round give a list room for what one place appends to it."""
        forms = self.appended.setdefault(holder, {})
        self._has_new_facts |= forms.get(site) != form
        forms[site] = form

    def carry(self, loop: Hashable, name: str, family: Hashable) -> bool:
        """Have the next round start a loop with a name of this family, unless that was tried."""
        tried = self.carried.setdefault((loop, name), [])
        is_new = family not in tried
        if is_new:
            tried.append(family)
            self._has_new_facts = True
        return is_new

    def floats_behind(self, array: View) -> set[Hashable]:
        """The keys of the arrays of Python's floats that an array is, or is computed from."""
        keys = array.storage.formula.origins if array.storage.formula else [array.storage.key]
        return {source for key in keys for source in self.python_floats.get(key, ())}

    def meet_double(self, array: View) -> None:
        """Note that an array meets a float64, so that Python's floats must keep their precision."""
        for key in self.floats_behind(array):
            self.note(self.doubles, key)


@dataclass(eq=False)
class Loop:
    """A loop that is being lowered, with the bindings at each `break` and `continue` in it."""

    place: Hashable = None
    """Names it, alike in every round of inference."""
    rounds: Path = ()
    """Which round of each unrolled loop around it this is."""
    numeric_totals: set[str] = field(default_factory=set)
    """The names that are numbers before it, and that it only accumulates."""
    spread_totals: dict[str, ast.AST] = field(default_factory=dict)
    """Those that have been made arrays, each with its one read in the loop."""
    unbound_reads: set[str] = field(default_factory=set)
    """The names that it reads where they may not have been assigned in the same iteration."""
    private: frozenset[str] = frozenset()
    """Of a `prange`, the names that it assigns and that have no value before it."""
    breaks: list[Env] = field(default_factory=list)
    continues: list[Env] = field(default_factory=list)
    broke: SSAValue | None = None
    """A variable for the loop's `else` to look at."""


@dataclass(frozen=True)
class Counter:
    """The counter of a `for` loop that is not unrolled."""

    loop: Hashable
    """Names the loop in `Inference.unrolled`."""
    bounds: tuple[Index, ...]


@dataclass(eq=False)
class Scope:
    """One inlined copy of a function."""

    function: FunctionType
    """Whose globals and closure its free names come from."""
    source: Source
    node: ast.AST
    name: str
    path: Path
    caller: LocationAttr | None
    block: Block
    """Where its variables are declared."""
    names: frozenset[str]
    outer: Scope | None = None
    """The scope that it was defined in, if that is part of the kernel."""
    is_hidden: bool = False
    """Whether it belongs to our own library, so that errors point at its caller."""
    identity: object = None
    """A call that is under way with the same identity is recursion."""
    env: Env = field(default_factory=dict)
    slots: dict[Hashable, Any] = field(default_factory=dict)
    declared: dict[str, Scalar] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)
    returns: list[Env] = field(default_factory=list)
    locations: dict[ast.AST, LocationAttr] = field(default_factory=dict)


class _Builder(Builder):
    """A builder that locates each operation at the syntax being lowered, and only on demand."""

    def __init__(self, home: Block, context: Context) -> None:
        self._context = context
        super().__init__(home)

    @property
    def location(self) -> LocationAttr:
        return self._context.location

    @location.setter
    def location(self, _: LocationAttr | None) -> None:
        pass


class Context(ABC):
    """The state that every function of the front end is given, as `cx`.

    `lowering` implements the abstract methods, which let the modules call each other without a
    cycle.
    """

    is_whole = False
    """Whether this is a whole function, and not a kernel. `whole` overrides the methods below."""
    subject, manual, new_array = "a kernel", "docs/kernels.md", "local(dtype, size)"
    """For messages: what is being compiled, its page, and how it gets an array of its own."""

    def __init__(self, body: Block, options: Options, inference: Inference, reads: Reader) -> None:
        self.b = _Builder(body, self)
        self.options, self.inference = options, inference
        self.reads = reads
        """The only way to look inside a Python object."""
        self.scopes: list[Scope] = []
        self.node: ast.AST | None = None
        self.rounds: Path = ()
        """Which round of each enclosing unrolled loop this is."""
        self.open_loops: list[Loop] = []
        self.needs_parallel = False
        """Whether this is inside a `prange`, or a comprehension that fills an array."""
        self.derivatives: list[Mode] = []
        """Those that are being taken of this code, the outermost first."""
        self.is_in_rule = False
        """Whether this code has a rule for its derivative, or is such a rule."""
        self.is_launched = False
        """Whether this is a kernel that has become a whole function's loops."""
        self.counters: dict[SSAValue, Counter] = {}
        self.tables: dict[Hashable, Any] = {}
        self.axes: dict[SSAValue, str] = {}
        """The lengths of the arguments' axes, with their names in preconditions."""
        self.call_lengths: dict[SSAValue, Expr] = {}
        """In a whole function: the lengths that follow from its arguments. See `lengths`."""
        self.first_stores: set[Operation] = set()
        """The stores that give a new array its contents, and so change no other."""
        self.array_events: dict[Operation, list[Any]] = {}
        """The marker operations of `arrays.sharing`, with their events."""
        self.python_ints: dict[LocationAttr, None] = {}
        """Where it has done arithmetic on Python's 64-bit ints."""
        self.default_double_at: LocationAttr | None = None
        """The first call such as `np.zeros(3)`, which gives float64 without having been asked."""
        self.has_results = False
        """Whether there has been any arithmetic on arrays."""
        self.statement_marker: Operation | None = None
        """The marker before the array assignment that is being lowered, if one is."""
        self.is_sketching = False
        """Whether lazy results give unknown numbers: see `arrays.results`."""
        self.notices: dict[Notice, None] = {}
        self.deliberate: set[SSAValue] = set()
        """Numbers that deserve no warning about their width, such as `np.uint8(a + b)`."""
        self.absorbing_steps: set[SSAValue] = set()
        """Under NumPy's rules, results of `s += x` where `s` was Python's number and `x` not."""
        self.integer_calls: dict[SSAValue, IntegerCall] = {}
        """Results of library functions that can wrap, such as `math.comb` and `**`."""
        self.doubles_in_python: set[SSAValue] = set()
        """Results that are float32 here and float64 in Python, such as a quotient of two int32."""
        self.widened_floats: list[tuple[SSAValue, Notice]] = []
        """Each `float` that meets a float64, with the warning to give unless it is exact."""
        self.annotation_scope: Mapping[str, Any] = {}
        self.matrix_unit: MatrixUnit | None = None
        self.is_library = False
        """Whether this is a function of our math library, which minds its own ranges."""
        self.nesting = self.size = self.depth = 0

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def call(self, function: Value, /, *args: Value, **keywords: Value) -> Value: ...

    @abstractmethod
    def call_library(
        self, function: Any, numbers: Sequence[Num], kind: MathKind, accuracy: Accuracy
    ) -> Value:
        """Emit a `kernel.math`. `function` computes it, and is compiled once for these types."""

    def own_handler(self, callable_: object) -> Callable[..., Value] | None:
        """What lowers a call of this object here, in place of its row in `registry`."""
        return None

    def large_product(self, a: View, b: View) -> Value | None:
        """`a @ b` from a library, or None if it is to be computed here."""
        return None

    def syntax_of(self, function: FunctionType) -> Source:
        """The syntax to lower for a function."""
        return self.reads.source(function)

    def fix_for_call(self, name: str) -> str | None:
        """What to write in place of an unsupported call, such as "np.sort" or ".append"."""
        return None

    def read_unassigned(self, scope: Scope, name: str) -> NoReturn:
        """Lower a read of a local that is not known to have a value."""
        raise self.error(
            f"`{name}` may be read before it is assigned",
            f"give `{name}` a value before the branch or loop that sets it",
        )

    def long_list(self, items: Items, *, is_for_array: bool) -> Value | None:
        """A list comprehension's items in memory, or None if they must be separate values.

        `is_for_array` says that the list is only given to `np.array` or the like.
        """
        return None

    def assign_shape(self, target: ast.Attribute, array: View, shape: Value) -> None:
        """Lower `a.shape = shape`."""
        raise self.error("an array's shape cannot be assigned in a kernel", "use .reshape()")

    def assign_item(self, target: ast.Subscript, items: Tup, key: Value, item: Value) -> None:
        """Lower `items[key] = item`, for a list whose items are separate values."""
        fix = f"for scratch space use {self.new_array}; for results, an array argument"
        raise self.error("list cannot be changed in a kernel", fix)

    def give_result(self, value: Value) -> None:
        """Lower a `return` of the outermost function, up to its exit."""
        if not is_none(value):
            fix = "write the result to an array argument"
            raise self.error("a kernel's return must be None", fix)

    def integer_from_call(self, number: Num) -> int | None:
        """The value of an integer that must be a constant, if the arguments can make it one."""
        return None

    def is_empty(self, span: Range) -> bool | None:
        """Whether the arguments leave a range empty. None unless code is compiled apart for it."""
        return None

    def add_loop(self, bounds: Sequence[Index], body: Block, order: LoopOrder | None) -> None:
        """Emit a `for`, with what is known of how its rounds depend on each other."""
        self.b.add(ops.ForOp, [self.b.index(bound) for bound in bounds], (), [body])

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    @property
    def site(self) -> Path:
        """Names the syntax being lowered, in this copy of its function."""
        return self.scope.path, self.rounds, self.node

    @property
    def location(self) -> LocationAttr:
        if not self.scopes or self.node is None:
            return UNKNOWN_LOC
        scope, node = self.scopes[-1], self.node
        if scope.is_hidden and scope.caller is not None:
            return scope.caller
        if node not in scope.locations:
            line, column = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
            if not (text := scope.source.lines[line - 1]).isascii():  # Python counts bytes
                column = len(text.encode()[:column].decode(errors="ignore"))
            file, name = scope.source.file, scope.name
            scope.locations[node] = locate(file, name, line, column + 1, scope.caller)
        return scope.locations[node]

    def error(self, reason: str, fix: str = "", **notes: LocationAttr) -> GpuCompileError:
        related = tuple((key.replace("_", " "), frames_of(place)) for key, place in notes.items())
        return GpuCompileError(reason, frames_of(self.location), fix, related)

    def too_large(self) -> GpuCompileError:
        return self.error(
            "with its calls inlined and its loops over tuples unrolled, this code is past "
            f"the limit of {MAX_NODES} syntax nodes",
            "call large functions from a loop over a range, or split it up",
        )

    def warn(self, message: str) -> None:
        self.notices[Notice(message, frames_of(self.location))] = None

    def check(
        self, condition: SSAValue, error: type[Exception], text: str, *values: SSAValue
    ) -> None:
        """Fault unless the condition holds. `text` is a template over the values."""
        if self.options.checks and constant_of(condition) is not True:
            key = ("check", condition)
            if key not in self.b.known:
                self.b.known[key] = True
                self.b.add(ops.CheckOp, (condition, *values), template=text, error=error.__name__)
