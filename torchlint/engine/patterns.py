"""Patterns for paths, written as in `.gitignore`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path


@lru_cache(maxsize=4096)
def compile_pattern(line: str) -> tuple[re.Pattern[str], bool] | None:
    """Its regex, and whether it selects or takes back. Raises ValueError for a malformed one."""
    from pathspec import GitIgnoreSpec

    try:
        patterns = GitIgnoreSpec.from_lines([line]).patterns
    except re.error as error:
        raise ValueError(str(error)) from None
    return next(((p.regex, p.include) for p in patterns if p.regex and p.include is not None), None)


@dataclass(frozen=True)
class Patterns:
    """One with a slash is anchored at `base`. One without matches a name at any depth."""

    base: Path
    lines: tuple[str, ...]

    def verdict(self, path: str | Path, *, is_folder: bool = False) -> bool | None:
        """What the last pattern that matches says; None if none does."""
        prefix = os.path.join(self.base, "")
        text = str(path)
        inside = text[len(prefix) :] if text.startswith(prefix) else os.path.basename(text)
        inside = inside.replace(os.sep, "/") + "/" * is_folder
        for line in reversed(self.lines):
            compiled = compile_pattern(line)
            if compiled is None or not (match := compiled[0].search(inside)):
                continue
            # Taking a folder back does not take back all that is in it.
            if compiled[1] or match.end() == len(inside):
                return compiled[1]
        return None

    def below(self, folder: Path) -> Patterns:
        """Without the patterns that would leave out all of a folder that was asked for."""
        if self.base not in folder.parents or not self.verdict(folder, is_folder=True):
            return self
        alone = (Patterns(self.base, (line,)) for line in self.lines)
        kept = (each.lines[0] for each in alone if not each.verdict(folder, is_folder=True))
        return Patterns(self.base, tuple(kept))
