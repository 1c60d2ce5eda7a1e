"""Compares two versions of a file that differ only inside the bodies of functions."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torchlint.syntax import bindings
from torchlint.syntax.bindings import FunctionNode
from torchlint.syntax.parse import ParsedFile
from torchlint.syntax.reading import Reading, Rows


@dataclass(frozen=True)
class Revision:
    """`changed` holds the old rows of the bodies that differ.

    From each of `starts` on, the old rows have moved down by the same place in `shifts`.
    """

    new: ParsedFile
    changed: list[Rows]
    starts: list[int]
    shifts: list[int]

    @property
    def moves_rows(self) -> bool:
        return any(self.shifts)

    def row(self, old: int) -> int:
        """Where a row outside the changed bodies is now."""
        return old + self.shifts[bisect_right(self.starts, old) - 1]

    def concerns(self, reading: Reading) -> bool:
        """Whether this reader of the old version might see something else in the new one."""
        new = self.new
        return (
            (reading.is_whole and bool(self.changed))
            or any(a <= d and c <= b for a, b in self.changed for c, d in reading.rows)
            or any(new.source.mentions(words) != was for words, was in reading.searches.items())
            or any(new.ask(*question) != answer for question, answer in reading.answers.items())
        )

    def moved(self, reading: Reading) -> Reading:
        return replace(reading, rows={(self.row(a), self.row(b)) for a, b in reading.rows})


def compare(old: ParsedFile, new: ParsedFile) -> Revision | None:
    """None if they may differ anywhere else too."""
    if old is new:
        return Revision(new, [], [0], [0])
    before, after = _Layout.of(old), _Layout.of(new)
    if before is None or after is None or before.between != after.between:
        return None
    changed, starts, shifts = [], [0], [0]
    for was, now in zip(before.bodies, after.bodies, strict=True):
        # What is recovered from a broken line may depend on the text around it.
        if was.lines != now.lines or was.is_broken or now.is_broken:
            changed.append(was.rows)
            starts.append(was.rows[1] + 1)
            shifts.append(now.rows[1] - was.rows[1])
    return Revision(new, changed, starts, shifts)


@dataclass(frozen=True)
class _Body:
    rows: Rows
    lines: list[str]
    is_broken: bool


@dataclass(frozen=True)
class _Layout:
    """The bodies of the outermost functions, and the lines before, between and after them."""

    bodies: list[_Body]
    between: list[list[str]]

    @staticmethod
    def of(file: ParsedFile) -> _Layout | None:
        """None for a notebook, and for a file that is broken outside those bodies."""
        lines, bodies, between, done = file.source.lines, [], [], 0
        broken = {problem.span.start.row for problem in file.problems}
        for function in _outermost_functions(file.tree):
            if rows := _body_rows(function, lines):
                first, last = rows
                inside = {row for row in broken if first <= row <= last}
                broken -= inside
                between.append(lines[done : first - 1])
                bodies.append(_Body(rows, lines[first - 1 : last], bool(inside)))
                done = last
        return None if broken or file.source.cells else _Layout(bodies, [*between, lines[done:]])


def _outermost_functions(scope: ast.Module | ast.ClassDef) -> Iterator[FunctionNode]:
    for node in bindings.definitions(scope):
        yield from _outermost_functions(node) if isinstance(node, ast.ClassDef) else (node,)


def _body_rows(function: FunctionNode, lines: list[str]) -> Rows | None:
    """None if it shares a row with the signature.

    It takes in what follows without a statement: blank lines, comments, the rest of a broken line.
    """
    first, last = function.body[0], function.end_lineno or function.lineno
    if lines[first.lineno - 1][: first.col_offset].strip():
        return None
    while last < len(lines) and (
        lines[last].lstrip()[:1] in ("", "#") or lines[last][: function.col_offset + 1].isspace()
    ):
        last += 1
    return first.lineno, last
