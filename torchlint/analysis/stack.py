"""Room on Python's stack for an interpreter that recurses deeply."""

import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Following one call takes a dozen of Python's frames.
_RECURSION_LIMIT = 20_000
_WORDS = 2**17


def with_room(action: Callable[[], T]) -> T:
    """CPython maps memory for its frames 16 KiB at a time, and unmaps it on each return.

    That took a sixth of the analysis. It rounds a larger frame up to a power of two, so this
    frame of just over 1 MiB leaves as much again for those above it.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    return action()


with_room.__code__ = with_room.__code__.replace(co_stacksize=_WORDS)
