"""From a source to its syntax tree."""

from __future__ import annotations

import ast
import warnings
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from typing import Literal

from torchlint.syntax.source import Position, Source, Span


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a file, or a part of it, cannot be checked."""

    code: Literal["syntax-error", "unreadable-file", "too-complex"]
    message: str
    span: Span


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """The tree holds whatever could be parsed, at its place in `source.text`."""

    source: Source
    tree: ast.Module
    problems: tuple[Problem, ...] = ()


def parse_file(path: Path) -> ParsedFile:
    """Reads and parses a file. Bad input becomes a problem, never an exception."""
    try:
        text = decode_source(path.read_bytes())
    except (OSError, ValueError, SyntaxError) as error:
        return _failed(Source(path, ""), Problem("unreadable-file", str(error), _row(1)))
    return parse_text(path, text)


def parse_text(path: Path, text: str) -> ParsedFile:
    """Parses the decoded content of the file at `path`."""
    source = Source(path, text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ParsedFile(source, ast.parse(text))
    except SyntaxError as error:
        return _failed(source, Problem("syntax-error", error.msg, _row(error.lineno or 1)))


def _row(row: int) -> Span:
    return Span(Position(row, 1), Position(row, 1))


def _failed(source: Source, problem: Problem) -> ParsedFile:
    return ParsedFile(source, ast.Module([], []), (problem,))
