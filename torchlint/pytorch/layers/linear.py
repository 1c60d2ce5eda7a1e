"""Dense layers."""

from __future__ import annotations

from torchlint.analysis.calls import Call
from torchlint.analysis.instances import Instance
from torchlint.analysis.values import NONE, TRUE, Value
from torchlint.pytorch.failures import Failure, conflict
from torchlint.pytorch.modules import layer, set_up
from torchlint.pytorch.operations import apply, operation
from torchlint.pytorch.parameters import new_parameter, size_of
from torchlint.pytorch.tensor import Tensor

LINEAR = layer("Linear")


@operation("F.linear")
def linear(call: Call, input: Tensor, weight: Tensor, bias: Value = NONE) -> Value:
    if not input.shape or weight.shape is None or len(weight.shape) != 2:
        return input.like(shape=None)
    received, (produced, expected) = input.shape[-1], weight.shape
    if conflict(call.run, received, expected):
        raise Failure(
            f"expects {expected} features but receives {received}",
            input,
            rule="linear-mismatch",
            sizes=(expected, received),
        )
    return input.like(shape=(*input.shape[:-1], produced))


@LINEAR.method("__init__")
def init_linear(
    call: Call,
    self: Instance,
    in_features: Value,
    out_features: Value,
    bias: Value = TRUE,
    device: Value = NONE,
    dtype: Value = NONE,
) -> Value:
    shape = size_of(out_features), size_of(in_features)
    has_bias = call.run.decide(bias) is not False
    return set_up(
        call,
        self,
        in_features=in_features,
        out_features=out_features,
        weight=new_parameter(call, shape, device, dtype),
        bias=new_parameter(call, shape[:1], device, dtype) if has_bias else NONE,
    )


@LINEAR.method("forward")
def forward_linear(call: Call, self: Instance, input: Value) -> Value:
    weight, bias = (self.attribute(call.run, name) for name in ("weight", "bias"))
    return apply(call, "F.linear", input, weight, bias)
