"""From a source to its syntax tree. Bad input becomes a problem, never an exception."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlint.syntax import decoding, limits, magics, native, notebooks
from torchlint.syntax.problems import BROKEN, Problem, Refusal
from torchlint.syntax.source import Cell, Position, Source, Span

__all__ = [
    "BROKEN",
    "ParsedFile",
    "Problem",
    "parse_bytes",
    "parse_cells",
    "parse_file",
    "parse_text",
]

_FIRST_INDENT = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """The tree holds whatever could be parsed, at its place in `source.text`."""

    source: Source
    # The tree, for a reader that notes which headers, bodies and assignments it looks into.
    top_level: ast.Module
    problems: tuple[Problem, ...] = ()

    @property
    def tree(self) -> ast.Module:
        """Taking it counts as reading the whole file."""
        self.source.note_all()
        return self.top_level

    def ask(self, test: Callable[[ParsedFile, str], bool], name: str) -> bool:
        """Tests the whole file, yet counts as reading only the answer."""
        reading, self.source.reading = self.source.reading, None
        try:
            answer = test(self, name)
        finally:
            self.source.reading = reading
        if reading is not None:
            reading.answers[test, name] = answer
        return answer


def parse_file(path: Path) -> ParsedFile:
    """Reads and parses a source file or, by its suffix, a notebook."""
    try:
        return parse_bytes(path, decoding.read(path))
    except Refusal as refusal:
        return _refused(path, refusal)


def parse_bytes(path: Path, data: bytes) -> ParsedFile:
    """Parses the content of the file at `path`."""
    try:
        limits.check_size(len(data), is_notebook=decoding.is_notebook(path))
        return parse_text(path, decoding.decode(path, data))
    except Refusal as refusal:
        return _refused(path, refusal)
    except MemoryError:
        return _refused(path, Refusal("too-complex", "there is not enough memory to read it"))


def parse_text(path: Path, text: str) -> ParsedFile:
    """Parses the decoded content of the file at `path`."""
    text = text.removeprefix("\ufeff")
    try:
        limits.check_size(len(text), is_notebook=decoding.is_notebook(path))
        if decoding.is_notebook(path):
            return parse_cells(path, [(c.number, c.text) for c in notebooks.code_cells(text)])
        text = decoding.normalise(text)
        tree, problems = _parse(text)
    except Refusal as refusal:
        return _refused(path, refusal, text if refusal.problem.code == "syntax-error" else "")
    return ParsedFile(Source(path, text), tree, tuple(problems))


def parse_cells(path: Path, cells: Sequence[tuple[int, str]]) -> ParsedFile:
    """Parses code cells, each given as its number among all cells and its text."""
    try:
        limits.check_size(sum(len(text) for _, text in cells))
    except Refusal as refusal:
        return _refused(path, refusal)
    texts: list[str] = []
    starts: list[Cell] = []
    body: list[ast.stmt] = []
    problems: list[Problem] = []
    row = 1
    for number, raw in cells:
        texts.append(decoding.normalise(raw).removesuffix("\n") + "\n")
        starts.append(Cell(number, row))
        tree, found = _parse_cell(texts[-1])
        body += ast.increment_lineno(tree, row - 1).body
        problems += (replace(p, span=replace(p.span, cell=number)) for p in found)
        row += texts[-1].count("\n")
    source = Source(path, "".join(texts), tuple(starts))
    return ParsedFile(source, ast.Module(body, []), tuple(problems))


def _parse(text: str, *, is_cell: bool = False) -> tuple[ast.Module, list[Problem]]:
    if "\0" in text:
        message = "it holds NUL bytes: it is not text, or it is saved as UTF-16"
        raise Refusal("unreadable-file", message, text.count("\n", 0, text.index("\0")) + 1)
    limits.check_before_parsing(text)
    tree = native.parse(text)
    problems: list[Problem] = []
    if isinstance(tree, SyntaxError):
        if is_cell:
            return _parse_indented(magics.to_python(text))
        # Its parsers take longer to import than most files take to check.
        from torchlint.syntax.recovery import recover

        tree, problems = recover(text, tree)
    limits.check_nesting(tree, text)
    return tree, problems


def _parse_cell(text: str) -> tuple[ast.Module, list[Problem]]:
    try:
        return _parse(text, is_cell=True)
    except Refusal as refusal:
        return _nothing_known(), [refusal.problem]


def _parse_indented(text: str) -> tuple[ast.Module, list[Problem]]:
    """IPython takes a cell's first indentation off every line that has it."""
    first = _FIRST_INDENT.search(text)
    if first is None or not first[1]:
        return _parse(text)
    lines = text.split("\n")
    tree, problems = _parse("\n".join(line.removeprefix(first[1]) for line in lines))
    taken = {row: len(first[1]) for row, line in enumerate(lines, 1) if line.startswith(first[1])}
    for node in ast.walk(tree):
        place = vars(node)
        if "col_offset" in place:
            place["col_offset"] += taken.get(place["lineno"], 0)
            place["end_col_offset"] += taken.get(place["end_lineno"], 0)

    def moved(position: Position) -> Position:
        return Position(position.row, position.column + taken.get(position.row, 0))

    return tree, [replace(p, span=Span(moved(p.span.start), moved(p.span.end))) for p in problems]


def _nothing_known() -> ast.Module:
    return ast.parse(f"{BROKEN}()")


def _refused(path: Path, refusal: Refusal, text: str = "") -> ParsedFile:
    return ParsedFile(Source(path, text), ast.Module([], []), (refusal.problem,))
