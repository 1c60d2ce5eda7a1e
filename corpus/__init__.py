"""The discussions that findings link to, as data.

`discussions/` has a file for each rule, and `topics/` one for each known mistake that has no rule.
"""

from __future__ import annotations

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_HOME = Path(__file__).parent
FOLDER = _HOME / "discussions"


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
    # A pattern for the messages of those findings that it fits best.
    about: str = ""


@dataclass(frozen=True, slots=True)
class Topic:
    """A mistake that `why` can explain. `summary` and `remedy` are Markdown."""

    name: str
    summary: str
    remedy: str
    discussions: tuple[Discussion, ...]
    errors: tuple[str, ...] = ()


@cache
def discussions_of(rule: str) -> tuple[Discussion, ...]:
    """Best first."""
    path = FOLDER / f"{rule}.toml"
    return _discussions(_read(path)) if path.exists() else ()


def discussions_for(rule: str, message: str) -> list[Discussion]:
    """Those of a rule, starting with the ones about this finding's kind of mistake."""
    return sorted(
        discussions_of(rule), key=lambda each: not (each.about and re.search(each.about, message))
    )


@cache
def topics() -> tuple[Topic, ...]:
    """The mistakes that have no rule."""
    return tuple(_topic(path) for path in sorted((_HOME / "topics").glob("*.toml")))


@cache
def messages() -> dict[str, list[str]]:
    """By rule, the error messages that neither the rule nor its discussions quote."""
    return _read(_HOME / "messages.toml")


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8"))


def _discussions(data: dict[str, Any]) -> tuple[Discussion, ...]:
    return tuple(Discussion(**entry) for entry in data["discussion"])


def _topic(path: Path) -> Topic:
    data = _read(path)
    errors = tuple(data.get("errors", ()))
    return Topic(path.stem, data["summary"], data["remedy"], _discussions(data), errors)
