"""What the operations behind a tensor did to its values."""

from torchlint.analysis.run import Run
from torchlint.pytorch.autograd.overwrites import overwrites
from torchlint.pytorch.events import OperationApplied
from torchlint.pytorch.tensor import Tensor

# Conversions that may return the tensor itself.
MAY_RETURN_INPUT = frozenset(
    {"to", "cuda", "cpu", "float", "double", "half", "type", "type_as", "contiguous", "as_tensor"}
)
# These rearrange, select or convert values, and leave each as it is.
_KEEPING = frozenset(
    {
        *("view", "view_as", "reshape", "reshape_as", "flatten", "squeeze", "unsqueeze"),
        *("permute", "transpose", "t", "contiguous", "clone", "getitem"),
        *("to", "cuda", "cpu", "float", "double", "type", "type_as", "cat", "stack", "<either>"),
    }
)
_MOST_TRACED = 40
LOGIT_MAKERS = frozenset({"linear", "bilinear", "conv1d", "conv2d", "conv3d"})


def prediction(event: OperationApplied, run: Run) -> Tensor | None:
    value = run.resolve(event.call.argument(0, "input"))
    return value if isinstance(value, Tensor) else None


def makers(run: Run, tensor: Tensor | None) -> dict[str, Tensor]:
    """By name, the operations that made its values on all paths. Empty if some are unknown."""
    found: dict[str, Tensor] = {}
    pending = [tensor]
    for _ in range(_MOST_TRACED):
        if not pending:
            return found
        current = pending.pop()
        if current is None or current.producer is None or overwrites(run, current):
            break
        name, inputs = current.producer.name, current.producer.inputs
        if name not in _KEEPING:
            found.setdefault(name, current)
        else:
            pending += (inputs if name in ("cat", "stack", "<either>") else inputs[:1]) or [None]
    return {}
