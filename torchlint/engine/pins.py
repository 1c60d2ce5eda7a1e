"""The newest torch that a project's own files allow."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from pathlib import Path

from torchlint.engine.files import read_text

Version = tuple[int, int]

# In order of authority. A lock file has no place here: it records one environment.
PIN_FILES = (
    "pyproject.toml",
    "requirements.txt",
    "setup.cfg",
    "setup.py",
    "environment.y*ml",
    "Pipfile",
    "requirements*.txt",
    "requirements*.in",
    "constraints*.txt",
)
# The search for a pin goes no higher than a folder with one of these.
PROJECT_MARKERS = frozenset({".git", "pyproject.toml", "setup.py"})

_LAST_MINOR = {0: 4, 1: 13}
_ANY_PIN_FILE = ("pyproject", "requirements", "setup.", "environment.", "Pipfile", "constraints")
_CLAUSE = r"(===?|~=|<=?|>=?|!=|=|\^|~|) *(\d{1,4})(?:\.(\d{1,4}))?(?:\.(\d{1,4}))?[\w.*+]*"
_REQUIREMENT = (
    r"""(?:^[ \t-]*|["']|::)(?:py)?torch(?:\[[\w, -]*\])? *"""
    # Poetry and Pipenv put the specifier in a string of its own.
    r"""(?:"? *= *(?:\{[^}\n]*?version *= *)?["']|\(?(?=[=~<>!]))"""
    rf"(?P<clauses>{_CLAUSE}(?: *, *{_CLAUSE})*)"
)


def pinned_in(folder: Path, names: frozenset[str]) -> Version | None:
    """The bound in the first of the folder's files (`names`) that sets one."""
    likely = sorted(name for name in names if name.startswith(_ANY_PIN_FILE))
    ranked = (name for pattern in PIN_FILES for name in likely if fnmatchcase(name, pattern))
    for name in dict.fromkeys(ranked):
        try:
            text = read_text(folder / name, "replace")
        except OSError:
            continue
        if version := bound_in(text):
            return version
    return None


def bound_in(text: str) -> Version | None:
    """Where there are several requirements, as for several platforms, the most generous counts."""
    if "torch" not in text:
        return None
    text = re.sub(r"(?m)(^|\s)#.*", "", text)
    if re.search(r"""(?:^|["'])torch *;""", text, re.MULTILINE):
        return None
    matches = re.finditer(_REQUIREMENT, text, re.MULTILINE)
    bounds = [_bound(match["clauses"]) for match in matches]
    return max(filter(None, bounds)) if bounds and all(bounds) else None


def _bound(clauses: str) -> Version | None:
    limits = (_limit(*clause) for clause in re.findall(_CLAUSE, clauses))
    return min(filter(None, limits), default=None)


def _limit(operator: str, major: str, minor: str, patch: str) -> Version | None:
    if operator in (">", ">=", "!="):
        return None
    if operator == "<" and not int(patch or 0):
        return (int(major), int(minor) - 1) if int(minor or 0) else _last_of(int(major) - 1)
    if operator == "^" or (operator == "~=" and not patch) or (not minor and operator != "<="):
        return _last_of(int(major))
    return int(major), int(minor or 0)


def _last_of(major: int) -> Version | None:
    return (major, _LAST_MINOR[major]) if major in _LAST_MINOR else None
