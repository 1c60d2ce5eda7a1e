from collections.abc import Iterator

from torchlint.analysis.run import Run
from torchlint.checks.rule import Note, Report, Rule
from torchlint.findings import Severity
from torchlint.pytorch.events import OperationFailed

rule = Rule(
    __name__,
    Severity.ERROR,
    summary="The last dimension of the input differs from a Linear layer's `in_features`.",
    why="""
        A Linear layer multiplies the last dimension of its input by a weight of a fixed width.
        After convolutions and pooling, that width depends on the size of the image.
    """,
    remedy="Build the layer with the number of features that it receives, or resize the input.",
    when_to_ignore="Code that torchlint cannot follow replaces the layer or its weight first.",
    bad="""
        import torch
        from torch import nn

        head = nn.Linear(400, 120)
        head(torch.randn(64, 576))
    """,
    good="""
        import torch
        from torch import nn

        head = nn.Linear(576, 120)
        head(torch.randn(64, 576))
    """,
    errors=["RuntimeError: mat1 and mat2 shapes cannot be multiplied (64x576 and 400x120)"],
)


@rule.on(OperationFailed, rule.name)
def report(event: OperationFailed, run: Run) -> Iterator[Report]:
    failure, layer = event.failure, event.layer
    name = layer.name if layer else event.operation
    yield Report(
        event.call.site,
        f"`{name}` {failure.message}",
        label=f"the input is {failure.tensors[0]}",
        notes=[Note(layer.module.origin if layer else None, f"`{name}` is built here")],
        raises=failure.raises,
    )
