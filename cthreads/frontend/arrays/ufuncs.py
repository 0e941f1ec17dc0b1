"""Lets the functions of numbers, NumPy's and `operator`'s, take arrays and `out=`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cthreads.frontend import names, operators
from cthreads.frontend.arrays import assignment, elementwise, products, results
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import expect_dtype, number_type
from cthreads.frontend.registry import (
    ARRAY_ATTRIBUTES,
    ARRAY_METHODS,
    ON_ARRAYS,
    intrinsic,
    on_arrays,
    written_as,
)
from cthreads.frontend.values import NONE, Const, Range, Tup, Value, View, is_array, is_none

_LIKE_UFUNCS: tuple[Any, ...] = (np.clip, np.where, np.round, np.around, np.isclose, np.angle)
_LIKE_UFUNCS += (np.isposinf, np.isneginf)
DIVISIONS: dict[object, str] = {np.floor_divide: "floordiv", np.remainder: "mod"}


def has_array(function: object, args: Sequence[Value]) -> bool:
    """Whether a call has an array among its arguments, or a sequence that NumPy makes one of."""
    if any(map(is_array, args)):
        return True
    is_numpys = isinstance(function, np.ufunc) or function in _LIKE_UFUNCS
    return is_numpys and any(isinstance(arg, Tup | View | Range) for arg in args)


def _with_options(
    cx: Context, ufunc: Any, args: Sequence[Value], out: Value, **options: Value
) -> Value:
    """Call a ufunc with `dtype`, in which it then computes, or with `where`."""
    dtype, where = options.pop("dtype", NONE), options.pop("where", NONE)
    if not is_none(dtype):
        args = [_cast(cx, arg, expect_dtype(cx, dtype)) for arg in args]
    result = cx.call(Const(ufunc), *args, **options)
    if ufunc.nout > 1 or (not is_none(where) and not is_array(out)):
        raise cx.error("`where` needs `out`, and it and `dtype` need a ufunc with one result")
    if not is_none(dtype) and _dtype_of(cx, result) != expect_dtype(cx, dtype):
        raise cx.error(f"{ufunc.__name__}() cannot compute in this dtype", "use .astype()")
    if not is_none(where):
        result = cx.call(Const(np.where), where, result, out)
    return assignment.delivered(cx, result, out, f"{ufunc.__name__}()")


def _dtype_of(cx: Context, value: Value) -> np.dtype[Any]:
    element = number_type(value) or results.element_type(results.as_array(cx, value, "a ufunc"))
    return np.dtype(element.dtype)


def _cast(cx: Context, value: Value, dtype: np.dtype[Any]) -> Value:
    type_, own = number_type(value), _dtype_of(cx, value)
    is_weak_integer = type_ is not None and type_.weak and type_.kind == "i" and dtype.kind == "u"
    if not is_weak_integer and not np.can_cast(own, dtype, "same_kind"):
        raise cx.error(f"NumPy will not cast {own} to {dtype} here", "use .astype()")
    return (
        cx.call(Const(dtype.type), value)
        if type_
        else cx.call(Const(np.asarray), value, Const(dtype))
    )


def _register(function: Any) -> None:
    what, inputs = f"{function.__name__}()", getattr(function, "nin", None)

    @on_arrays(function)
    def handler(cx: Context, /, *args: Value, out: Value = NONE, **keywords: Value) -> Value:
        if inputs and len(args) == inputs + 1 and is_none(out):
            args, out = args[:-1], args[-1]
        if function is np.where and len(args) == 1:
            return cx.call(Const(np.nonzero), *args, **keywords)
        if function is np.clip:  # the method names its bounds otherwise
            keywords = {f"a_{k}" if k in ("min", "max") else k: v for k, v in keywords.items()}
        if inputs and keywords.keys() & {"dtype", "where"}:
            return _with_options(cx, function, args, out, **keywords)
        count = len(args)

        def of_numbers(*numbers: Value) -> Value:
            if function is np.divmod and len(numbers) == count == 2:
                both = (
                    elementwise.divide_quietly(cx, name, *numbers) for name in DIVISIONS.values()
                )
                return Tup(tuple(both))
            if function in DIVISIONS and len(numbers) == count == 2:
                return elementwise.divide_quietly(cx, DIVISIONS[function], *numbers)
            named = dict(zip(keywords, numbers[count:], strict=True))
            return cx.call(Const(function), *numbers[:count], **named)

        def output(k: int, *numbers: Value) -> Value:
            outputs = of_numbers(*numbers)
            assert isinstance(outputs, Tup)
            return outputs.items[k]

        operands = *args, *keywords.values()
        if (outputs := getattr(function, "nout", 1)) == 1:
            result = elementwise.apply(cx, of_numbers, what, *operands)
        else:
            each = (partial(output, k) for k in range(outputs))
            result = Tup(tuple(elementwise.apply(cx, one, what, *operands) for one in each))
        return assignment.delivered(cx, result, out, what)


_UFUNCS = {obj for obj in vars(np).values() if isinstance(obj, np.ufunc) and not obj.signature}
for _function in (*_UFUNCS, *_LIKE_UFUNCS, abs):
    _register(_function)


on_arrays(pow)(ON_ARRAYS[id(np.power)])
on_arrays(divmod)(ON_ARRAYS[id(np.divmod)])


@written_as(np.allclose)
def allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    close = np.isclose(a, b, rtol, atol, equal_nan)
    return bool(close.all() if isinstance(close, np.ndarray) else close)


def _operator(name: str) -> Callable[..., Value]:
    return lambda cx, /, *operands: elementwise.operator(cx, name, *operands)


for _name in operators.SYMBOLS:
    _handler = products.matmul if _name == "matmul" else _operator(_name)
    on_arrays(getattr(operator, f"__{_name}__"))(_handler)


def _part(cx: Context, array: Value, *, name: str) -> Value:
    """`.real` or `.imag`, which is a view if the array is in memory."""
    view = results.as_array(cx, array, f".{name}")
    element, position = results.element_type(view), ("real", "imag").index(name)
    if element.kind != "c" and name == "real":
        return view
    if element.kind == "c" and view.places:
        return replace(view, element=element.part, places=view.places[position : position + 1])
    parts = elementwise.apply(cx, lambda z: names.attribute(cx, z, name), f".{name}", view)
    whole, part = view.storage.formula, results.array_of(parts).storage.formula
    if element.kind == "c" and whole and part:
        part.origins = whole.origins  # a change to either has the whole stored, and then viewed
    return parts if element.kind == "c" else replace(results.array_of(parts), is_read_only=True)


for _name in ("real", "imag"):
    on_arrays(getattr(np, _name))(partial(_part, name=_name))
    ARRAY_ATTRIBUTES[_name] = getattr(np, _name)


@intrinsic(np.ndarray.conjugate)
def _conjugate(cx: Context, array: Value, /) -> Value:
    """Unlike the ufunc, the method gives a real array itself."""
    is_real = results.element_type(results.as_array(cx, array, "conjugate()")).kind != "c"
    return array if is_real else cx.call(Const(np.conjugate), array)


ARRAY_METHODS.update(conj=np.ndarray.conjugate, conjugate=np.ndarray.conjugate)
ARRAY_METHODS.update(clip=np.clip, round=np.round)
