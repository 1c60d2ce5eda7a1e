"""A GitLab Code Quality report."""

from __future__ import annotations

import json
from collections.abc import Sequence

from torchlint.cli.formats import common
from torchlint.cli.terminal import Paint
from torchlint.engine.results import FileResults
from torchlint.findings import Finding, Severity

_SEVERITIES = {Severity.ERROR: "critical", Severity.WARNING: "major", Severity.HINT: "minor"}


def render(checked: Sequence[FileResults], paint: Paint) -> str:
    issues = [_issue(r.finding, mark) for r, mark in common.with_fingerprints(checked)]
    return json.dumps(issues, indent=2) + "\n"


def _issue(finding: Finding, fingerprint: str) -> dict[str, object]:
    span = common.span_in_file(finding.span)
    return {
        "description": common.headline(finding),
        "check_name": finding.code,
        "fingerprint": fingerprint,
        "severity": _SEVERITIES[finding.severity],
        "location": {
            "path": common.name_in_checkout(finding.path),
            "lines": {"begin": span.start.row, "end": span.end.row},
        },
    }
