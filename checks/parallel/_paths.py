"""Comparing the conditions under which two things happened."""

from torchlint.analysis.heap import Belief
from torchlint.analysis.run import Run

Assumptions = dict[object, bool]


def assumptions(run: Run) -> Assumptions:
    """Each condition that the current path has settled, to compare with another path later."""
    slots = run.logic.assumed.slots
    return {test: bool(held.content) for test, held in slots.items() if isinstance(held, Belief)}


def are_exclusive(one: Assumptions, other: Assumptions) -> bool:
    return any(other.get(test) is (not holds) for test, holds in one.items())
