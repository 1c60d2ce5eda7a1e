"""The findings that a project already knows of, so that only new ones fail it.

An entry names a file, a rule, a function and a statement, but no line. So it survives moved and
reformatted code. It excuses one finding, so a second copy of the mistake is new.
"""

from __future__ import annotations

import json
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from torchlint.engine.files import read_text, reason, write_atomically
from torchlint.engine.results import FileResults, Result, essence
from torchlint.engine.settings import SettingsError

VERSION = 1

Key = TypeVar("Key")


class Entry(NamedTuple):
    file: str
    rule: str
    scope: str
    statement: str


class Baseline:
    """Files are named relative to the baseline's own folder."""

    def __init__(self, path: Path, entries: Iterable[Entry] = ()) -> None:
        self.path = path
        self._by_file: dict[str, list[Entry]] = {}
        for entry in entries:
            self._by_file.setdefault(unicodedata.normalize("NFC", entry.file), []).append(entry)

    @classmethod
    def read(cls, path: Path) -> Baseline:
        """Raises SettingsError."""
        try:
            return cls(path, _entries(json.loads(read_text(path))))
        except FileNotFoundError:
            raise SettingsError("no such baseline; `--write-baseline` makes one", path) from None
        except OSError as error:
            raise SettingsError(f"cannot read the baseline: {reason(error)}", path) from None
        except (ValueError, RecursionError) as error:
            raise SettingsError(f"not a valid baseline: {error}", path) from None

    @classmethod
    def read_or_start(cls, path: Path) -> Baseline:
        """A file that holds something else is refused, so that it is not overwritten."""
        return cls.read(path) if os.path.isfile(path) and os.path.getsize(path) else cls(path)

    def without_known(self, checked: FileResults) -> FileResults:
        """Findings that are still in their function are excused first, then those that moved."""
        known = self._by_file.get(self._name(checked.path), [])
        here = Counter((e.rule, essence(e.statement), e.scope) for e in known)
        moved = [r for r in checked.results if not _take(here, (*_identity(r), r.scope))]
        anywhere = Counter((rule, statement) for rule, statement, _ in here.elements())
        new = tuple(result for result in moved if not _take(anywhere, _identity(result)))
        return replace(checked, results=new)

    def expected_in(self, checked: FileResults) -> int:
        """How many entries this check could have met."""
        known = self._by_file.get(self._name(checked.path), [])
        enabled = checked.settings.enabled_for(checked.path)
        return 0 if checked.error else sum(entry.rule in enabled for entry in known)

    def record(self, checked: Sequence[FileResults]) -> int:
        """Writes the file and gives its size. Entries of other files and rules stay. OSError."""
        for each in checked:
            if not each.error:
                name, enabled = self._name(each.path), each.settings.enabled_for(each.path)
                kept = [entry for entry in self._by_file.get(name, ()) if entry.rule not in enabled]
                found = [Entry(name, r.finding.code, r.scope, r.statement) for r in each.results]
                self._by_file[name] = kept + found
        entries = sorted(
            entry
            for known in self._by_file.values()
            for entry in known
            if _exists(self.path.parent / entry.file)
        )
        rows = ",".join(f"\n    {json.dumps(e._asdict(), ensure_ascii=False)}" for e in entries)
        text = f'{{\n  "version": {VERSION},\n  "findings": [{rows}\n  ]\n}}\n'
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, text.encode(errors="backslashreplace"))
        return len(entries)

    def _name(self, path: Path) -> str:
        same_drive = path.drive == self.path.drive
        name = os.path.relpath(path, self.path.parent) if same_drive else str(path)
        return unicodedata.normalize("NFC", name.replace(os.sep, "/"))


class Baselines:
    """Applies the baseline that each file's settings name, and reads each only once."""

    def __init__(self) -> None:
        self._read: dict[Path, Baseline] = {}

    def at(self, path: Path) -> Baseline:
        if path not in self._read:
            self._read[path] = Baseline.read(path)
        return self._read[path]

    def without_known(self, checked: FileResults) -> FileResults:
        path = checked.settings.baseline
        return self.at(path).without_known(checked) if path else checked

    def expected_in(self, checked: FileResults) -> int:
        path = checked.settings.baseline
        return self.at(path).expected_in(checked) if path else 0


def _identity(result: Result) -> tuple[str, str]:
    return result.finding.code, essence(result.statement)


def _take(stock: Counter[Key], key: Key) -> bool:
    if stock[key] == 0:
        return False
    stock[key] -= 1
    return True


def _exists(path: Path) -> bool:
    """Under either spelling of its accents."""
    return os.path.lexists(path) or os.path.lexists(unicodedata.normalize("NFD", str(path)))


def _entries(document: object) -> list[Entry]:
    if not isinstance(document, dict) or "version" not in document:
        raise ValueError("it has no `version`")
    if document["version"] != VERSION:
        version = json.dumps(document["version"])
        raise ValueError(f"its format version is {version}, and this torchlint reads {VERSION}")
    if not isinstance(rows := document.get("findings"), list):
        raise ValueError("it has no list of `findings`")
    for number, row in enumerate(rows, 1):
        for key in Entry._fields:
            if not (isinstance(row, dict) and isinstance(row.get(key), str)):
                raise ValueError(f"finding {number} has no string `{key}`")
    return [Entry(*(row[key] for key in Entry._fields)) for row in rows]
