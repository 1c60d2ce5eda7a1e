"""The one path that every tensor operation takes, so that its model only computes the result.

    @operation("unsqueeze")
    def unsqueeze(call: Call, input: Tensor, dim: Value) -> Value | None: ...

That registers `torch.unsqueeze`, `Tensor.unsqueeze` and `Tensor.unsqueeze_`, where torch has them.
A model raises `Failure` where torch does, and returns None for arguments that it does not know.
Origin, gradient state and events are added here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchlint.analysis.calls import Call
from torchlint.analysis.choices import Choice
from torchlint.analysis.containers import ListValue, TupleValue
from torchlint.analysis.library import LIBRARY, BoundMethod, H, Handler, NativeFunction
from torchlint.analysis.values import NONE, Const, Unknown, Value, constant, tick
from torchlint.pytorch.dtypes import COMPLEX, FLOATING
from torchlint.pytorch.events import OperationApplied, OperationFailed
from torchlint.pytorch.failures import Failure
from torchlint.pytorch.grad_mode import grad_enabled
from torchlint.pytorch.modules import running_layer
from torchlint.pytorch.names import FUNCTIONS, TENSOR_METHODS
from torchlint.pytorch.tensor import TENSOR, Producer, Tensor, tensor_property

if TYPE_CHECKING:
    from torchlint.analysis.run import Run

_DIFFERENTIABLE = frozenset({*FLOATING, *COMPLEX, None})


class Operation(NativeFunction):
    __slots__ = ("differentiable", "overwrites", "short_name")

    def __init__(
        self,
        name: str,
        short_name: str,
        handler: Handler,
        *,
        differentiable: bool = True,
        in_place: bool = False,
    ) -> None:
        super().__init__(name, handler, is_method=True)
        self.short_name = short_name
        self.differentiable = differentiable
        self.overwrites = in_place

    def bind(self, run: Run, instance: Value | None, owner: Value) -> Value:
        return BoundMethod(self, instance) if isinstance(instance, Tensor) else self

    def apply(self, call: Call) -> Value:
        run = call.run
        started = tick()
        try:
            result = self.model.apply(call)
        except Failure as failure:
            run.node = call.site.node
            run.emit(OperationFailed(self.short_name, call, failure, running_layer(run)))
            return Unknown("an operation before it fails")
        operands = [run.resolve(value) for value in (*call.args, *call.keywords.values())]
        inputs = tuple(tensors_in(run, operands))
        in_place = self.overwrites or call.keywords.get("inplace") == Const(True)
        if result is None:
            result = Unknown(f"this use of `{self.short_name}` is not modelled")
        outputs = [tensor for tensor in tensors_in(run, (result,)) if tensor.born > started]
        for output in outputs:
            self._finish(call, output, inputs, operands)
        if in_place and inputs and inputs[0] is operands[0]:
            result = _overwrite(run, inputs[0], result)
        run.emit(OperationApplied(self.short_name, call, inputs, result, in_place))
        return result

    def _finish(
        self, call: Call, output: Tensor, inputs: tuple[Tensor, ...], operands: list[Value]
    ) -> None:
        if output.producer is None and output not in inputs:
            output.origin = call.site
            output.producer = Producer(self.short_name, inputs)
            if output.requires_grad is None:
                tracked = self.differentiable and output.dtype in _DIFFERENTIABLE
                output.initialise(requires_grad=tracked and _tracks(call.run, inputs, operands))


def _tracks(run: Run, inputs: tuple[Tensor, ...], operands: list[Value]) -> bool | None:
    """Whether autograd records an operation on these operands."""
    enabled = grad_enabled(run)
    if enabled is False:
        return False
    needs = [tensor.requires_grad for tensor in inputs]
    if True in needs:
        return enabled
    return None if None in needs or any(_may_hide_tensor(run, v) for v in operands) else False


def _may_hide_tensor(run: Run, value: Value) -> bool:
    if isinstance(value, ListValue | TupleValue):
        known = value.elements(run).known
        return known is None or any(_may_hide_tensor(run, run.resolve(item)) for item in known)
    return isinstance(value, Unknown | Choice)


def _overwrite(run: Run, target: Tensor, result: Value) -> Tensor:
    if not isinstance(result, Tensor):
        target.update(run, shape=None, requires_grad=target.requires_grad or None)
    elif result is not target:
        tracked = target.requires_grad or result.requires_grad
        if result.shape != target.shape:
            target.update(run, shape=result.shape, strides=result.state.strides)
        if tracked != target.requires_grad:
            target.update(run, requires_grad=tracked)
    return target


def tensors_in(run: Run, values: Iterable[Value]) -> Iterator[Tensor]:
    """The tensors among some values, and directly inside their lists and tuples."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, TupleValue):
            yield from tensors_in(run, map(run.resolve, value.items))
        elif isinstance(value, ListValue):
            held = map(run.resolve, value.content(run).values)
            yield from (item for item in held if isinstance(item, Tensor))


def operation(*names: str, differentiable: bool = True) -> Callable[[H], H]:
    """Registers a model under each name.

    A bare name stands for torch's function, method and in-place method of that name. `F.relu` is
    in `torch.nn.functional`, `Tensor.view` is a method only, and other dotted names are whole.
    """

    def register(handler: H) -> H:
        for name in names:
            short = name.rpartition(".")[2]
            for spelling in _spellings(name):
                in_place = spelling.endswith("_") and not spelling.endswith("__")
                LIBRARY.values[spelling] = model = Operation(
                    spelling, short, handler, differentiable=differentiable, in_place=in_place
                )
                if spelling.startswith("torch.Tensor."):
                    TENSOR.members[spelling.rpartition(".")[2]] = model
        return handler

    return register


def _spellings(name: str) -> list[str]:
    if name.startswith("F."):
        return [f"torch.nn.functional.{name[2:]}"]
    if name.startswith("Tensor."):
        return [f"torch.{name}"]
    if "." in name:
        return [name]
    forms = (name, f"{name}_")
    functions = [f"torch.{form}" for form in forms if form in FUNCTIONS]
    return functions + [f"torch.Tensor.{form}" for form in forms if form in TENSOR_METHODS]


def apply(call: Call, name: str, /, *args: Value, **keywords: Value) -> Value:
    """Applies a registered operation, such as `F.linear`, at the place of `call`."""
    model = LIBRARY.values.get(_spellings(name)[0])
    inner = Call(call.run, call.site, args, keywords)
    return model.apply(inner) if isinstance(model, NativeFunction) else Unknown()


@dataclass(frozen=True, slots=True)
class _UnmodelledMethods(Value):
    """Indexed by name, gives a real method of the tensor that has no model."""

    tensor: Tensor

    def item(self, run: Run, index: Value) -> Value:
        name = constant(index, str)
        in_place = name.endswith("_")
        model = Operation(f"torch.Tensor.{name}", name.rstrip("_"), _unknown, in_place=in_place)
        return BoundMethod(model, self.tensor)


def _unknown(call: Call, input: Value = NONE, *args: Value, **keywords: Value) -> None:
    return None


tensor_property("__unmodelled__")(lambda run, tensor: _UnmodelledMethods(tensor))
