from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.choices import options
from torchlint.analysis.events import (
    AttributeRead,
    AttributeStored,
    Constructed,
    EntryFinished,
    ExternalCalled,
)
from torchlint.analysis.facts import Fact, has_escaped
from torchlint.analysis.instances import Instance
from torchlint.analysis.run import Run
from torchlint.analysis.sites import Site
from torchlint.analysis.values import Entity, Value
from torchlint.checks.modules._context import conditions_since, running_forward, short_name
from torchlint.checks.modules._move_to_init import move_to_init
from torchlint.checks.rule import Report, Rule
from torchlint.findings import Fix, Severity
from torchlint.pytorch.module_parts import ParametersConsumed
from torchlint.pytorch.modules import is_module, own_tensors, walk
from torchlint.pytorch.state_dicts import StateDictLoaded
from torchlint.pytorch.tensor import PARAMETER, Tensor

rule = Rule(
    __name__,
    Severity.WARNING,
    summary="A layer with weights is built in `forward`, so it is never trained.",
    why="""
        Each call of `forward` builds the layer anew, with new random weights. The optimizer never
        sees them, `state_dict()` does not save them, and `model.to(device)` leaves them on the CPU.
        On a CPU nothing fails: the model only learns badly.
    """,
    remedy="""
        Build the layer once, in `__init__`. If its size depends on the input, use a lazy layer such
        as `nn.LazyLinear`.
    """,
    when_to_ignore="You want a new random projection at each call.",
    bad="""
        import torch
        from torch import nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Linear(4, 8)

            def forward(self, x):
                return nn.Linear(8, 2)(self.body(x))

        net = Net()
    """,
    good="""
        import torch
        from torch import nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Linear(4, 8)
                self.head = nn.Linear(8, 2)

            def forward(self, x):
                return self.head(self.body(x))

        net = Net()
    """,
    errors=[
        "RuntimeError: Expected all tensors to be on the same device, but found at least two "
        "devices, cpu and cuda:0! (when checking argument for argument mat1 in method "
        "wrapper_CUDA_addmm)"
    ],
    shown_by="harm",
    fix="""
        Moves the layer to the end of `__init__`, where its arguments allow. Unsafe: the model gains
        parameters, which older checkpoints lack.
    """,
)

_RANDOM = (
    "uniform_",
    "normal_",
    "trunc_normal_",
    "orthogonal_",
    "xavier_uniform_",
    "xavier_normal_",
    "kaiming_uniform_",
    "kaiming_normal_",
)


@dataclass(eq=False)
class _Built:
    """What happens to it later in the entry point decides whether it is reported."""

    value: Entity
    kind: str
    site: Site
    owner: Value | None
    is_guarded: bool
    fix: Fix | None
    is_stored: bool = False
    # The code sets, loads or trains its weights itself.
    is_managed: bool = False


class _AllBuilt(list[_Built]):
    pass


_PART_OF: Fact[_Built | None] = Fact(None)


def _note(run: Run, value: Entity, kind: str, site: Site, parts: list[Entity]) -> None:
    forward = running_forward(run)
    if forward is not None:
        is_guarded = any(test != "self.training" for test in conditions_since(run, forward))
        fix = move_to_init(run, forward, site, kind)
        built = _Built(value, kind, site, forward.receiver, is_guarded, fix)
        run.scratch(_AllBuilt).append(built)
        for part in parts:
            _PART_OF.set(run, part, built)


def _built_with(run: Run, value: Value) -> list[_Built]:
    entities = (option for option in options(value) if isinstance(option, Entity))
    return [built for entity in entities for built in _PART_OF.possible(run, entity) if built]


@rule.on(Constructed)
def layer_built(event: Constructed, run: Run) -> None:
    layer = event.instance
    if is_module(layer) and running_forward(run):
        parts: list[Entity] = [part for _, part in walk(run, layer) if part.born >= layer.born]
        weights = [
            tensor
            for _, part in walk(run, layer)
            for name, tensor in own_tensors(run, part)
            if tensor.born > layer.born
            and (name == "running_mean" or (tensor.cls is PARAMETER and _is_trainable(tensor)))
        ]
        if weights:
            _note(run, layer, short_name(layer), event.call.site, [*parts, *weights])


def _is_trainable(parameter: Tensor) -> bool:
    return parameter.requires_grad is not False


@rule.on(ExternalCalled, PARAMETER.name)
def parameter_built(event: ExternalCalled, run: Run) -> None:
    if isinstance(event.result, Tensor) and event.result.requires_grad:
        _note(run, event.result, "Parameter", event.call.site, [event.result])


def _set_managed(run: Run, value: Value, is_managed: bool = True) -> None:
    for built in _built_with(run, value):
        built.is_managed = is_managed


@rule.on(AttributeRead, "weight", "running_mean")
def weight_read(event: AttributeRead, run: Run) -> None:
    _set_managed(run, event.owner)


@rule.on(ExternalCalled, *(f"torch.nn.init.{name}" for name in _RANDOM))
def weight_randomised(event: ExternalCalled, run: Run) -> None:
    _set_managed(run, event.call.argument(0, "tensor"), False)


@rule.on(StateDictLoaded)
def weights_loaded(event: StateDictLoaded, run: Run) -> None:
    _set_managed(run, event.target)


@rule.on(ParametersConsumed)
def weights_listed(event: ParametersConsumed, run: Run) -> None:
    _set_managed(run, event.parameters.owner)


@rule.on(AttributeStored)
def stored(event: AttributeStored, run: Run) -> None:
    if _AllBuilt in run.entry.scratch:
        for built in _built_with(run, event.value):
            built.is_stored = True
            # A kernel handed to another layer, which only takes a Parameter.
            built.is_managed |= built.kind == "Parameter" and event.owner is not built.owner
        if event.name in ("weight", "running_mean"):
            _set_managed(run, event.owner)


@rule.on(EntryFinished)
def report(event: EntryFinished, run: Run) -> Iterator[Report]:
    for built in run.entry.scratch.get(_AllBuilt, ()):
        if built.is_managed or (built.is_guarded and _is_kept(built)):
            continue
        what = "a new value" if built.kind == "Parameter" else "new weights"
        owner = short_name(built.owner) if isinstance(built.owner, Instance) else "the module"
        yield Report(
            built.site,
            f"`{built.kind}` is built each time `{owner}.forward` runs, so it is never trained",
            label=f"{what} at every call",
            help="build it once in `__init__`, and keep it on `self`",
            fix=None if built.is_stored else built.fix,
        )


def _is_kept(built: _Built) -> bool:
    if built.is_stored or has_escaped(built.value):
        return True
    pending, seen = [built.owner] if built.owner else [], set()
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            pending += value.references()
    return id(built.value) in seen
