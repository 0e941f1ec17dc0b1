"""`grad`, `value_and_grad`, `vjp` and `jvp`, as a whole function or called inside one.

Each inlines its function between a `program.begin_derivative` and a `program.end_derivative`.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from xdsl.ir import SSAValue

from cthreads.frontend import storage
from cthreads.frontend.arrays import elementwise
from cthreads.frontend.constants import lift
from cthreads.frontend.context import Context, Unreachable
from cthreads.frontend.numbers import materialize, number_type, static_integer
from cthreads.frontend.values import NONE, Const, Method, Num, Tup, Value, View, describe, is_none
from cthreads.frontend.whole.derivatives import rules, shadows
from cthreads.frontend.whole.derivatives.arguments import Arguments, Overlaps, advice_on
from cthreads.frontend.whole.derivatives.captures import call_with_own_arrays, frozen
from cthreads.frontend.whole.derivatives.shadows import is_array_of_numbers, kind_of
from cthreads.frontend.whole.vocabulary import in_whole_functions
from cthreads.ir import ops
from cthreads.ir.kinds import Mode
from cthreads.ir.types import INDEX
from cthreads.lang.derivatives import OVERLAPS, SEED, Request, Transform
from cthreads.lang.source import home_of
from cthreads.lang.summaries import name_of

Function = Callable[[Sequence[Value], Mapping[str, Value]], Value]
"""Lowers a call with these arguments and keywords."""
_FALSE, _FIRST = Const(False), Const(0)


def handler_of(callable_: object) -> Callable[..., Value] | None:
    if not home_of(callable_).startswith("cthreads.autodiff"):
        return None
    if (kind := type(callable_).__name__) in ("Derivative", "CustomVjp"):
        return partial(_call_derivative if kind == "Derivative" else rules.call_custom, callable_)
    return _HANDLERS.get(name_of(callable_) or "")


# The whole function is a derivative


def of_outermost(
    cx: Context, node: ast.FunctionDef | ast.Lambda, given: Mapping[str, Value]
) -> Value:
    """The result of a function whose options ask for derivatives, given its arguments."""
    spec, function = node.args, Const(cx.scope.function)
    args = [given[arg.arg] for arg in (*spec.posonlyargs, *spec.args)]
    keywords = {arg.arg: given[arg.arg] for arg in spec.kwonlyargs}
    if spec.vararg and isinstance(rest := given[spec.vararg.arg], Tup):
        args += rest.items
    if spec.kwarg and isinstance(named := given[spec.kwarg.arg], Const):
        pairs = zip(cx.reads.items(named.obj), cx.reads.values(named.obj), strict=True)
        keywords |= {key: lift(cx, value) for key, value in pairs}

    def inline(args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        cx.node = None  # no line calls it
        result = cx.call(function, *args, **keywords)
        cx.node = node
        return result

    *inner, outermost = cx.options.derivatives
    call: Function = inline
    for request in inner:
        call = partial(_Call(cx, request, call).lower, NONE)
    text = given[OVERLAPS]
    assert isinstance(text, Const)
    overlaps = text.obj and {position: rest for position, *rest in json.loads(text.obj)}
    return _Call(cx, outermost, call, True, overlaps).lower(given.get(SEED, NONE), args, keywords)


# Calls inside a whole function


def _request(cx: Context, transform: Transform, argnums: Value, has_aux: Value) -> Request:
    def number(value: Value) -> int:
        return static_integer(cx, value, "argnums")

    chosen = tuple(map(number, argnums.items)) if isinstance(argnums, Tup) else None
    single = None if is_none(argnums) or chosen is not None else number(argnums)
    return Request(
        transform,
        single if chosen is None else chosen,
        bool(static_integer(cx, has_aux, "has_aux")),
    )


def _derivative(cx: Context, function: Value, request: Request) -> _Call:
    return _Call(cx, request, partial(call_with_own_arrays, cx, function))


def derived(parts: object, /, *args: object, **keywords: object) -> object:
    """What `grad(f)` is inside a function: `parts` has the transform, `f`, `argnums`, `has_aux`."""
    raise NotImplementedError("only the front end calls this")


@in_whole_functions(derived)
def _derived(cx: Context, parts: Tup, /, *args: Value, **keywords: Value) -> Value:
    name, function, argnums, has_aux, *first = parts.items
    assert isinstance(name, Const)
    request = _request(cx, Transform(name.obj), argnums, has_aux)
    if first:  # the arguments of `vjp` come after the seed
        if len(args) != 1 or keywords:
            raise cx.error("the function that vjp() gives takes one argument, the cotangent")
        args = (*args, *first)
    seed, args = (args[0], args[1:]) if request.transform.takes_seed else (NONE, args)
    return _derivative(cx, function, request).lower(seed, args, keywords)


def _call_derivative(derivative: object, cx: Context, /, *args: Value, **keywords: Value) -> Value:
    names = "transform", "function", "argnums", "has_aux"
    parts = Tup(tuple(lift(cx, cx.reads.attribute(derivative, name)) for name in names))
    return _derived(cx, parts, *args, **keywords)


def _gradient(
    transform: Transform, cx: Context, f: Value, argnums: Value = _FIRST, has_aux: Value = _FALSE
) -> Value:
    return Method(Const(derived), Tup((Const(transform.value), f, argnums, has_aux)))


def _jvp(cx: Context, f: Value, primals: Value, tangents: Value, has_aux: Value = _FALSE) -> Value:
    if not isinstance(primals, Tup) or not isinstance(tangents, Tup):
        raise cx.error("jvp() takes its primals and its tangents as two tuples")
    if len(primals.items) != len(tangents.items):
        raise cx.error(
            f"jvp() has {len(primals.items)} primals, but {len(tangents.items)} tangents"
        )
    return _derivative(cx, f, _request(cx, Transform.JVP, NONE, has_aux)).lower(
        tangents, primals.items, {}
    )


def _vjp(cx: Context, f: Value, /, *args: Value, has_aux: Value = _FALSE) -> Value:
    request = _request(cx, Transform.VALUE_AND_ARGUMENTS, NONE, has_aux)
    both = _derivative(cx, f, request).lower(NONE, args, {})
    assert isinstance(both, Tup) and isinstance(both.items[1], Tup)
    # The arrays are copies already, and those that overlap must stay one memory.
    kept = shadows.mapped(both.items[1], lambda x: x if is_array_of_numbers(x) else frozen(cx, x))
    assert isinstance(kept, Tup)
    parts = Tup((Const(Transform.PULLBACK.value), frozen(cx, f), NONE, has_aux, *kept.items))
    value, *aux = _without_aux(cx, both.items[0], request)
    return Tup((value, Method(Const(derived), parts), *aux))


def _stop_gradient(cx: Context, x: Value) -> Value:
    def stop(leaf: Value) -> Value:
        if not kind_of(leaf) and not isinstance(leaf, Const):
            raise cx.error(
                f"stop_gradient() takes numbers, arrays and tuples of them, not {describe(leaf)}"
            )
        if kind_of(leaf) not in ("f", "c"):
            return leaf
        detach = partial(shadows.detached, cx, always=True)
        return elementwise.apply(cx, detach, "stop_gradient()", storage.loaded(cx, leaf))

    return shadows.mapped(x, stop)


_HANDLERS: dict[str, Callable[..., Value]] = {
    "grad": partial(_gradient, Transform.GRAD),
    "value_and_grad": partial(_gradient, Transform.VALUE_AND_GRAD),
    "jvp": _jvp,
    "vjp": _vjp,
    "stop_gradient": _stop_gradient,
}


# One derivative


def _without_aux(cx: Context, result: Value, request: Request) -> tuple[Value, ...]:
    """The value to differentiate, and if there is one, the auxiliary value."""
    if not request.has_aux:
        return (result,)
    if not isinstance(result, Tup) or len(result.items) != 2:
        raise cx.error(
            f"with has_aux=True, the function must return a pair, not {describe(result)}"
        )
    return result.items


class _Call:
    """Lowers a call of a transformed function."""

    def __init__(
        self,
        cx: Context,
        request: Request,
        function: Function,
        is_outermost: bool = False,
        overlaps: Overlaps | None = None,
    ) -> None:
        self._cx, self._request, self._function = cx, request, function
        self._arguments = partial(Arguments, cx, is_outermost=is_outermost, overlaps=overlaps)

    def lower(self, seed: Value, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        transform, values = self._request.transform, [*args, *keywords.values()]

        def call(own: list[Value]) -> Value:
            named = dict(zip(keywords, own[len(args) :], strict=True))
            return shadows.mapped(self._function(own[: len(args)], named), self._as_result)

        if transform in (Transform.VALUE, Transform.VALUE_AND_ARGUMENTS):
            copies_all = transform is Transform.VALUE_AND_ARGUMENTS
            arguments = self._arguments(values, [False] * len(values), copies_all=copies_all)
            if not copies_all:
                return arguments.call(call)
            copies = arguments.copies()
            value = Arguments(
                self._cx, copies, [False] * len(values), is_outermost=False, overlaps=None
            ).call(call)
            return Tup((value, Tup(tuple(copies))))
        positions = self._positions(len(args))
        if transform is Transform.JVP and isinstance(seed, Tup):
            positions = [k for k, tangent in enumerate(seed.items) if not is_none(tangent)]
        arguments = self._arguments(values, [k in positions for k in range(len(values))])
        if transform is Transform.JVP:
            return self._forward(arguments, call, seed, len(values))
        for k in positions if transform is not Transform.PULLBACK else ():
            if not arguments.has_inputs(k):
                raise self._cx.error(
                    f"cannot differentiate by argument {k}, {describe(args[k])}: "
                    "it has no floats that can vary",
                    advice_on(args[k]),
                )
        return self._reverse(arguments, call, seed, positions)

    def _positions(self, count: int) -> list[int]:
        argnums = self._request.argnums
        chosen = (
            range(count) if argnums is None else [argnums] if isinstance(argnums, int) else argnums
        )
        for k in chosen:
            if not -count <= k < count:
                raise self._cx.error(
                    f"argnums names argument {k}, but the call has only {count} by position"
                )
        return [k % count for k in chosen]

    def _as_result(self, value: Value) -> Value:
        """A returned value, safe from what the derivative does to the function's memory."""
        cx, value = self._cx, storage.loaded(self._cx, value)
        if isinstance(value, View) and is_array_of_numbers(value):
            return shadows.copy_of(cx, value)
        if kind_of(value) in ("f", "c") and number_type(value):
            return materialize(cx, value)
        if isinstance(value, Const | Num) or number_type(value):
            return value
        raise cx.error(
            f"a function that is differentiated cannot return {describe(value)}",
            "return numbers, arrays and tuples of them",
        )

    @contextmanager
    def _derivative(self, mode: Mode, operands: Sequence[SSAValue]) -> Iterator[list[SSAValue]]:
        """The block lowers the function, and adds its outputs and their seeds to the list."""
        cx, ends = self._cx, list[SSAValue]()
        if cx.is_in_rule:
            raise cx.error(
                "a custom_vjp function, or its rule, cannot take a derivative of its own"
            )
        begin = cx.b.add(ops.BeginDerivativeOp, operands, [INDEX], mode=mode)
        cx.derivatives.append(mode)
        try:
            with storage.declaring_here(cx):
                yield ends
        except Unreachable:
            ends.clear()
            raise
        finally:
            cx.derivatives.pop()
            cx.b.add(ops.EndDerivativeOp, [begin.result, *ends])

    def _outputs(self, value: Value) -> list[Value]:
        """The real floats of the function's value. Its integers have no derivative."""
        leaves = list(shadows.leaves_of(value))
        if complex_ := next((leaf for leaf in leaves if kind_of(leaf) == "c"), None):
            raise self._cx.error(
                f"the function returns {describe(complex_)}, and only real floats have derivatives",
                "return its real and imaginary parts",
            )
        return [leaf for leaf in leaves if kind_of(leaf) == "f"]

    def _forward(
        self,
        arguments: Arguments,
        call: Callable[[list[Value]], Value],
        tangents: Value,
        count: int,
    ) -> Value:
        cx = self._cx
        assert isinstance(tangents, Tup)
        of_defaults = [NONE] * (count - len(tangents.items))
        operands = [*arguments.inputs, *arguments.seeds([*tangents.items, *of_defaults])]
        with self._derivative(Mode.FORWARD, operands) as ends:
            value, *aux = _without_aux(cx, arguments.call(call), self._request)
            outputs = self._outputs(value)
            ends += map(shadows.ir_value, outputs)
        found = {output: shadows.shadow_of(cx, output) for output in outputs}
        tangent = shadows.mapped(
            value, lambda x: shadows.like(cx, found[x], x) if x in found else NONE
        )
        return Tup((value, tangent, *aux))

    def _reverse(
        self,
        arguments: Arguments,
        call: Callable[[list[Value]], Value],
        cotangent: Value,
        positions: Sequence[int],
    ) -> Value:
        cx, request = self._cx, self._request
        with self._derivative(Mode.REVERSE, arguments.inputs) as ends:
            value, *aux = _without_aux(cx, arguments.call(call), request)
            outputs = self._outputs(value)
            if request.transform is not Transform.PULLBACK:
                if not isinstance(value, Num) or not outputs:
                    raise cx.error(
                        f"a gradient needs a function that returns a float, not {describe(value)}",
                        "return a sum, or use vjp(); for more values beside it, pass has_aux=True",
                    )
                cotangent = Const(1.0)
            given = zip(
                shadows.leaves_of(value),
                shadows.matched(cx, value, cotangent, "the cotangent"),
                strict=True,
            )
            seeds = [self._seed(output, part) for output, part in given if output in outputs]
            ends += map(shadows.ir_value, (*outputs, *seeds))
        cotangents = arguments.cotangents()
        chosen = [cotangents[k] for k in positions]
        gradient = chosen[0] if isinstance(request.argnums, int) else Tup(tuple(chosen))
        if request.transform is Transform.VALUE_AND_GRAD:
            return Tup((Tup((value, *aux)) if aux else value, gradient))
        return Tup((gradient, *aux)) if aux and request.transform is Transform.GRAD else gradient

    def _seed(self, output: Value, given: Value) -> Value:
        cx, what = self._cx, "the cotangent"
        if not isinstance(output, View):
            return shadows.checked(cx, Const(0.0) if is_none(given) else given, output, what)
        seed = shadows.new_seed(cx, output)
        shadows.fill_seed(cx, seed, given, what)
        return seed
