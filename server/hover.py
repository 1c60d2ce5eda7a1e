"""The hover: what a finding means, and what is known of a tensor."""

from __future__ import annotations

import re

from lsprotocol import types

from torchlint.checks import all_rules
from torchlint.engine.catalogue import FILE_FINDINGS
from torchlint.engine.explain import brief, escape
from torchlint.engine.shapes import Assignment
from torchlint.findings import Finding
from torchlint.server.steady import View
from torchlint.syntax.source import Span

_CODE_OR_WORD = re.compile(r"(?P<code>`[^`\r\n]+`)(?!`)|`+|[^`\s]+")


def hover_at(view: View, point: Span) -> types.Hover | None:
    def is_here(span: Span) -> bool:
        return span.cell == point.cell and span.start <= point.start < span.end

    parts = [(a.span, _shape(a)) for a in view.result.assignments if is_here(a.span)]
    parts = sorted((part for part in parts if part[1]), key=lambda part: part[0].end)[:1]
    parts += [(f.span, _explanation(f)) for f in view.findings if is_here(f.span)]
    if not parts:
        return None
    markdown = "\n\n---\n\n".join(dict.fromkeys(text for _, text in parts))
    return types.Hover(
        types.MarkupContent(types.MarkupKind.Markdown, markdown),
        view.result.document.texts[point.cell].range(parts[0][0]),
    )


def _prose(text: str) -> str:
    """A message in Markdown. Its `code` stays code, and nothing else in it is markup."""
    return _CODE_OR_WORD.sub(lambda part: part["code"] or escape(part[0]), " ".join(text.split()))


def _explanation(finding: Finding) -> str:
    """The editor shows the message itself."""
    rule = all_rules().get(finding.code)
    general = brief(rule) if rule else f"**{finding.code}**: {FILE_FINDINGS[finding.code]}"
    return f"**Help:** {_prose(finding.help)}\n\n{general}" if finding.help else general


def _shape(found: Assignment) -> str:
    """Empty for a value that may not be a tensor at all, and of which nothing can be said."""
    known = found.type
    if found.callers_disagree:
        shown = f"`{found.name}` is, by turns, " + ", ".join(f"`{v}`" for v in found.variants)
    elif known.shape is not None:
        shown = f"`{found.name}: {known}`"
    elif found.is_tensor or found.reason:
        because = f": {found.reason}" if found.reason else ""
        return _prose(
            f"The shape of `{found.name}` is unknown{because}. An `assert` on its shape, "
            "or a jaxtyping annotation, tells torchlint."
        )
    else:
        return ""
    return _prose(shown + (f" on {known.device}" if known.device else ""))
