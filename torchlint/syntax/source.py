"""The text of a file, and places in it."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

Node = ast.expr | ast.stmt | ast.alias | ast.arg | ast.keyword

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, only LF, CRLF and CR end one."""
    return _LINE.findall(text)


@dataclass(frozen=True, order=True, slots=True)
class Position:
    """Rows and columns start at 1, and columns count characters."""

    row: int
    column: int


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of text with an exclusive end. In a notebook, rows are within `cell`."""

    start: Position
    end: Position
    cell: int | None = None


@dataclass(frozen=True, slots=True)
class Cell:
    """A code cell: its number among all cells, and the row of `Source.text` where it starts."""

    number: int
    first_row: int


@dataclass(frozen=True, eq=False)
class Source:
    """A file's text. For a notebook, that is its code cells, one after the other.

    Its lines end with LF, whatever they end with in the file.
    """

    path: Path
    text: str
    cells: tuple[Cell, ...] = ()

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def mentions(self) -> Callable[[str], bool]:
        """Tells whether the text holds some words, and searches for each only once."""
        return cache(self.text.__contains__)

    def line(self, row: int) -> str:
        return self.lines[row - 1] if 0 < row <= len(self.lines) else ""

    def row_at(self, cell: int | None, row: int) -> int:
        """The row of `text` for one that a user sees, or 0 if there is no such cell."""
        if cell is None:
            return row
        return next((c.first_row + row - 1 for c in self.cells if c.number == cell), 0)

    def line_at(self, cell: int | None, row: int) -> str:
        """The line at a span's cell and row, with its end."""
        return self.line(self.row_at(cell, row))

    def position(self, row: int, byte_offset: int) -> Position:
        """Converts a syntax tree's UTF-8 offset."""
        line = self.line(row)
        if line.isascii():
            return Position(row, byte_offset + 1)
        before = line.encode(errors="replace")[:byte_offset].decode(errors="ignore")
        return Position(row, len(before) + 1)

    def extent(self, node: Node) -> tuple[Position, Position]:
        """Where a node starts and ends in `text`."""
        return (
            self.position(node.lineno, node.col_offset),
            self.position(node.end_lineno or node.lineno, node.end_col_offset or 0),
        )

    def span(self, node: Node) -> Span:
        return self.span_between(*self.extent(node))

    def span_between(self, start: Position, end: Position) -> Span:
        """Converts positions in `text` to the ones that a user sees."""
        if not self.cells:
            return Span(start, end)
        index = bisect_right(self.cells, start.row, key=lambda cell: cell.first_row)
        cell = self.cells[max(index - 1, 0)]
        above = cell.first_row - 1
        return Span(
            Position(start.row - above, start.column),
            Position(end.row - above, end.column),
            cell.number,
        )

    def segment(self, node: Node) -> str:
        if node.lineno == node.end_lineno and (line := self.line(node.lineno)).isascii():
            return line[node.col_offset : node.end_col_offset]
        start, end = self.extent(node)
        lines = self.lines[start.row - 1 : end.row] or [""]
        lines[-1] = lines[-1][: end.column - 1]
        return "".join(lines)[start.column - 1 :]
