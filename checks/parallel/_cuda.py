"""Noticing that code uses a GPU."""

from collections.abc import Callable

from torchlint.analysis.calls import Call
from torchlint.analysis.events import ExternalCalled, UnknownMethodCalled
from torchlint.analysis.run import Run
from torchlint.analysis.values import NONE, Value
from torchlint.checks.rule import Reports, Rule
from torchlint.pytorch.devices import as_device
from torchlint.pytorch.events import ModuleMoving

_NEED_A_CONTEXT = frozenset(
    f"torch.cuda.{name}"
    for name in (
        *("init", "set_device", "current_device", "get_device_name", "get_device_properties"),
        *("get_device_capability", "synchronize", "current_stream", "mem_get_info"),
        *("FloatTensor", "LongTensor", "HalfTensor", "ByteTensor"),
    )
)


def on_cuda_use(rule: Rule, check: Callable[[Call, Run], Reports]) -> None:
    """Subscribes a check to the calls that use a GPU, on machines that have one."""

    def called(event: ExternalCalled | UnknownMethodCalled, run: Run) -> Reports:
        name, call = event.name, event.call
        if name in ("cuda", "torch.Tensor.cuda") or name in _NEED_A_CONTEXT:
            return check(call, run)
        if name in ("to", "torch.Tensor.to"):
            is_cuda = any(map(_is_cuda, (*call.args[:2], call.keywords.get("device", NONE))))
        else:
            is_cuda = "device" in call.keywords and name.startswith("torch.")
            is_cuda = is_cuda and _is_cuda(call.keywords["device"])
        return check(call, run) if is_cuda else None

    def moving(event: ModuleMoving, run: Run) -> Reports:
        return check(event.call, run) if "cuda" in event.device.kinds else None

    rule.on(ExternalCalled)(called)
    rule.on(UnknownMethodCalled, "cuda", "to")(called)
    rule.on(ModuleMoving)(moving)


def _is_cuda(value: Value) -> bool:
    device = as_device(value)
    return device is not None and "cuda" in device.kinds
