"""Rules: derivatives that are written out, for `custom_vjp` and for the library.

The code that has a rule runs as usual, but its results are detached from it. After them stands a
branch that only the derivative takes, which passes the shadows on:

    y = detach(f(x))
    if rule(x, y) { add_to_shadow(x, backward(shadow(y))) }
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FunctionType

from xdsl.ir import Block

from cthreads.frontend import flow, storage
from cthreads.frontend.arrays import elementwise, handles, results
from cthreads.frontend.constants import lift
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import materialize
from cthreads.frontend.values import (
    NONE,
    Closure,
    Const,
    Method,
    Tup,
    Value,
    View,
    describe,
    is_none,
)
from cthreads.frontend.whole.derivatives import shadows
from cthreads.frontend.whole.derivatives.shadows import kind_of
from cthreads.ir import ops
from cthreads.ir.kinds import Mode
from cthreads.ir.types import BOOL, ir_type
from cthreads.lang.summaries import name_of


@contextmanager
def in_rule(cx: Context) -> Iterator[None]:
    """Lower code that is not to be differentiated itself."""
    outer, cx.is_in_rule = cx.is_in_rule, True
    try:
        yield
    finally:
        cx.is_in_rule = outer


def as_operand(cx: Context, value: Value) -> Value:
    """A value whose floats a rule can name."""

    def named(leaf: Value) -> Value:
        if kind_of(leaf) != "f":
            return leaf
        if isinstance(leaf, View) and leaf.shape:
            return shadows.in_plain_memory(cx, leaf)
        return materialize(cx, storage.loaded(cx, leaf))

    return shadows.mapped(value, named)


def as_detached(cx: Context, value: Value) -> Value:
    """The result of code that has a rule."""

    def detach(leaf: Value) -> Value:
        if kind_of(leaf) != "f":
            return leaf
        result = elementwise.apply(
            cx, partial(shadows.detached, cx), "a rule", storage.loaded(cx, leaf)
        )
        return shadows.copy_of(cx, result) if isinstance(result, View) else result

    return shadows.mapped(value, detach)


def floats_in(value: Value) -> list[Value]:
    return [leaf for leaf in shadows.leaves_of(value) if kind_of(leaf) == "f"]


def shadows_in(cx: Context, value: Value) -> Value:
    """In a rule: the shadows of a value's floats, and None for all else."""

    def shadow(leaf: Value) -> Value:
        return shadows.like(cx, shadows.shadow_of(cx, leaf), leaf) if kind_of(leaf) == "f" else NONE

    return shadows.mapped(value, shadow)


def add_rule(
    cx: Context,
    sources: Sequence[Value],
    targets: Sequence[Value],
    body: Callable[[], None],
    refusal: str | None = None,
) -> None:
    """`body` lowers the rule. With a `refusal`, it is an error for the rule to be needed."""
    operands = [*map(shadows.ir_value, (*sources, *targets))]
    rule = cx.b.add(ops.RuleOp, operands, [ir_type(BOOL)], inputs=len(sources), refusal=refusal)
    blocks, before = [Block(), Block()], cx.scope.env
    with in_rule(cx):
        flow.run_in(cx, blocks[0], before, body)
    cx.scope.env = before
    for block in blocks:
        block.add_op(ops.YieldOp.make())
    cx.b.add(ops.IfOp, [rule.result], (), blocks)


def call_custom(custom: object, cx: Context, /, *args: Value, **keywords: Value) -> Value:
    """Call a `custom_vjp` function."""
    function, forward, backward = (
        lift(cx, cx.reads.attribute(custom, name)) for name in ("function", "forward", "backward")
    )
    if not cx.derivatives or cx.is_in_rule:
        return shadows.mapped(cx.call(function, *args, **keywords), partial(_as_new, cx))
    name = f"{name_of(function.obj) if isinstance(function, Const) else ''}()"
    if is_none(forward):
        raise cx.error(f"{name} has no rule yet", "call its defvjp(forward, backward)")
    if len(cx.derivatives) > 1:
        raise cx.error(f"{name} has a custom_vjp rule, which gives only a first derivative")
    given = as_operand(cx, Tup(_by_position(cx, function, name, args, keywords)))
    assert isinstance(given, Tup)
    _check_passable(cx, given, f"{name} has a custom_vjp rule, and so cannot take")
    with in_rule(cx), shadows.watching(cx, shadows.leaves_of(given)) as written:
        pair = cx.call(forward, *given.items)
    if any(not handles.escapes(cx, array) for array in written):  # the others may not be
        raise cx.error(
            f"{name} has a custom_vjp rule, and so must not write its arguments",
            "have it return a new array",
        )
    if not isinstance(pair, Tup) or len(pair.items) != 2:
        raise cx.error(
            f"the forward function of {name} must return its value and what the backward one "
            f"needs, as a pair, not {describe(pair)}"
        )
    _check_passable(cx, pair.items[0], f"{name} has a custom_vjp rule, and so cannot return")
    value, residuals = as_detached(cx, pair.items[0]), pair.items[1]

    def pull_back() -> None:
        cotangents = cx.call(backward, residuals, shadows_in(cx, value))
        what = f"the cotangent from the backward function of {name}"
        if not isinstance(cotangents, Tup) or len(cotangents.items) != len(given.items):
            raise cx.error(
                f"the backward function of {name} must return a tuple with a cotangent for each of "
                f"its {len(given.items)} arguments",
                "return None for one that has no derivative",
            )
        parts = shadows.matched(cx, given, cotangents, what)
        for leaf, part in zip(shadows.leaves_of(given), parts, strict=True):
            if kind_of(leaf) == "f" and not is_none(part):
                shadows.add_to_shadow(cx, leaf, shadows.checked(cx, part, leaf, what))

    if cx.derivatives[-1] is Mode.REVERSE:
        add_rule(cx, floats_in(given), floats_in(value), pull_back)
    else:
        refusal = f"{name} has a custom_vjp rule, which serves only reverse mode"
        add_rule(cx, floats_in(given), floats_in(value), lambda: None, refusal)
    return value


def _as_new(cx: Context, result: Value) -> Value:
    """A helper's floats are new arrays inside a derivative, and so must be outside one too."""
    is_in_memory = isinstance(result, View) and result.places and not result.in_list
    if is_in_memory and shadows.is_array_of_numbers(result) and kind_of(result) == "f":
        return shadows.lazy_copy_of(cx, results.array_of(result))
    return result


def _by_position(
    cx: Context, function: Value, name: str, args: Sequence[Value], keywords: dict[str, Value]
) -> tuple[Value, ...]:
    if not isinstance(function, Const) or not isinstance(function.obj, FunctionType):
        if keywords:
            raise cx.error(f"{name} has a custom_vjp rule, and takes its arguments by position")
        return tuple(args)
    signature = inspect.Signature(cx.reads.parameters(function.obj))
    try:
        bound = signature.bind(*args, **keywords)
    except TypeError as error:
        raise cx.error(f"{name}: {error}") from None
    for key, parameter in signature.parameters.items():
        if key not in bound.arguments and parameter.default is not parameter.empty:
            bound.arguments[key] = lift(cx, parameter.default)
    if bound.kwargs:
        raise cx.error(f"{name} has a custom_vjp rule, and so cannot take keyword-only arguments")
    return bound.args


def _check_passable(cx: Context, value: Value, problem: str) -> None:
    """Floats that a rule cannot name would lose their derivatives."""
    for leaf in shadows.leaves_of(value):
        is_opaque = isinstance(leaf, Closure | Method) or (
            isinstance(leaf, View) and not kind_of(leaf)
        )
        if is_opaque or kind_of(leaf) == "c":
            raise cx.error(
                f"{problem} {describe(leaf)}", "use real numbers, arrays and tuples of them"
            )
