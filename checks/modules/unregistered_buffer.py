from collections.abc import Iterator

from torchlint.analysis.run import Run
from torchlint.checks.rule import Note, Report, Rule
from torchlint.findings import Severity
from torchlint.pytorch.devices import CPU
from torchlint.pytorch.events import OperationFailed
from torchlint.pytorch.plain_tensors import plain_attribute

rule = Rule(
    __name__,
    Severity.WARNING,
    summary="A plain tensor attribute stays on the CPU when its model is moved.",
    why="""
        `model.to(device)` moves parameters and buffers. A tensor that is only assigned to `self` is
        neither, so it stays behind, and `forward` fails on a GPU where it meets the input.
    """,
    remedy="""
        Register it with `self.register_buffer(name, tensor)`. Add `persistent=False` to keep it out
        of checkpoints.
    """,
    when_to_ignore="The model only ever runs on the CPU.",
    bad="""
        import torch
        from torch import nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.mean = torch.zeros(4)

            def forward(self, x):
                return x - self.mean

        device = "cuda" if torch.cuda.is_available() else "cpu"
        net = Net().to(device)
        net(torch.ones(4, device=device))
    """,
    good="""
        import torch
        from torch import nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("mean", torch.zeros(4))

            def forward(self, x):
                return x - self.mean

        device = "cuda" if torch.cuda.is_available() else "cpu"
        net = Net().to(device)
        net(torch.ones(4, device=device))
    """,
    errors=[
        "RuntimeError: Expected all tensors to be on the same device, but found at least two "
        "devices, cuda:0 and cpu!"
    ],
    shown_by="gpu",
)


@rule.on(OperationFailed, "device-mismatch")
def check(event: OperationFailed, run: Run) -> Iterator[Report]:
    for tensor in event.failure.tensors:
        if tensor.device == CPU and (plain := plain_attribute(run, tensor)) is not None:
            yield Report(
                event.call.site,
                f"`self.{plain.name}` is not a buffer, so it stays on the CPU when the model moves",
                label="it meets a tensor that has moved",
                notes=[Note(plain.tensor.origin, "it is made here")],
                help=f'use `self.register_buffer("{plain.name}", ...)`',
                raises="RuntimeError",
            )
            return
