"""Places in the program as it runs."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.syntax.source import Node, Source, Span

_LONGEST_QUOTE = 60


class Site:
    """A node, and the chain of calls that reached it."""

    __slots__ = ("caller", "node", "source")

    def __init__(self, source: Source, node: Node, caller: Site | None = None) -> None:
        self.source = source
        self.node = node
        self.caller = caller

    def at(self, node: Node) -> Site:
        """Another node of the same frame."""
        return Site(self.source, node, self.caller)

    def chain(self) -> Iterator[Site]:
        """This site, then its callers outward."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.caller

    @property
    def span(self) -> Span:
        return self.source.span(self.node)

    @property
    def text(self) -> str:
        """The user's code on one short line, to quote in a message."""
        text = " ".join(self.source.segment(self.node).split())
        return text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "..."
