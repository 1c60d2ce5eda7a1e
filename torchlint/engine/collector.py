"""Tunes the garbage collector, in a process that does nothing but check files.

Syntax trees are many and long-lived, so the default thresholds would scan them again and again
for nothing. Each part of an analysis leaves cycles, and they are all dead when it ends.
"""

import gc

# Within one part, the collector runs only if this many objects pile up.
_WITHIN_A_PART = 400_000
_BETWEEN_PARTS = 5_000
_SWEEPS_TO_A_FULL_ONE = 250


def tune() -> None:
    """To be called before the rules are imported, and again after, to set them aside."""
    gc.freeze()
    gc.set_threshold(_WITHIN_A_PART, 2 * _SWEEPS_TO_A_FULL_ONE, 1)


def sweep() -> None:
    """To be called between files."""
    if gc.get_count()[1] >= _SWEEPS_TO_A_FULL_ONE:
        gc.collect()


def sweep_part() -> None:
    """To be called between the parts of a file, while their garbage is in the processor's cache."""
    if gc.get_count()[0] > _BETWEEN_PARTS:
        gc.collect(0)
