"""Chooses the fixes that can be applied together."""

from __future__ import annotations

from collections.abc import Iterable

from torchlint.findings import Edit, Finding


def is_fixable(finding: Finding, *, unsafe: bool) -> bool:
    return finding.fix is not None and (unsafe or finding.fix.safe)


def choose_fixes(
    findings: Iterable[Finding], *, unsafe: bool = False
) -> tuple[list[Finding], list[Edit]]:
    """The findings of one file that get fixed, and their edits, in order and without overlap.

    A fix is taken whole or not at all. An edit that several share, such as an import, comes once.
    """
    fixed: list[Finding] = []
    edits: list[Edit] = []
    for finding in findings:
        if finding.fix and is_fixable(finding, unsafe=unsafe):
            new = [edit for edit in finding.fix.edits if edit not in edits]
            if not any(_collide(edit, taken) for edit in new for taken in edits):
                fixed.append(finding)
                edits += new
    return fixed, sorted(edits, key=lambda e: (e.span.cell or 0, e.span.start, e.span.end))


def _collide(first: Edit, second: Edit) -> bool:
    """Two edits that start at one place collide too, since their order would be a guess."""
    a, b = first.span, second.span
    return a.cell == b.cell and (a.start == b.start or (a.start < b.end and b.start < a.end))
