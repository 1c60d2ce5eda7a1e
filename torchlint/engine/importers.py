"""A quick search for the files that may import some others, directly or not.

It errs on the side of too many. Their analysis then shows which of them really read those files.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from torchlint.engine.discovery import discover, project_of
from torchlint.engine.files import read_bytes
from torchlint.engine.settings import Resolver

_MOST_BYTES = 256 * 2**20
# No word boundary, since in a notebook's JSON the `n` of an escaped line end may come before.
_IMPORT = re.compile(rb"(?:from|import)[ \t.(](?:\([^)]*\)|\\\r?\n|[^\r\n])*")
_ESCAPE = re.compile(rb"\\[nrt]")
_WORD = re.compile(r"\w+")


def possible_importers(files: Sequence[Path], resolver: Resolver) -> list[Path]:
    """Among the other files of their projects."""
    roots = {project_of(folder, resolver) for folder in {path.parent for path in files}}
    given = set(files)
    others = [path for path in discover(sorted(roots), resolver).files if path not in given]
    by_word: dict[str, list[Path]] = defaultdict(list)
    for path in others:
        for word in _imported_words(path):
            by_word[word].append(path)
    found: set[Path] = set()
    pending = list(files)
    while pending:
        path = pending.pop()
        if path.suffix != ".py":
            continue
        if path.stem == "__init__":
            members = (other for other in others if other.is_relative_to(path.parent))
            new = {*by_word.pop(path.parent.name, ()), *members}
        else:
            new = set(by_word.pop(path.stem, ()))
        pending += new - found
        found |= new
    return sorted(found)


def _imported_words(path: Path) -> set[str]:
    """The words in its import statements, and the names that follow them, as in `package.name`."""
    try:
        data = read_bytes(path, _MOST_BYTES)
    except OSError:
        return set()
    statements = _ESCAPE.sub(b" ", b" ".join(_IMPORT.findall(data)))
    words = set(_WORD.findall(statements.decode(errors="replace")))
    for chain in set(re.findall(rb"(?<![\w.])\w++(?:\.\w++){2,}", _ESCAPE.sub(b" ", data))):
        first, *rest = chain.decode().split(".")
        if first in words:
            words.update(rest[:-1])
    return words
