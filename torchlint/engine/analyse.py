"""Runs the interpreter over one file, and turns what the rules report into findings."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from torchlint import pytorch
from torchlint.analysis import entries
from torchlint.analysis.events import Event
from torchlint.analysis.project import Finder, Project
from torchlint.analysis.run import Alternative, Observer, Observers
from torchlint.analysis.sites import Site
from torchlint.analysis.stack import with_room
from torchlint.checks.rule import Report, Rule
from torchlint.findings import Finding, Related, Severity
from torchlint.pytorch.version import Version
from torchlint.syntax.parse import ParsedFile
from torchlint.syntax.source import Span

_MOST_CALLERS_SHOWN = 3
# These frameworks borrow torch's names, and give them other rules.
_LOOKALIKE = re.compile(
    r"(?m)^(import|from) (paddle|jittor|oneflow|mindspore|megengine|tinygrad)\b"
)
_TORCH = re.compile(r"(import|from) torch")


@dataclass(frozen=True)
class Request:
    """How to analyse a file. `observers` see the events too, as the shape hints do."""

    rules: Sequence[Rule]
    torch_version: Version | None = None
    roots: Sequence[Path] = ()
    observers: Sequence[tuple[type[Event], Observer]] = ()


@dataclass(frozen=True)
class Analysis:
    """`read` holds the files that the result depends on, and `probed` whether paths existed."""

    findings: list[Finding]
    read: dict[Path, ParsedFile]
    probed: dict[Path, bool]


def analyse(project: Project, file: ParsedFile, request: Request) -> Analysis:
    """The findings that stand in this file, before suppression and severity settings."""
    finder = Finder(project, request.roots)
    if _LOOKALIKE.search(file.source.text) and not _TORCH.search(file.source.text):
        return Analysis([], {file.source.path: file}, finder.probed)
    collected = _collect(finder, file, request)
    own: dict[Path, set[tuple[str, Span]]] = {}

    def is_reported_elsewhere(finding: Finding, cause: Site) -> bool:
        path = cause.source.path
        if path == file.source.path:
            return False
        if path not in own:
            alone = _collect(finder, finder.load(path), replace(request, observers=()))
            own[path] = {(other.code, other.span) for other, _ in alone}
        return (finding.code, cause.span) in own[path]

    findings: dict[tuple[str, Span], Finding] = {}
    for finding, cause in collected:
        earlier = findings.get((finding.code, finding.span))
        is_news = earlier is None or finding.severity.rank > earlier.severity.rank
        if is_news and not is_reported_elsewhere(finding, cause):
            findings[finding.code, finding.span] = finding
    return Analysis(sorted(findings.values(), key=lambda f: f.order), finder.read, finder.probed)


def _collect(finder: Finder, file: ParsedFile, request: Request) -> list[tuple[Finding, Site]]:
    """Each finding with the deepest site of its failure, in whichever file."""
    found: dict[object, tuple[Finding, Site]] = {}
    failing: dict[object, set[tuple[Alternative, ...]]] = defaultdict(set)

    def keep(rule: Rule | None, reports: Iterable[Report]) -> None:
        if rule is None:
            return
        for report in reports:
            run.reuse.spoil()
            if not (report.raises and run.expects(report.raises)):
                finding = _place(file, rule, report)
                if finding is not None:
                    if report.severity is None and rule.severity is Severity.ERROR:
                        paths = failing[rule, finding.span, report.site.node]
                        if not _fails_for_all(paths, run.alternatives):
                            finding = replace(finding, severity=Severity.WARNING)
                    key = (rule, finding.span, finding.severity, report.site.node)
                    found.setdefault(key, (finding, report.site))

    pytorch.load()
    others = tuple((event, (), observe) for event, observe in request.observers)
    observers = by_topic(others, request.rules) if others else _of_rules(tuple(request.rules))
    run = entries.start(file, finder, observers, {"torch_version": request.torch_version})
    run.on_answer = keep
    with_room(lambda: entries.run_file(run))
    return list(found.values())


def _fails_for_all(failing: set[tuple[Alternative, ...]], path: tuple[Alternative, ...]) -> bool:
    """Notes that a path fails, and tells whether every option of each value on it now has."""
    while path:
        failing.add(path)
        path, last = path[:-1], path[-1]
        if any((*path, last._replace(position=i)) not in failing for i in range(last.options)):
            return False
    return True


@lru_cache(maxsize=8)
def _of_rules(rules: tuple[Rule, ...]) -> Observers:
    return by_topic((), rules)


def by_topic(
    subscriptions: Iterable[tuple[type[Event], Sequence[str], Observer]], rules: Iterable[Rule] = ()
) -> Observers:
    """A topic's list also holds the observers of all topics, so that one lookup finds them."""
    owned = [(each, rule) for rule in rules for each in rule.subscriptions]
    table: dict[type[Event], dict[str | None, list[tuple[Observer, object]]]] = defaultdict(dict)
    for (event, topics, observer), owner in (*owned, *((each, None) for each in subscriptions)):
        for topic in topics or (None,):
            table[event].setdefault(topic, []).append((observer, owner))
    for observers in table.values():
        for topic, listeners in observers.items():
            listeners += observers.get(None, ()) if topic is not None else ()
    return dict(table)


def _place(file: ParsedFile, rule: Rule, report: Report) -> Finding | None:
    """At the deepest point of the call chain that is inside the file."""
    chain = list(report.site.chain())
    depth = next((i for i, site in enumerate(chain) if site.source is file.source), None)
    if depth is None:
        return None
    site = chain[depth]
    related = [_related(note.site, note.message) for note in report.notes if note.site]
    if depth:
        related.insert(0, _related(report.site, f"it happens at `{report.site.text}`"))
    callers = chain[depth + 1 :]
    if len(callers) > _MOST_CALLERS_SHOWN:
        callers = [*callers[: _MOST_CALLERS_SHOWN - 1], callers[-1]]
    shown = {(note.path, note.span) for note in related} | {(site.source.path, site.span)}
    for caller in callers:
        if (caller.source.path, caller.span) not in shown:
            shown.add((caller.source.path, caller.span))
            related.append(_related(caller, f"reached from `{caller.text}`"))
    return Finding(
        code=rule.name,
        severity=report.severity or rule.severity,
        message=report.message,
        path=file.source.path,
        span=site.span,
        help=report.help,
        label="" if depth else report.label,
        related=tuple(related),
        fix=None if depth else report.fix,
    )


def _related(site: Site, message: str) -> Related:
    return Related(message, site.source.path, site.span)
