"""What tensors and modules tell the rules. Other families keep their events beside them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchlint.analysis.events import Event, Named

if TYPE_CHECKING:
    from torchlint.analysis.calls import Call
    from torchlint.analysis.instances import Instance
    from torchlint.analysis.values import Value
    from torchlint.pytorch.devices import Device
    from torchlint.pytorch.failures import Failure
    from torchlint.pytorch.modules import ModuleCall
    from torchlint.pytorch.tensor import Tensor


@dataclass(slots=True)
class OperationApplied(Named):
    """A tensor operation has succeeded, or may have. Its topic is its short name: `softmax`."""

    call: Call
    inputs: tuple[Tensor, ...]
    result: Value
    in_place: bool


@dataclass(slots=True)
class TensorOverwritten(Event):
    """An operation in place has succeeded, or may have."""

    tensor: Tensor
    call: Call


@dataclass(slots=True)
class OperationFailed(Event):
    """A tensor operation raises. Its topic is the name of the rule that the failure is for."""

    operation: str
    call: Call
    failure: Failure
    # The layer of torch that was applying it, if any.
    layer: ModuleCall | None

    @property
    def topic(self) -> str:
        return self.failure.rule


@dataclass(slots=True)
class ModuleCalled(Named):
    """A module is about to run its `forward`. The topic is `inner` within another, else `outer`."""

    called: ModuleCall


@dataclass(slots=True)
class ModuleReturned(Named):
    called: ModuleCall
    result: Value


@dataclass(slots=True)
class ForwardMissing(Event):
    called: ModuleCall


@dataclass(slots=True)
class ModuleMoving(Event):
    """A module, or an unknown that is used as one, is about to move to `device`."""

    module: Value
    device: Device
    method: str
    call: Call


@dataclass(slots=True)
class ModeSet(Event):
    """`train()` or `eval()` was called."""

    module: Instance
    training: bool | None
    call: Call
