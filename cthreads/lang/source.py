"""Finding a function's syntax tree, and what its free names stand for."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
import os
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import _lru_cache_wrapper, lru_cache, partial
from types import CodeType, FunctionType, MethodType
from weakref import WeakKeyDictionary

from cthreads.errors import Frame, GpuCompileError

FunctionNode = ast.FunctionDef | ast.Lambda
MISSING = object()

_STARTED = time.time()
_LIBRARIES = ("builtins", "cmath", "enum", "math", "numpy", "operator", "_operator", "typing")
_OURS = ("cthreads.gpu", "cthreads.lang", "cthreads.sync")


@dataclass(frozen=True, eq=False)
class Source:
    file: str
    node: FunctionNode
    lines: tuple[str, ...]
    """The whole file."""

    @property
    def text(self) -> str:
        return "".join(self.lines[self.node.lineno - 1 : self.node.end_lineno])


# By code object and then by file, since equal code in two files compares equal.
_sources: WeakKeyDictionary[CodeType, dict[str, Source]] = WeakKeyDictionary()


def source_of(function: FunctionType) -> Source:
    """Raises `GpuCompileError` if the source is not to be had, or is no longer the function's."""
    code = function.__code__
    by_file = _sources.setdefault(code, {})
    if code.co_filename not in by_file:
        by_file[code.co_filename] = _find(function)
    return by_file[code.co_filename]


def _find(function: FunctionType) -> Source:
    code = function.__code__
    file = code.co_filename

    def failure(reason: str, fix: str) -> GpuCompileError:
        return GpuCompileError(
            reason, (Frame(file, code.co_firstlineno, 0, code.co_name, ""),), fix
        )

    try:
        linecache.checkcache(file)
        lines = tuple(linecache.getlines(file, function.__globals__) or inspect.findsource(code)[0])
    except (OSError, TypeError):
        raise failure(
            f"the source of {code.co_name} is not available, and kernels are compiled from source",
            "define it in a file or a notebook, not through exec(), `python -c` or an old REPL",
        ) from None
    try:
        nodes = [node for node in _functions_in(lines) if _is_source_of(node, code)]
    except SyntaxError:
        nodes = []
    except RecursionError:
        raise failure(f"{file} nests too deeply for Python to parse", "split it up") from None
    if not nodes or _has_changed(code, lines):
        raise failure(
            f"the source of {code.co_name} has changed since it was imported",
            "reload its module, or restart Python",
        )
    return Source(file, max(nodes, key=lambda node: node.col_offset), lines)


@lru_cache(maxsize=8)
def _functions_in(lines: tuple[str, ...]) -> list[FunctionNode]:
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it compiled the file
        tree = ast.parse("".join(lines))
    return [node for node in ast.walk(tree) if isinstance(node, FunctionNode)]


def _is_source_of(node: FunctionNode, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        return node.name == code.co_name and first == code.co_firstlineno
    if code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    body = node.body  # several lambdas can share a line
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [(line or 0, col or 0) for line, _, col, last in code.co_positions() if last]
    if not places:  # Python 3.12 records none for a lambda that returns a constant
        made = compile(ast.Expression(node), "", "eval").co_consts
        return any(_outline(c) == _outline(code) for c in made if isinstance(c, CodeType))
    return any(start <= place < end for place in places)


def _has_changed(code: CodeType, lines: tuple[str, ...]) -> bool:
    """Only a file saved while we ran is compared, since import hooks may rewrite code."""
    try:
        if os.path.getmtime(code.co_filename) < _STARTED or "@pytest_ar" in code.co_names:
            return False
    except OSError:
        return False
    return _outline(code) not in _outlines_in(lines)


def _outline(code: CodeType) -> str:
    constants = [c for c in code.co_consts if not isinstance(c, CodeType | frozenset)]
    return repr((code.co_name, code.co_firstlineno, code.co_code, code.co_names, constants))


@lru_cache(maxsize=8)
def _outlines_in(lines: tuple[str, ...]) -> set[str]:
    def nested(code: CodeType) -> Iterator[CodeType]:
        yield code
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from nested(constant)

    with warnings.catch_warnings(action="ignore"):
        return set(map(_outline, nested(compile("".join(lines), "", "exec", dont_inherit=True))))


def closure_cell(function: FunctionType, name: str) -> object | None:
    """The cell of a free variable. Inside a class, Python has renamed `__x` to `_Class__x`."""
    for free, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if free == name or (name.startswith("__") and free.endswith(name)):
            return cell
    return None


def value_of(function: FunctionType, name: str) -> object:
    """What a name that the function does not assign stands for now, or `MISSING`."""
    if (cell := closure_cell(function, name)) is not None:
        return contents_of(cell)
    found = function.__globals__.get(name, MISSING)
    return getattr(builtins, name, MISSING) if found is MISSING else found


def contents_of(cell: object) -> object:
    try:
        return cell.cell_contents  # type: ignore[attr-defined]
    except ValueError:
        return MISSING


def is_library(module: str | None) -> bool:
    """Whether the compiler knows this module's names by heart, and never reads their source."""
    name = module or ""
    return name == "cthreads" or name.partition(".")[0] in _LIBRARIES or name.startswith(_OURS)


def function_behind(obj: object) -> tuple[object, tuple[object, ...], dict[str, object]] | None:
    """For a callable that is no function: what calling it calls, and the arguments that it adds."""
    if isinstance(obj, partial):
        return obj.func, obj.args, obj.keywords
    if isinstance(obj, _lru_cache_wrapper):
        return obj.__wrapped__, (), {}
    if isinstance(obj, MethodType):
        return obj.__func__, (obj.__self__,), {}
    method = inspect.getattr_static(type(obj), "__call__", None)
    is_written = isinstance(method, FunctionType) and not is_library(method.__module__)
    return (method, (obj,), {}) if is_written else None
