"""Parses only the statement that an edit has changed, and shares the rest of the tree."""

from __future__ import annotations

import ast
from typing import Any, TypeVar

from torchlint.syntax import bindings, decoding, limits, native
from torchlint.syntax.parse import ParsedFile, parse_text
from torchlint.syntax.problems import Refusal
from torchlint.syntax.source import Source

Scope = TypeVar("Scope", ast.Module, ast.ClassDef)


def reparse(old: ParsedFile, text: str) -> ParsedFile:
    """The same as `parse_text` gives for the new text of a source file."""
    source = Source(old.source.path, decoding.normalise(text.removeprefix("\ufeff")))
    before, after = old.source.lines, source.lines
    # A node holds its rows, so none can be shared once they move.
    if len(before) == len(after) and not old.problems and not old.source.cells:
        rows = [row for row, line in enumerate(after, 1) if line != before[row - 1]]
        try:
            limits.check_size(len(text))
            tree = _replaced(old.tree, rows[0], rows[-1], before, after) if rows else old.tree
        except Refusal:
            tree = None
        if tree is not None:
            return ParsedFile(source, tree)
    return parse_text(source.path, text)


def _replaced(
    scope: Scope, first: int, last: int, before: list[str], after: list[str]
) -> Scope | None:
    """None unless these rows are within one statement, which is still one by itself."""
    body = list(scope.body)
    rows = [(bindings.first_row(node), node.end_lineno or node.lineno) for node in body]
    touched = [index for index, (start, end) in enumerate(rows) if start <= last and first <= end]
    if len(touched) != 1:
        return None
    (index,) = touched
    old, (start, end) = body[index], rows[index]
    new: ast.stmt | None = None
    if isinstance(old, ast.ClassDef):
        new = _replaced(old, first, last, before, after)
    indent = before[start - 1][: old.col_offset]
    is_joined = indent.strip() or before[start - 2].endswith("\\\n")
    is_joined = is_joined or any(following == end for following, _ in rows[index + 1 :])
    if new is None and start <= first and last <= end and not is_joined:
        new = _statement(after[start - 1 : end], start, indent)
    if new is None:
        return None
    body[index] = new
    return _with_body(scope, body, is_last=new is body[-1])


def _statement(lines: list[str], row: int, indent: str) -> ast.stmt | None:
    code = "".join(lines)
    if "\0" in code or not code.startswith(indent) or code[len(indent) :][:1].isspace():
        return None
    code = "\n" * (row - 2) + "if 0:\n" + code if indent else "\n" * (row - 1) + code
    limits.check_before_parsing(code)
    tree = native.parse(code)
    if isinstance(tree, SyntaxError):
        return None
    limits.check_nesting(tree, code)
    match tree.body:
        case [ast.If(body=[statement], orelse=[])] if indent:
            return statement
        case [statement] if not indent:
            return statement
    return None


def _with_body(scope: Scope, body: list[ast.stmt], is_last: bool) -> Scope | None:
    """A new node, without what has been cached on the old one."""
    fields: dict[str, Any] = {name: getattr(scope, name) for name in scope._fields}
    new = ast.copy_location(type(scope)(**fields), scope)
    new.body = body
    if is_last and isinstance(new, ast.ClassDef):
        # After a simple statement, the class would end with the semicolon that may follow.
        if not isinstance(body[-1], bindings.Definition):
            return None
        new.end_lineno, new.end_col_offset = body[-1].end_lineno, body[-1].end_col_offset
    return new
