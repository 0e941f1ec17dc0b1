"""Python's builtins, and the methods of its numbers. `round` is with the other roundings."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cthreads.abi import BOOL, COMPLEX, INT, Scalar
from cthreads.frontend import (
    comparisons,
    indexing,
    lookups,
    names,
    operators,
    prelude,
    text,
)
from cthreads.frontend.context import Context
from cthreads.frontend.math_calls import apply
from cthreads.frontend.numbers import (
    as_index,
    convert,
    expect_number,
    materialize,
    may_be_pythons,
    note_deliberate_width,
    number_type,
    truth,
)
from cthreads.frontend.promotion import complex_of, inexact, promote
from cthreads.frontend.registry import intrinsic, method, written_as
from cthreads.frontend.values import (
    NONE,
    Const,
    Index,
    Items,
    Num,
    Range,
    SliceKey,
    Tup,
    Value,
    View,
    describe,
    integer,
    is_zero_dimensional,
)
from cthreads.ir import ops
from cthreads.ir.math_kinds import MathKind
from cthreads.ir.primitives import definition
from cthreads.ir.traversal import defining_op
from cthreads.ir.types import I32, U32, type_of, unsigned

ZERO = Const(0)


def construct_number(type_: Scalar) -> Callable[..., Value]:
    """What calling `int`, `float`, `bool`, `complex` or a NumPy scalar type does."""

    def construct(cx: Context, value: Value = ZERO, /) -> Value:
        if type_.kind == "b":
            result = comparisons.truth(cx, value)
            return comparisons.as_bool(result) if type_.weak else Num(type_, (result,))
        if isinstance(value, Const) and isinstance(value.obj, int | float | str):
            python = {"i": int, "u": int, "f": float, "c": complex}[type_.kind]
            try:
                value = Const(python(value.obj), value.computed)
            except (ValueError, OverflowError) as error:
                if isinstance(value.obj, str):
                    raise cx.error(str(error)) from None
            else:
                return value if type_.weak else convert(cx, value, type_)
        given = expect_number(cx, value, f"{type_}()")
        if isinstance(value, Num) and given.kind in "fc":
            if given.weak and given.part.size < type_.part.size and type_.kind in "fc":
                cx.doubles_in_python.update(filter(_is_rounded, value.parts))
            value = Num(Scalar(given.dtype), value.parts)  # a mere widening was asked for
        number = convert(cx, value, type_)
        return number if type_.weak else note_deliberate_width(cx, number)

    return _complex(type_, construct) if type_.kind == "c" else construct


def _is_rounded(value: SSAValue) -> bool:
    """Whether a float is the result of arithmetic, and not just an argument or an element."""
    is_call = isinstance(defining_op(value), ops.CallOp)
    return is_call or definition(value)[0] in ("add", "sub", "mul", "div", "sqrt")


def _complex(type_: Scalar, from_one: Callable[..., Value]) -> Callable[..., Value]:
    def construct(cx: Context, real: Value = ZERO, imag: Value | None = None) -> Value:
        given = [value for value in (real, imag) if value and not isinstance(value, Const)]
        target = type_
        if type_ == COMPLEX and any(inexact(expect_number(cx, v)).part.size == 8 for v in given):
            target = complex_of(Scalar("float64"))
        if imag is None:
            return from_one(cx, real) if target == type_ else convert(cx, real, target)
        if any(expect_number(cx, value, "complex()").kind == "c" for value in (real, imag)):
            raise cx.error(
                f"complex(real, imag) needs real numbers in {cx.subject}", "write real + 1j * imag"
            )
        if isinstance(real, Const) and isinstance(imag, Const):
            return _constant_complex(cx, real, imag, type_)
        return Num(target, tuple(convert(cx, value, target.part).value for value in (real, imag)))

    return construct


def _constant_complex(cx: Context, real: Const, imag: Const, type_: Scalar) -> Value:
    number = Const(complex(real.obj, imag.obj))
    return number if type_.weak else convert(cx, number, type_)


@intrinsic(len)
def _len(cx: Context, sequence: Value, /) -> Value:
    if special := names.user_method(cx, sequence, "len"):
        return cx.call(special)
    if isinstance(sequence, Const):
        return lookups.length(cx, sequence)
    count = indexing.iterate(cx, sequence).count
    known = indexing.known(count)
    return integer(count if known is None else known)


@intrinsic(range)
def _range(
    cx: Context, first: Value, stop: Value | None = None, step: Value | None = None, /
) -> Value:
    bounds = (ZERO, first, Const(1)) if stop is None else (first, stop, step or Const(1))
    span = Range(*(as_index(cx, bound, "a bound of range()") for bound in bounds))
    if span.step == 0:
        raise cx.error("the step of range() must not be zero")
    cx.check(cx.b("ne", span.step, 0), ValueError, "the step of range() must not be zero")
    return span


@intrinsic(slice)
def _slice(cx: Context, first: Value, stop: Value | None = None, step: Value = NONE, /) -> Value:
    return SliceKey.of(NONE, first, NONE) if stop is None else SliceKey.of(first, stop, step)


@intrinsic(enumerate)
def _enumerate(cx: Context, iterable: Value, start: Value = ZERO) -> Value:
    items, first = indexing.iterate(cx, iterable), integer(as_index(cx, start, "the start"))

    def item(k: Index) -> Value:
        return Tup((operators.binary(cx, "add", integer(k), first), items.item(k)))

    return Items(items.count, item, items.unrolls)


@intrinsic(zip)
def _zip(cx: Context, first: Value, /, *rest: Value, strict: Value = ZERO) -> Value:
    b, sequences = cx.b, [indexing.iterate(cx, iterable) for iterable in (first, *rest)]
    count = b.index(sequences[0].count)
    for other in (b.index(sequence.count) for sequence in sequences[1:]):
        agree = b("or", b("eq", count, other), b("not", comparisons.truth(cx, strict)))
        cx.check(agree, ValueError, "the arguments of zip() have lengths {} and {}", count, other)
        count = b("min", count, other)
    unrolls = any(sequence.unrolls for sequence in sequences)
    return Items(count, lambda k: Tup(tuple(sequence.item(k) for sequence in sequences)), unrolls)


@intrinsic(reversed)
def _reversed(cx: Context, sequence: Value, /) -> Value:
    if isinstance(sequence, Items):
        raise cx.error("an iterator cannot be reversed", "reverse what it draws on")
    items = indexing.iterate(cx, sequence)
    last = cx.b("sub", items.count, 1)
    return Items(items.count, lambda k: items.item(cx.b("sub", last, k)), items.unrolls)


@intrinsic(tuple)
def _tuple(cx: Context, iterable: Value, /) -> Value:
    return Tup(tuple(indexing.unpack(cx, iterable)))


written_as(math.prod)(prelude.product)


def _quantifier(search: Any, of_list: Any) -> Callable[..., Value]:
    """Lower `any` or `all`."""

    def handler(cx: Context, items: Value, /) -> Value:
        if isinstance(items, Items) and items.is_list:
            return cx.call(Const(of_list), items)
        if isinstance(items, Items) and items.is_nested:  # a search of searches can be parallel
            inner = items.item
            items = replace(items, item=lambda k: handler(cx, inner(k)), is_nested=False)
        return cx.call(Const(search), items)

    return handler


intrinsic(any)(_quantifier(prelude.has_any, prelude.any_in_list))
intrinsic(all)(_quantifier(prelude.has_all, prelude.all_in_list))


def _extremum(builtin: Any) -> Callable[..., Value]:
    """Lower `min` or `max`. As in Python, the first operand stays unless a later one beats it.

    That rule also decides the result for NaN.
    """
    name = builtin.__name__

    def pair(cx: Context, best: Value, other: Value) -> Value:
        if (
            isinstance(best, Const)
            and isinstance(other, Const)
            and number_type(best)
            and number_type(other)
        ):
            beats = operators.compare(cx, "lt" if name == "min" else "gt", other, best)
            return other if isinstance(beats, Const) and beats.obj else best
        type_ = promote(expect_number(cx, best, f"{name}()"), expect_number(cx, other, f"{name}()"))
        if type_.kind in "iu":
            result = cx.b(name, *(convert(cx, v, type_).value for v in (best, other)))
            return Num(type_, (result,), is_mixed=may_be_pythons(best) or may_be_pythons(other))
        wins = operators.compare(cx, "lt" if name == "min" else "gt", other, best)
        return operators.select(cx, truth(cx, wins), other, best)

    def handler(
        cx: Context,
        first: Value,
        /,
        *rest: Value,
        key: Value | None = None,
        default: Value | None = None,
    ) -> Value:
        items, otherwise = (
            Tup((first, *rest)) if rest else first,
            Tup((default,) if default else ()),
        )
        if isinstance(items, Items) and not items.has_length and key is None:
            return cx.call(
                Const(prelude.extreme_of_kept), items, Const(builtin), Const(name), otherwise
            )
        if key or default:
            beats, key = (
                Const(operator.lt if name == "min" else operator.gt),
                key or Const(prelude.identity),
            )
            return cx.call(Const(prelude.extreme_by), items, beats, key, Const(name), otherwise)
        if isinstance(items, Tup) and items.items:
            return reduce(lambda best, other: pair(cx, best, other), items.items)
        return cx.call(Const(prelude.extreme), items, Const(builtin), Const(name))

    return handler


intrinsic(min)(_extremum(min))
intrinsic(max)(_extremum(max))


@intrinsic(abs, np.abs)
def absolute(cx: Context, value: Value, /) -> Value:
    if special := names.user_method(cx, value, "abs"):
        return cx.call(special)
    type_ = expect_number(cx, value, "abs()")
    if isinstance(value, Const):
        return Const(abs(value.obj), value.computed)
    if type_.kind == "c":
        return apply(cx, MathKind.ABS, type_, value)
    if isinstance(value, Num) and value.whole:
        return Num(INT, (cx.b("abs", value.value),), whole=True)
    number = convert(cx, value, INT if type_ == BOOL else type_)
    return Num(number.type, (cx.b("abs", number.value),)) if type_.kind in "if" else number


@intrinsic(divmod)
def _divmod(cx: Context, x: Value, y: Value, /) -> Value:
    return Tup((operators.binary(cx, "floordiv", x, y), operators.binary(cx, "mod", x, y)))


@intrinsic(pow)
def _pow(cx: Context, base: Value, exp: Value, mod: Value = NONE) -> Value:
    if isinstance(mod, Const) and mod.obj is None:
        return operators.binary(cx, "pow", base, exp)
    types = [expect_number(cx, value, "pow()") for value in (base, exp, mod)]
    type_ = reduce(promote, [*types, INT])
    if type_.kind not in "iu":
        raise cx.error("pow() with a modulus needs integers of one signedness")
    operands = [convert(cx, value, type_) for value in (base, exp, mod)]
    power = cx.call(Const(prelude.modular_power), *operands, Const(prelude.modular_product))
    return note_deliberate_width(cx, power)


@intrinsic(isinstance)
def _isinstance(cx: Context, value: Value, classes: Value, /) -> Value:
    """Decide `isinstance` at compile time, which lets one function serve several types."""
    if isinstance(classes, Tup):
        answers = (_isinstance(cx, value, item) for item in classes.items)
        return Const(any(isinstance(answer, Const) and answer.obj for answer in answers))
    if not isinstance(classes, Const) or not isinstance(classes.obj, type):
        raise cx.error(f"isinstance() needs a class, not {describe(classes)}")
    is_int_enum = issubclass(classes.obj, Enum) and issubclass(classes.obj, int)
    if is_int_enum and isinstance(value, Num) and value.type == INT:
        cx.warn(
            f"a member of {describe(classes)} is a plain int at run time, so this is always False"
        )
    return Const(cx.reads.is_subclass(_class_of(cx, value), classes.obj))


@intrinsic(type)
def _type(cx: Context, value: Value, /) -> Value:
    return Const(_class_of(cx, value))


def _class_of(cx: Context, value: Value) -> type:
    if isinstance(value, Const):
        return type(value.obj)
    if type_ := number_type(value):
        python = {"b": bool, "i": int, "f": float, "c": complex}
        return python[type_.kind] if type_.weak else np.dtype(type_.dtype).type
    if isinstance(value, View) and (value.shape or is_zero_dimensional(value)):
        return list if value.in_list else np.ndarray
    if isinstance(value, View):
        return getattr(value.element, "cls", None) or np.void
    if isinstance(value, Tup):
        return value.cls or (list if value.is_list else tuple)
    if isinstance(value, SliceKey):
        return slice
    if isinstance(value, Range):
        return range
    raise cx.error(f"the class of this {describe(value)} is not known in {cx.subject}")


@intrinsic(print)
def _print(
    cx: Context, *values: Value, sep: Value = NONE, end: Value = NONE, flush: Value = NONE
) -> Value:
    separator, ending = (
        default if isinstance(v, Const) and v.obj is None else getattr(v, "obj", None)
        for v, default in ((sep, " "), (end, "\n"))
    )
    if not isinstance(separator, str) or not isinstance(ending, str):
        raise cx.error("the `sep` and `end` of print() must be constant strings")
    line = text.joined([text.shown(cx, value) for value in values], separator)
    text.report(cx, ops.PrintOp, text.joined([line, text.literal(ending)]))
    return NONE


def _magnitude_words(cx: Context, value: Value, name: str) -> list[SSAValue]:
    """The 32-bit words of an integer's absolute value, lowest first."""
    b = cx.b
    if expect_number(cx, value).kind in "fc":
        raise cx.error(f"{describe(value)} has no method `{name}`")
    number = materialize(cx, value).value
    number = b.convert(number, I32) if type_of(number).kind == "b" else number
    bits = b.convert(number, unsigned(type_of(number)))
    if type_of(number).kind == "i":
        bits = b("select", b("lt", number, 0), b("neg", bits), bits)
    shifts = (0, 32) if type_of(bits).size == 8 else (0,)
    return [b.convert(b("shr", bits, shift), U32) for shift in shifts]


@method(int.bit_count)
def _bit_count(cx: Context, value: Value, /) -> Value:
    if isinstance(value, Const) and isinstance(value.obj, int):
        return Const(value.obj.bit_count())
    counts = [cx.b("popcount", word) for word in _magnitude_words(cx, value, "bit_count")]
    return integer(cx.b.convert(reduce(lambda x, y: cx.b("add", x, y), counts), I32))


@method(int.bit_length)
def _bit_length(cx: Context, value: Value, /) -> Value:
    if isinstance(value, Const) and isinstance(value.obj, int):
        return Const(value.obj.bit_length())
    b, length = cx.b, cx.b.zero(U32)
    for k, word in enumerate(_magnitude_words(cx, value, "bit_length")):
        length = b("select", b("eq", word, 0), length, b("add", b("top_bit", word), 32 * k + 1))
    return integer(b.convert(length, I32))


@intrinsic(np.conjugate)
@method(complex.conjugate)
def _conjugate(cx: Context, value: Value, /) -> Value:
    if expect_number(cx, value).kind != "c":
        return value
    if isinstance(value, Const):
        return Const(value.obj.conjugate())
    number = materialize(cx, value)
    return Num(number.type, (number.parts[0], cx.b("neg", number.parts[1])))


@method(float.is_integer)
def _is_integer(cx: Context, value: Value, /) -> Value:
    number = materialize(cx, value)
    if number.type.kind == "c":
        raise cx.error("a complex number has no method `is_integer`")
    if number.type.kind != "f":
        return Const(True)
    b, x = cx.b, number.value
    return Num(BOOL, (b("and", b("eq", b("floor", x), x), b("not", b("isinf", x))),))
