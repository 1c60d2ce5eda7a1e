"""The discussions that findings link to, as data: one file for each rule in `discussions/`."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent / "discussions"


@dataclass(frozen=True, slots=True)
class Discussion:
    """`evidence` says how much of it was seen: read, excerpt, cited or listed."""

    url: str
    title: str
    evidence: str
    summary: str = ""
    error: str = ""
    # It explains the subject without showing the mistake.
    background: bool = False


@cache
def discussions_of(rule: str) -> tuple[Discussion, ...]:
    """Best first."""
    path = FOLDER / f"{rule}.toml"
    entries = tomllib.loads(path.read_text("utf-8"))["discussion"] if path.exists() else ()
    return tuple(Discussion(**entry) for entry in entries)
