"""The tests that stand between the start of a function and a place in it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.syntax.bindings import FunctionNode, statements
from torchlint.syntax.source import Node


def _contains(outer: Node | ast.ExceptHandler, node: Node) -> bool:
    return outer.lineno <= node.lineno <= (outer.end_lineno or 0)


def guards(function: FunctionNode, node: Node) -> Iterator[ast.expr]:
    """The conditions around a node, and those of the early exits before it."""
    for statement in statements(function.body):
        if statement.lineno > node.lineno:
            return
        if isinstance(statement, ast.If):
            leaves = isinstance(statement.body[-1], ast.Return | ast.Continue)
            if leaves or _contains(statement, node):
                yield statement.test
        elif isinstance(statement, ast.Try):
            yield from (h.type for h in statement.handlers if h.type and _contains(h, node))
        elif isinstance(statement, ast.Assign | ast.Return) and _contains(statement, node):
            if isinstance(statement.value, ast.IfExp):
                yield statement.value.test
            elif isinstance(statement.value, ast.BoolOp):
                yield statement.value.values[0]
