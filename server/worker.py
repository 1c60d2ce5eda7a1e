"""The one thread on which the analysis runs, so that the event loop stays free."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# The analysis recurses deeply, and a thread's default stack can be as small as 128 KiB.
_STACK_BYTES = 256 * 2**20 - 2**16


class Worker:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "analysis")
        usual = threading.stack_size(_STACK_BYTES)
        try:
            # The first job starts the thread.
            self._executor.submit(int)
        finally:
            threading.stack_size(usual)

    async def run(self, job: Callable[[], T]) -> T:
        """Jobs run in order. Cancelling the caller drops a job that has not begun."""
        return await asyncio.wrap_future(self._executor.submit(job))
