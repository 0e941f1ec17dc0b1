"""The test that every launch makes: is all that the compiler read still as it was?

Each read leaves a few *conditions*, such as `globals["SCALE"] is 2.0`. They are joined into one
generated function, in which each takes only a few bytecodes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import is_
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

from cthreads.lang.source import MISSING, codes_within
from cthreads.lang.summaries import is_numpys, is_plain, value_text

Condition = tuple[str, tuple[object, ...]]
"""A Python expression, and the objects that its `{0}`, `{1}`, ... stand for."""

_FUNCTION = """\
def holds():
    try:
        return {}
    except Exception:
        return False
"""


def gives(expression: str, operands: Sequence[object], result: object) -> Condition:
    """That an expression over the operands still gives this result, or one just like it."""
    wanted = f"{{{len(operands)}}}"
    if _may_be_made_anew(result):
        return f"((now := {expression}) is {wanted} or same(now, {wanted}))", (*operands, result)
    return f"{expression} is {wanted}", (*operands, result)


def _may_be_made_anew(obj: object) -> bool:
    if obj is None or obj is MISSING or type(obj) is bool:
        return False
    is_compound = type(obj) in (tuple, MethodType, BuiltinMethodType)
    return is_compound or is_plain(obj) or is_numpys(obj, "generic", "dtype")


def same(now: Any, before: Any) -> bool:
    """Whether two objects are one, or are equal values that nothing can tell apart or change."""
    if now is before or type(now) is not type(before):
        return now is before
    if type(now) is tuple:
        return same_items(now, before)
    if type(now) in (MethodType, BuiltinMethodType):
        return bool(now == before)
    return _may_be_made_anew(now) and value_text(now) == value_text(before)


def same_items(now: Sequence[object], before: Sequence[object]) -> bool:
    if len(now) != len(before):
        return False
    return all(map(is_, now, before)) or all(map(same, now, before))


def watcher(conditions: Iterable[Condition]) -> Callable[[], bool]:
    """A function that says whether all the conditions hold. It stops at the first that fails."""
    scope: dict[str, Any] = {"MISSING": MISSING, "same": same, "same_items": same_items}
    names: dict[int, str] = {}
    tests: dict[str, None] = {}
    for expression, objects in conditions:
        for obj in objects:
            scope[names.setdefault(id(obj), f"v{len(names)}")] = obj
        tests[expression.format(*(names[id(obj)] for obj in objects))] = None
    # Python specialises bytecode for one function's globals, so each function gets its own copy.
    return FunctionType(_compiled(" and ".join(tests) or "True").replace(), scope)


def variables_watcher(function: object) -> Callable[[], bool]:
    """Watch the globals and closure variables that a function names, but not what they hold."""
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return watcher([])
    scope, codes = function.__globals__, [function.__code__]
    conditions = [gives("{0}.__code__", [function], function.__code__)]
    for code in codes:  # which grows by nested functions and comprehensions
        codes += codes_within(code)
        names = [name for name in code.co_names if name in scope]
        conditions += [gives("{0}[{1}]", [scope, name], scope[name]) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not assigned yet
            conditions.append(gives("{0}.cell_contents", [cell], cell.cell_contents))
    return watcher(conditions)


@lru_cache(maxsize=256)
def _compiled(test: str) -> CodeType:
    module = compile(_FUNCTION.format(test), "<cthreads watch>", "exec")
    return codes_within(module)[0]
