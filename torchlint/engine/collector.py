"""Tunes the garbage collector, in a process that does nothing but check files.

Syntax trees are many and long-lived, so the default thresholds would scan them again and again
for nothing. An analysis leaves cycles, and they are all dead when it ends.
"""

import gc

# Within one file, the collector runs only if this many objects pile up.
_WITHIN_A_FILE = 400_000
_BETWEEN_FILES = 50_000
_SWEEPS_TO_A_FULL_ONE = 20


def tune() -> None:
    """To be called before the rules are imported, and again after, to set them aside."""
    gc.freeze()
    gc.set_threshold(_WITHIN_A_FILE, 2 * _SWEEPS_TO_A_FULL_ONE, 1)


def sweep() -> None:
    """To be called between files."""
    young, sweeps, _ = gc.get_count()
    if young > _BETWEEN_FILES:
        gc.collect(2 if sweeps >= _SWEEPS_TO_A_FULL_ONE else 0)
