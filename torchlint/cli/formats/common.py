"""What several formats share."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchlint.cli.terminal import printable
from torchlint.corpus import discussions_for
from torchlint.engine.files import absolute, shown
from torchlint.engine.results import FileResults, Result, essence
from torchlint.findings import Finding, Related
from torchlint.syntax.source import Position, Span

_TOP = Span(Position(1, 1), Position(1, 1))


def findings_in(checked: Iterable[FileResults]) -> list[Finding]:
    return [result.finding for each in checked for result in each.results]


def place(path: Path, span: Span, *, column: bool = True) -> str:
    """`model.py:3:7`, or `train.ipynb:cell 2:3:7`."""
    name = printable(shown(path))
    # At the start of a line, a CI runner would take these for a command.
    name = f"./{name}" if name.lstrip().startswith("::") else name
    cell = "" if span.cell is None else f":cell {span.cell}"
    return f"{name}{cell}:{span.start.row}" + (f":{span.start.column}" if column else "")


def span_in_file(span: Span) -> Span:
    """A cell's rows are not the file's, so what knows no cells is pointed at the first line."""
    return span if span.cell is None else _TOP


def headline(finding: Finding | Related) -> str:
    """The message, with the place in a notebook that `span_in_file` loses."""
    span = finding.span
    cell = "" if span.cell is None else f"cell {span.cell}, line {span.start.row}: "
    return cell + printable(finding.message)


def details(finding: Finding) -> list[str]:
    """The notes, the help and the first discussion, as plain lines."""
    lines = [f"note: {place(r.path, r.span, column=False)}: {r.message}" for r in finding.related]
    lines += [f"help: {finding.help}"] if finding.help else []
    lines += [
        f"discussed: {source.url}" for source in discussions_for(finding.code, finding.message)[:1]
    ]
    return [printable(line) for line in lines]


def name_in_checkout(path: Path) -> str:
    """Relative to the checkout of a CI job, which need not be the working folder."""
    checkout = os.environ.get("GITHUB_WORKSPACE") or os.environ.get("CI_PROJECT_DIR")
    if checkout and path.is_relative_to(absolute(checkout)):
        return path.relative_to(absolute(checkout)).as_posix()
    return shown(path)


def with_fingerprints(checked: Iterable[FileResults]) -> Iterator[tuple[Result, str]]:
    """Each is unique in the report, and stays when lines move or are reformatted."""
    copies: Counter[tuple[str, ...]] = Counter()
    for each in checked:
        for result in each.results:
            name = name_in_checkout(each.path)
            key = (name, result.finding.code, result.scope, essence(result.statement))
            copies[key] += 1
            yield result, hashlib.sha256(ascii((key, copies[key])).encode()).hexdigest()[:32]
