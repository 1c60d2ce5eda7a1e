"""Checks files one after the other in this process, sharing what they import."""

from __future__ import annotations

from pathlib import Path

from torchlint.analysis.project import Project
from torchlint.checks import all_rules
from torchlint.engine.cache import Cache
from torchlint.engine.check import check_file
from torchlint.engine.results import FileResults, Result
from torchlint.engine.settings import Settings
from torchlint.engine.statements import statement_at, text_row
from torchlint.findings import Finding
from torchlint.syntax.parse import ParsedFile


class _WatchedProject(Project):
    """Lets the cache see each file before it is parsed."""

    def __init__(self, cache: Cache) -> None:
        super().__init__()
        self._cache = cache

    def load(self, path: Path) -> ParsedFile:
        self._cache.look_at(str(path))
        return super().load(path)


class Checker:
    def __init__(self, cache: Cache | None = None) -> None:
        self._cache = cache
        self._project = _WatchedProject(cache) if cache else Project()
        all_rules()

    def check(self, path: Path, settings: Settings) -> FileResults:
        """An internal error comes back as `error`, so that the other files are still checked."""
        try:
            return self._check(self._project.load(path), settings)
        except Exception:
            import traceback

            return FileResults(path, settings, error=traceback.format_exc(limit=-12))

    def check_unsaved(self, parsed: ParsedFile, settings: Settings) -> FileResults:
        """From now on this content hides the file on disk, and nothing more is cached."""
        self._cache = None
        self._project.overlays[parsed.source.path] = parsed
        return self.check(parsed.source.path, settings)

    def _check(self, parsed: ParsedFile, settings: Settings) -> FileResults:
        path = parsed.source.path
        analysis = check_file(self._project, parsed, settings)
        read = {path: parsed, **analysis.finder.read}
        results = tuple(in_context(parsed, finding) for finding in analysis.findings)
        checked = FileResults(path, settings, results, tuple(map(str, read)))
        # Any other problem may be the machine's, and gone next time.
        is_lasting = all(p.code == "syntax-error" for file in read.values() for p in file.problems)
        if self._cache and is_lasting:
            self._cache.put(checked, analysis.finder.probed)
        return checked


def in_context(file: ParsedFile, finding: Finding) -> Result:
    first = text_row(file.source, finding.span) - 1
    height = finding.span.end.row - finding.span.start.row + 1
    lines = tuple(line.rstrip("\r\n") for line in file.source.lines[first : first + height])
    statement = statement_at(file, finding.span)
    return Result(finding, lines, statement.scope, statement.text(file.source))
