"""Drives the front end: from a kernel's definition and argument types to a module."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, SSAValue

from cthreads import abi
from cthreads.errors import Frame, GpuCompileError
from cthreads.frontend import (
    calls,
    constants,
    enums,
    expressions,
    prelude,
    statements,
    storage,
    syntax,
)
from cthreads.frontend.arrays import sharing
from cthreads.frontend.context import Context, Inference, Scope, Unreachable
from cthreads.frontend.hazards import notices_of
from cthreads.frontend.lengths import record_lengths
from cthreads.frontend.numbers import materialize, number_type
from cthreads.frontend.promotion import KERNEL_RULES, following, strong
from cthreads.frontend.values import Const, Num, Storage, Tup, Value, View, describe
from cthreads.ir import ops
from cthreads.ir.builder import name_after_slot
from cthreads.ir.kinds import Access, AccessAttr
from cthreads.ir.limits import MAX_EXPRESSION_DEPTH, MAX_NODES
from cthreads.ir.locations import frames_of
from cthreads.ir.math_kinds import Accuracy, MathKind
from cthreads.ir.parameters import Parameters, ParametersAttr
from cthreads.ir.traversal import memory_of, unused_symbol
from cthreads.ir.types import ir_type
from cthreads.lang.definition import Definition, Options, roots_of
from cthreads.lang.reads import Reader, ReadError

T = TypeVar("T")
MAX_ROUNDS = 100
_APPLY = cast(FunctionType, prelude.apply)


@dataclass(frozen=True)
class Lowered:
    """The front end's result: the IR, how it accesses each array argument, and its warnings."""

    module: ModuleOp
    accesses: tuple[abi.Access, ...]
    notices: tuple[abi.Notice, ...]
    default_double_at: tuple[Frame, ...] = ()
    """The first call such as `np.zeros(3)`, which gives float64 without having been asked."""
    python_ints: tuple[tuple[Frame, ...], ...] = ()
    """For a whole function: see `abi.Schedule`."""


@dataclass(frozen=True)
class _Compiled:
    """A library function for some argument types, and the shape of what it returns."""

    op: ops.FuncOp
    result: Value


Library = dict[tuple[object, ...], _Compiled]


def lower_kernel(
    definition: Definition,
    signature: abi.Signature,
    matrix_unit: abi.MatrixUnit | None = None,
    reader: Reader | None = None,
) -> Lowered:
    """Lower a kernel to IR, for one signature.

    `reader` records all that the result depends on, apart from the other arguments.
    """
    library: Library = {}
    reads = reader or Reader(*roots_of(definition, signature))

    def attempt(inference: Inference) -> Lowered:
        cx = Lowering(definition.options, inference, library, reads, definition.function.__name__)
        cx.annotation_scope, cx.matrix_unit = definition.scope, matrix_unit
        entry, arrays = cx.kernel(definition, signature)
        accesses = tuple(abi.Access(array.is_read, array.is_written) for array in arrays)
        functions = [] if inference.is_stale else [compiled.op for compiled in library.values()]
        notices = () if inference.is_stale else notices_of(cx, entry)
        record_lengths(cx, entry)
        double_at = frames_of(cx.default_double_at) if cx.default_double_at else ()
        return Lowered(ModuleOp([*functions, entry]), accesses, notices, double_at)

    return lower_to_fixpoint(attempt, definition.function)


def lower_result(function: object, types: Sequence[abi.Scalar], reader: Reader) -> object:
    """The name of the dtype that a call gives, or a list of such for a tuple."""
    library: Library = {}
    try:
        return lower_to_fixpoint(
            lambda inference: Lowering(Options(), inference, library, reader).result(
                function, types
            ),
            _APPLY,
        )
    except GpuCompileError as error:  # its first frame is our own caller
        raise GpuCompileError(error.reason, error.frames[1:], error.fix, error.notes) from None


def lower_to_fixpoint(attempt: Callable[[Inference], T], function: FunctionType) -> T:
    """Repeat `attempt` until a round of type inference learns nothing new.

    An error in an earlier round may come from a type that is still too narrow, so it is dropped.
    """
    inference = Inference()
    for _ in range(MAX_ROUNDS):
        inference.start_round()
        try:
            result = attempt(inference)
        except GpuCompileError:
            if not inference.is_stale:
                raise
        else:
            if not inference.is_stale:
                if inference.deferred_error:
                    raise inference.deferred_error
                return result
    raise GpuCompileError(
        f"the types in {function.__name__} did not settle in {MAX_ROUNDS} rounds",
        fix="annotate the locals that its loops assign",
    )


class Lowering(Context):
    """One round of lowering a kernel or a library function."""

    ENTRY = ops.EntryOp

    def __init__(
        self,
        options: Options,
        inference: Inference,
        library: Library,
        reads: Reader,
        name: str = "",
    ) -> None:
        super().__init__(Block(), options, inference, reads)
        self._library = library
        self._name = name
        """The kernel's symbol, which no function may take."""

    def evaluate(self, node: ast.expr) -> Value:
        outer, self.node = self.node, node
        self.size += 1
        self.depth += 1
        if self.depth > MAX_EXPRESSION_DEPTH:
            reason = f"this expression nests deeper than the limit of {MAX_EXPRESSION_DEPTH}"
            raise self.error(reason, "split it into several statements")
        try:
            value = expressions.evaluate(self, node)
        except ReadError as failure:
            raise self._refusal(failure) from None
        self.node = outer
        self.depth -= 1
        return value

    def execute(self, body: Sequence[ast.stmt]) -> None:
        outer = self.node
        for node in body:
            self.node = node
            self.size += 1
            if self.size > MAX_NODES:
                raise self.too_large()
            try:
                statements.execute(self, node)
            except ReadError as failure:
                raise self._refusal(failure) from None
        self.node = outer

    def _refusal(self, failure: ReadError) -> GpuCompileError:
        if isinstance(error := failure.error, GpuCompileError):  # a function has no source
            return GpuCompileError(
                error.reason, frames_of(self.location) or error.frames, error.fix
            )
        return self.error(
            f"reading this constant raised {failure}", "make it work in plain Python first"
        )

    def call(self, function: Value, /, *args: Value, **keywords: Value) -> Value:
        return calls.call(self, function, args, keywords)

    def compiled(self, function: Any, types: tuple[abi.Scalar, ...]) -> _Compiled:
        """A function of the math library, which is lowered once for each set of types."""
        if (function, types) not in self._library:
            options = replace(self.options, checks=False)

            def attempt(inference: Inference) -> _Compiled:
                cx = Lowering(options, inference, self._library, self.reads, self._name)
                return cx.function(function, types)

            with following(KERNEL_RULES):
                self._library[function, types] = lower_to_fixpoint(attempt, function)
        return self._library[function, types]

    def call_library(
        self, function: Any, numbers: Sequence[Num], kind: MathKind, accuracy: Accuracy
    ) -> Value:
        types = tuple(strong(number.type) for number in numbers)
        compiled = self.compiled(function, types)
        outputs = [value.type for value in ops.terminator(compiled.op.body.block).args]
        parts = [part for number in numbers for part in number.parts]
        op = self.b.add(
            ops.MathOp,
            parts,
            outputs,
            kind=kind,
            accuracy=accuracy,
            is_complex=types[0].kind == "c" or None,
            callee=compiled.op.sym_name.data,
        )
        return _with_parts(compiled.result, iter(op.results))

    def _root(self, function: FunctionType) -> Scope:
        try:
            source = self.syntax_of(function)
        except ReadError as failure:
            raise self._refusal(failure) from None
        arguments = {arg.arg for arg in ast.walk(source.node.args) if isinstance(arg, ast.arg)}
        names = syntax.assigned_in(source.node) | arguments
        scope = Scope(
            function, source, source.node, function.__name__, (), None, self.b.home, names
        )
        self.scopes, self.node = [scope], source.node
        return scope

    def _numbers(self, types: Sequence[abi.Scalar]) -> list[Num]:
        """Run-time values of these types, as arguments of the body."""
        body, numbers = self.b.home, []
        for type_ in types:
            part_count = 2 if type_.kind == "c" else 1
            parts = (
                body.insert_arg(ir_type(type_.part), len(body.args)) for _ in range(part_count)
            )
            numbers.append(Num(type_, tuple(parts)))
        return numbers

    def result(self, function: object, types: Sequence[abi.Scalar]) -> object:
        self._root(_APPLY).is_hidden = True
        try:
            callee = constants.lift(self, function)
            return self._dtype_names(self.call(Const(_APPLY), callee, *self._numbers(types)))
        except Unreachable:
            raise self.error("the function always raises, so it has no result") from None

    def _dtype_names(self, value: Value) -> object:
        if isinstance(value, Tup) and not value.is_list:
            return [self._dtype_names(item) for item in value.items]
        if (type_ := number_type(value)) is None:
            raise self.error(
                f"the function returns {describe(value)}", "return a number, or a tuple of numbers"
            )
        return type_.dtype

    def function(self, function: FunctionType, types: Sequence[abi.Scalar]) -> _Compiled:
        self._root(function)
        body, args = self.b.home, self._numbers(types)
        self.scope.is_hidden = self.is_library = True
        parts: list[SSAValue] = []
        result = self._flattened(self.call(Const(function), *args), parts)
        self.b.add(ops.YieldOp, parts)
        taken = [compiled.op.sym_name.data for compiled in self._library.values()]
        name = unused_symbol(".".join([function.__name__, *map(str, types)]), [*taken, self._name])
        return _Compiled(ops.FuncOp.make((), (), [body], self.location, sym_name=name), result)

    def _flattened(self, value: Value, parts: list[SSAValue]) -> Value:
        if isinstance(value, Tup):
            return Tup(tuple(self._flattened(item, parts) for item in value.items))
        number = materialize(self, value)
        parts += number.parts
        return number

    def kernel(
        self, definition: Definition, signature: abi.Signature
    ) -> tuple[ops.EntryOp, list[Storage]]:
        function = definition.function
        scope = self._root(function)
        if syntax.inlined_size(self.reads, function, {}) > MAX_NODES:
            raise self.too_large()
        location = self.location
        parameters = ParametersAttr.of(signature)
        arguments: dict[str, Value] = {}
        nodes = {
            arg.arg: arg for arg in ast.walk(scope.source.node.args) if isinstance(arg, ast.arg)
        }
        for position, parameter in enumerate(signature):
            self.node = nodes.get(parameter.name, scope.node)
            arguments[parameter.name] = self._argument(parameters.data, position, parameter.type)
        for name in definition.strided:
            cast(View, arguments[name]).storage.is_strided = True
        self.take_arguments(arguments)
        arrays = [cast(View, arguments[signature[k].name]) for k in parameters.data.bindings]
        arguments |= {name: constants.lift(self, obj) for name, obj in definition.constants.items()}
        arguments = {
            each if isinstance(each, str) else each.name: _assembled(each, arguments)
            for each in definition.arguments
        }
        if (rest := scope.source.node.args.vararg) and rest.arg not in arguments:
            # The function's `__signature__` has named the parameters that `*rest` collects.
            collected = [name for name in arguments if name not in nodes]
            arguments[rest.arg] = Tup(tuple(arguments.pop(name) for name in collected))
        self.scopes = []
        calls.enter(self, scope, arguments, is_passed_on=bool(self.options.derivatives))
        self.run_body(scope.source.node)
        self.b.home.add_op(ops.YieldOp.make())
        sharing.check(self)
        for view in arrays:
            _declare_access(view, arrays)
        name, block = function.__name__, self.options.block
        entry = self.ENTRY.make((), (), [self.b.home], location, sym_name=name, block=block)
        entry.unchecked = None if self.options.checks else UnitAttr()
        entry.properties["parameters"] = parameters
        return entry, [view.storage for view in arrays]

    def take_arguments(self, arguments: dict[str, Value]) -> None:
        """Look at the parameters' values, or replace them, before the body is lowered."""

    def run_body(self, node: ast.FunctionDef | ast.Lambda) -> None:
        assert isinstance(node, ast.FunctionDef)
        with suppress(Unreachable):
            self.execute(node.body)

    def _argument(
        self, parameters: Parameters, position: int, type_: abi.Element | abi.Array
    ) -> Value:
        name, slots = parameters.signature[position].name, parameters.slots[position]

        def read(op: type[ops.ArgumentOp], k: int, *array: SSAValue, **properties: Any) -> SSAValue:
            value = self.b.add(op, array, [ir_type(slots[k].type)], **properties).result
            name_after_slot(value, slots[k])
            return value

        if isinstance(type_, abi.Array):
            places = storage.argument_places(self, name, position, type_)
            shape = tuple(read(ops.DimOp, k, places[0].memory, axis=k) for k in range(type_.rank))
            self.axes.update((length, slots[k].name) for k, length in enumerate(shape))
            place = Storage(name, name, group=type_.group, is_list=type_.is_list)
            place.is_strided = not type_.dense
            return storage.whole_view(self, place, type_.element, places, shape)
        leaves = tuple(
            read(ops.ParameterOp, k, position=position, leaf=k if len(slots) > 1 else None)
            for k in range(len(slots))
        )
        if isinstance(type_, abi.Scalar):
            return Num(type_, leaves)
        if isinstance(type_, abi.EnumRecord):
            return enums.member(self, type_, leaves[0])
        view = storage.allocate(self, ops.PrivateOp, name, name, type_)
        storage.store_leaves(self, view, leaves)
        view.storage.frozen = "a record passed by value is read-only"
        return view


def _assembled(argument: str | abi.TupleParameter, parameters: Mapping[str, Value]) -> Value:
    """An argument as its kernel sees it: a tuple is put together again from its members."""
    if isinstance(argument, str):
        return parameters[argument]
    return Tup(tuple(_assembled(each, parameters) for each in argument.members), argument.cls)


def _with_parts(like: Value, parts: Iterator[SSAValue]) -> Value:
    if isinstance(like, Tup):
        return Tup(tuple(_with_parts(item, parts) for item in like.items))
    assert isinstance(like, Num)
    return Num(like.type, tuple(next(parts) for _ in like.parts))


def _declare_access(view: View, arrays: Sequence[View]) -> None:
    place = view.storage
    if place.sliced_at and any(
        a.storage.is_written and a.storage.group == place.group for a in arrays
    ):
        raise GpuCompileError(
            f"a slice of the list {place.label} is a copy, and this kernel also writes the list",
            frames_of(place.sliced_at),
            "loop over the indices, or declare it as an NDArray, whose slices are views",
        )
    access = AccessAttr(Access.of(reads=place.is_read, writes=place.is_written))
    for leaf in view.places:
        memory_of(leaf.memory).properties["access"] = access
