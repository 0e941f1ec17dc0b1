"""Rewrites a kernel's source so that plain Python can run it for a workgroup in lockstep.

Literals become `Number`s. The kernel becomes a generator that yields its position before each
statement: the line, after the line and round of each loop around it. Always resuming the
invocations whose position is least is lockstep. At a subgroup operation it yields its operands,
and is sent the result.
"""

from __future__ import annotations

import ast


class _Literals(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _call("_literal", node) if isinstance(node.value, int | float | complex) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant):
            return _call("_literal", node)  # the least int is one literal
        self.generic_visit(node)
        return _call("_literal", node) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        return _call("_literal", node) if isinstance(node.ops[0], ast.In | ast.NotIn) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node.func:
            case ast.Attribute(ast.Name("subgroup"), operation):
                return ast.Yield(ast.List([ast.Constant(operation), *node.args], ast.Load()))
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        return node

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        self.generic_visit(node)
        node.subject = ast.Attribute(node.subject, "value", ast.Load())
        return node

    def visit_While(self, node: ast.While) -> ast.stmt:
        self.generic_visit(node)
        node.test = _call("_counted", node.test)
        return node


def _call(name: str, argument: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [argument], []), argument)


def _parsed(text: str, at: ast.stmt) -> ast.stmt:
    return ast.increment_lineno(ast.parse(text).body[0], at.lineno - 1)


def _stepwise(body: list[ast.stmt], outer: str) -> list[ast.stmt]:
    steps = []
    for node in body:
        steps.append(_parsed(f"yield ({outer}{node.lineno},)", node))
        if isinstance(node, ast.For | ast.While):
            count = f"_round{node.lineno}"
            steps.append(_parsed(f"{count} = 0", node))
            inner = f"{outer}{node.lineno}, {count}, "
            node.body = [_parsed(f"{count} += 1", node), *_stepwise(node.body, inner)]
            if isinstance(node, ast.While):
                pause = _parsed(f"yield ({outer}{node.lineno}, {count} + 1)", node).value
                node.test = ast.BoolOp(ast.Or(), [pause, node.test])
        elif isinstance(node, ast.If):
            node.body = _stepwise(node.body, outer)
        for case in getattr(node, "cases", ()):
            case.body = _stepwise(case.body, outer)
        if hasattr(node, "orelse"):
            node.orelse = _stepwise(node.orelse, outer)
        steps.append(node)
    return steps


def functions_in(tree: ast.Module) -> list[ast.FunctionDef]:
    """The kernel, its helpers and the methods of its structs."""
    scopes = [tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))]
    return [node for scope in scopes for node in scope.body if isinstance(node, ast.FunctionDef)]


def rewritten(source: str, *, is_cooperative: bool) -> ast.Module:
    """The functions and classes of a case, each on its own lines still."""
    tree = ast.parse(source)
    tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    for function in functions_in(tree):
        function.decorator_list = []
        for parameter in function.args.args:
            parameter.annotation = None
        _Literals().visit(function)
        if function.name == "kernel" and is_cooperative:
            function.body = _stepwise(function.body, "")
        elif function.name == "kernel":
            function.body.insert(0, _parsed("yield ()", function))
    return ast.fix_missing_locations(tree)
