"""Launch preconditions in the IR, where they stand as text: `kernel.require "n <= x.shape[0]"`."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import lru_cache

from cthreads.abi import Expr, describe
from cthreads.ir import ops
from cthreads.ir.builder import prepend
from cthreads.ir.traversal import ops_in
from cthreads.lang.parsing import parse

_OPERATORS = {ast.Add: "+", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%"}


@lru_cache(maxsize=4096)
def parse_condition(text: str) -> Expr:
    """The inverse of `abi.describe`. Raises `ValueError` for other text."""
    try:
        return _expr(parse(text, mode="eval").body)
    except SyntaxError as error:
        raise ValueError(f"{text!r} is not a precondition") from error


def _terms(node: ast.expr) -> list[Expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _terms(node.left) + _terms(node.right)
    return [term for term in [_expr(node)] if term != 0]


def _expr(node: ast.expr) -> Expr:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return ast.unparse(node)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], _expr(left), _expr(right)
        case ast.BoolOp(op, parts):
            return "min" if isinstance(op, ast.And) else "max", *map(_expr, parts)
        case ast.Compare(left, [ast.LtE()], [right]):
            lesser = (-t if isinstance(t, int) else ("*", -1, t) for t in _terms(left))
            return "+", *lesser, *_terms(right)
    raise ValueError(f"{ast.unparse(node)!r} has no place in a precondition")


def canonical(condition: Expr) -> str:
    """The text of a condition, such that describing it after parsing gives the same text."""
    return describe(parse_condition(describe(condition)))


def required_by(entry: ops.EntryOp) -> list[str]:
    return [op.condition.data for op in ops_in(entry.body.block) if isinstance(op, ops.RequireOp)]


def require(entry: ops.EntryOp, conditions: Iterable[str]) -> None:
    present = set(required_by(entry))
    for text in reversed(list(dict.fromkeys(conditions))):
        if text not in present:
            prepend(entry.body.block, ops.RequireOp.make(location=entry.location, condition=text))
