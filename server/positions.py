"""Between torchlint's positions and the protocol's, which count code units from 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lsprotocol import types

from torchlint.findings import Edit
from torchlint.syntax.source import Position, Span, split_lines

# The Python codec of each position encoding, and the bytes in its code unit.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@dataclass(frozen=True)
class Text:
    """One version of a file or of a notebook's cell, in the client's position encoding."""

    uri: str
    content: str
    encoding: str = "utf-16"
    version: int | None = None

    @cached_property
    def lines(self) -> list[str]:
        """With their ends. After a final line end comes an empty line, as editors see it."""
        lines = split_lines(self.content)
        return lines if lines and not lines[-1].endswith(("\n", "\r")) else [*lines, ""]

    @property
    def line_end(self) -> str:
        first = self.lines[0]
        return first[len(first.rstrip("\r\n")) :] or "\n"

    def to_client(self, position: Position) -> types.Position:
        if position.row > len(self.lines):
            position = Position(len(self.lines), len(self.lines[-1]) + 1)
        before = self.lines[position.row - 1].rstrip("\r\n")[: position.column - 1]
        return types.Position(position.row - 1, self._units(before))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.to_client(span.start), self.to_client(span.end))

    def from_client(self, position: types.Position) -> Position:
        """A position past the end of its line, or of the text, means that end."""
        if position.line >= len(self.lines):
            return Position(len(self.lines), len(self.lines[-1]) + 1)
        line = self.lines[position.line].rstrip("\r\n")
        column = units = 0
        while column < len(line) and units < position.character:
            units += self._units(line[column])
            column += 1
        return Position(position.line + 1, column + 1)

    def edit(self, edit: Edit) -> types.TextEdit:
        content = edit.content
        if content and edit.span.start.row > len(self.lines):
            # It adds lines after one that has no end.
            content = "\n" + content.removesuffix("\n")
        return types.TextEdit(self.range(edit.span), content.replace("\n", self.line_end))

    def edited(self, edits: Sequence[types.TextEdit]) -> Text:
        """The edits are in order, and all their ranges are in this text."""
        content = self.content
        for edit in reversed(edits):
            start, end = self._offset(edit.range.start), self._offset(edit.range.end)
            content = content[:start] + edit.new_text + content[end:]
        return replace(self, content=content)

    def changed(self, change: types.TextDocumentContentChangeEvent) -> Text:
        if isinstance(change, types.TextDocumentContentChangePartial):
            return self.edited([types.TextEdit(change.range, change.text)])
        return replace(self, content=change.text)

    def _offset(self, at: types.Position) -> int:
        position = self.from_client(at)
        return sum(map(len, self.lines[: position.row - 1])) + position.column - 1

    def _units(self, text: str) -> int:
        if text.isascii():
            return len(text)
        codec, width = _CODECS[self.encoding]
        return len(text.encode(codec, "surrogatepass")) // width
