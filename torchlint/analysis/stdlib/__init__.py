"""Models of Python's built-ins and standard library. Importing this registers them."""

from torchlint.analysis.stdlib import (
    arguments,
    collections,
    iteration,
    objects,
    records,
    scalars,
    wrappers,
)

__all__ = ["arguments", "collections", "iteration", "objects", "records", "scalars", "wrappers"]
