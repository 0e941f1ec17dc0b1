"""NumPy's functions that ask about an operand's shape or dtype, which is known while compiling."""

from __future__ import annotations

from typing import Any

import numpy as np

from cthreads.frontend import names, storage
from cthreads.frontend.arrays import results
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import dtype_or_double, number_type
from cthreads.frontend.promotion import rules
from cthreads.frontend.values import Closure, Const, Method, Range, Tup, Value, View
from cthreads.frontend.whole import operands
from cthreads.frontend.whole.inlined import has_kind, is_sequence
from cthreads.frontend.whole.vocabulary import in_whole_functions, written_in_numpy

_SAFE = Const("safe")
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
_PYTHON_NUMBERS = {"b": False, "i": 0, "f": 0.0, "c": 0j}


@written_in_numpy(np.shape)
def shape(a: Any) -> Any:
    return np.asarray(a).shape if is_sequence(a) else ()


@written_in_numpy(np.ndim)
def ndim(a: Any) -> int:
    return len(np.shape(a))


@written_in_numpy(np.size)
def size(a: Any, axis: Any = None) -> int:
    return np.atleast_1d(a).size if axis is None else np.shape(a)[axis]


@in_whole_functions(np.isscalar)
def _isscalar(cx: Context, element: Value) -> Value:
    is_text = isinstance(element, Const) and isinstance(element.obj, str)
    return Const(is_text or bool(number_type(element)))


@in_whole_functions(callable)
def _callable(cx: Context, obj: Value, /) -> Value:
    is_function = isinstance(obj, Closure | Method) or names.user_method(cx, obj, "call")
    return Const(bool(is_function) or (isinstance(obj, Const) and callable(obj.obj)))


@written_in_numpy(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return has_kind(np.atleast_1d(x), np.complexfloating)


@written_in_numpy(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not np.iscomplexobj(x)


@written_in_numpy(np.isreal)
def isreal(x: Any) -> Any:
    return np.equal(np.imag(x), 0)


@written_in_numpy(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


def _for_promotion(cx: Context, given: Value) -> Any:
    """A dtype, or for a number of Python's, one of its kind."""
    value = storage.loaded(cx, given)
    if type_ := number_type(value):
        return _PYTHON_NUMBERS[type_.kind] if type_.weak else np.dtype(type_.dtype)
    if isinstance(value, View | Tup | Range):
        return np.dtype(results.element_type(results.as_array(cx, value, "a dtype")).dtype)
    return np.dtype(dtype_or_double(cx, value).dtype)


@in_whole_functions(np.result_type, np.promote_types)
def _result_type(cx: Context, first: Value, /, *rest: Value) -> Value:
    given = [_for_promotion(cx, each) for each in (first, *rest)]
    found = np.result_type(*given)
    kinds = {each.kind for each in given if isinstance(each, np.dtype)}
    if (
        found.kind != "b"
        and kinds <= set("b" if found.kind in "iu" else "biu")
        and not all(isinstance(each, np.dtype) for each in given)
    ):
        found = np.dtype(rules().default(found.kind).dtype)  # which `precision` may narrow
    return Const(found)


@in_whole_functions(np.dtype)
def _dtype(cx: Context, dtype: Value) -> Value:
    return Const(np.dtype(dtype_or_double(cx, dtype).dtype))


@in_whole_functions(np.can_cast)
def _can_cast(cx: Context, from_: Value, to: Value, casting: Value = _SAFE) -> Value:
    rule: Any = operands.choice(cx, casting, "casting", _CASTINGS)
    source, target = (np.result_type(_for_promotion(cx, each)) for each in (from_, to))
    return Const(bool(np.can_cast(source, target, rule)))


@in_whole_functions(np.issubdtype)
def _issubdtype(cx: Context, arg1: Value, arg2: Value) -> Value:
    def as_class(value: Value) -> Any:
        obj = value.obj if isinstance(value, Const) else None
        is_numpys = isinstance(obj, type) and issubclass(obj, np.generic)
        return obj if is_numpys else dtype_or_double(cx, value).dtype

    return Const(bool(np.issubdtype(as_class(arg1), as_class(arg2))))
