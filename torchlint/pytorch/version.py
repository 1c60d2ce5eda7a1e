"""The version of torch that the checked code is for."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchlint.analysis.run import Run

Version = tuple[int, int]


def is_at_least(run: Run, version: Version) -> bool:
    """Without a target version, the newest is assumed."""
    target: Version | None = run.options.get("torch_version")
    return target is None or target >= version
