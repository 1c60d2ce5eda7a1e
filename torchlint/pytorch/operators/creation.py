"""Tensors made from sizes."""

from __future__ import annotations

from torchlint.analysis.calls import Call
from torchlint.analysis.containers import ListValue, TupleValue
from torchlint.analysis.values import FALSE, NONE, Unknown, Value
from torchlint.pytorch.devices import as_device, default_device
from torchlint.pytorch.dtypes import dtype_named
from torchlint.pytorch.operations import operation
from torchlint.pytorch.parameters import size_of
from torchlint.pytorch.tensor import Tensor


@operation("torch.zeros", "torch.ones", "torch.empty", "torch.rand", "torch.randn")
def filled(
    call: Call,
    *size: Value,
    dtype: Value = NONE,
    device: Value = NONE,
    requires_grad: Value = FALSE,
) -> Value:
    is_sequence = len(size) == 1 and isinstance(size[0], TupleValue | ListValue | Unknown)
    dimensions = size[0].elements(call.run).known if is_sequence else size
    return Tensor(
        shape=None if dimensions is None else tuple(map(size_of, dimensions)),
        dtype="float32" if dtype == NONE else dtype_named(dtype),
        device=default_device(call.run) if device == NONE else as_device(device),
        requires_grad=call.run.decide(requires_grad),
        strides=(),
    )
