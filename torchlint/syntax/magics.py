"""Turns IPython's own syntax into Python. Rows, and the columns of real code, stay as they are."""

from __future__ import annotations

import re

from torchlint.syntax import lexer, native
from torchlint.syntax.problems import BROKEN

# Cell magics whose body runs as Python among the notebook's variables.
_HOLD_PYTHON = frozenset({"time", "capture", "prun", "debug", "memit", "wandb", "black", "notify"})
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+).*\n")
_WITH_CONTINUATIONS = re.compile(r"(?:.*\\\n)*.*\n")
_ESCAPED = re.compile(r"[%!?]|[\w.*]+(?:\[.*\]|\(.*\))?\?\??[ \t]*(?:#.*)?$")
_ASSIGNED = re.compile(r"([\w.,\[\]() \t*]+=[ \t]*)(?:!|%\w)")
_TIMED = re.compile(r"((?:[\w., ]+=[ \t]*)?)(%time[ \t]+)(.*)", re.DOTALL)
# These run other code, or change the notebook's variables.
_OPAQUE = re.compile(r"%(?:run|store|load|reset|xdel|pylab|time|timeit|prun|lprun|memit)\b")
# IPython takes these without their `%`.
_AUTOMAGIC = re.compile(
    r"(?:pip|conda|cd|ls|ll|cat|cp|mv|rm|mkdir|rmdir|env|run|time|timeit|load_ext|matplotlib"
    r"|autoreload|tensorboard)[ \t]+[\w./~$'\"-]"
)
# Each statement that is never closed costs a search to the end of the cell.
_MOST_UNCLOSED = 10
# Nothing binds this name, so its value is unknown.
_UNKNOWN = "__torchlint_unknown__"


def to_python(cell: str) -> str:
    """The cell's text ends with a line end."""
    parts = []
    offset = unclosed = 0
    while magic := _CELL_MAGIC.match(cell, offset):
        if magic[1] not in _HOLD_PYTHON:
            return f"{BROKEN}()\n" if magic[1] == "timeit" else ""
        parts.append("\n" * magic[0].count("\n"))
        offset = magic.end()
    while line := _WITH_CONTINUATIONS.match(cell, offset):
        code = line[0].lstrip(" \t")
        python = _translate(code)
        if python is None:
            closed = lexer.statement_end(cell, offset) if unclosed < _MOST_UNCLOSED else None
            unclosed += closed is None
            end = closed or line.end()
            parts.append(cell[offset:end])
        else:
            end = line.end()
            rows = code.count("\n") - python.count("\n")
            parts.append(line[0].removesuffix(code) + python + "\n" * rows)
        offset = end
    return "".join(parts)


def _translate(code: str) -> str | None:
    """None if it is not a magic."""
    if timed := _TIMED.match(code):
        target, magic, statement = timed.groups()
        python = target + ("" if target else "0;").ljust(len(magic)) + statement
        if native.accepts(python):
            return python
    if assigned := _ASSIGNED.match(code):
        return assigned[1] + _UNKNOWN
    if _AUTOMAGIC.match(code) and not _is_python_statement(code):
        code = f"%{code}"
    if _OPAQUE.match(code):
        return f"{BROKEN}()"
    return "pass" if _ESCAPED.match(code) else None


def _is_python_statement(code: str) -> bool:
    return native.accepts(code) or lexer.statement_end(code, 0) is None
