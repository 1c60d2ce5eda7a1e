"""Broadcasting, for the losses and attention."""

from __future__ import annotations

from itertools import zip_longest
from typing import TYPE_CHECKING

from torchlint.analysis import sizes
from torchlint.pytorch.failures import Failure, conflict
from torchlint.pytorch.layers.inputs import listed
from torchlint.pytorch.tensor import Shape, Tensor

if TYPE_CHECKING:
    from torchlint.analysis.run import Run


def broadcast_shapes(run: Run, first: Shape, second: Shape, *tensors: Tensor) -> Shape:
    result = []
    for a, b in zip_longest(reversed(first), reversed(second), fillvalue=1):
        if conflict(run, a, b) and conflict(run, a, 1) and conflict(run, b, 1):
            raise Failure(f"cannot broadcast {listed(first)} with {listed(second)}", *tensors)
        known = [size for size in (a, b) if isinstance(size, int) and size != 1]
        result.append(b if a in (1, b) else a if b == 1 else known[0] if known else sizes.fresh())
    return tuple(reversed(result))
