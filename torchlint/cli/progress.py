"""A progress bar on standard error, for a run that takes a while on a terminal."""

from __future__ import annotations

import os
import sys
import time

from torchlint.cli.terminal import Paint, is_terminal

_QUIET_SECONDS = 0.7
_SECONDS_BETWEEN_DRAWS = 0.1
_WIDTH = 30
_CLEAR_LINE = "\r\x1b[K"


class ProgressBar:
    def __init__(self, *, quiet: bool) -> None:
        self._enabled = not quiet and is_terminal(sys.stderr)
        self._next_draw = time.monotonic() + _QUIET_SECONDS
        self._is_drawn = False

    def __call__(self, done: int, total: int) -> None:
        if self._enabled and time.monotonic() >= self._next_draw:
            self._next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS
            self._is_drawn = True
            count = f"{done:,}/{total:,} files"
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            width = max(0, min(_WIDTH, columns - len(f"Checking [] {count} ")))
            bar = f"{'=' * (width * done // total):<{width}}"
            self._write(f"{Paint(sys.stderr)('good', 'Checking')} [{bar}] {count}")

    def clear(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            self._write("")

    def _write(self, text: str) -> None:
        print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)
