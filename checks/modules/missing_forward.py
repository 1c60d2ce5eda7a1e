from collections.abc import Iterator

from torchlint.analysis.classes import ClassValue
from torchlint.analysis.instances import Instance
from torchlint.analysis.run import Run
from torchlint.analysis.sites import Site
from torchlint.checks._spelling import nearest
from torchlint.checks.modules._context import short_name
from torchlint.checks.rule import Note, Report, Rule
from torchlint.findings import Severity
from torchlint.pytorch.events import ForwardMissing
from torchlint.syntax.bindings import definitions

rule = Rule(
    __name__,
    Severity.ERROR,
    summary="A module is called, but has no `forward`.",
    why="""
        Calling a module runs its `forward`. The method is usually misspelt, or indented so that it
        is not part of the class. `ModuleList` and `ModuleDict` only hold layers, and have none.
    """,
    remedy="Define `forward` in the class. Loop over a `ModuleList`, or use `nn.Sequential`.",
    when_to_ignore="Code that torchlint cannot see adds `forward` to the class.",
    bad="""
        import torch
        from torch import nn

        class Net(nn.Module):
            def foward(self, x):
                return x

        Net()(torch.ones(2))
    """,
    good="""
        import torch
        from torch import nn

        class Net(nn.Module):
            def forward(self, x):
                return x

        Net()(torch.ones(2))
    """,
    errors=[
        'NotImplementedError: Module [Net] is missing the required "forward" function',
        'NotImplementedError: Module [ModuleList] is missing the required "forward" function',
        "TypeError: _forward_unimplemented() got an unexpected keyword argument",
    ],
)


@rule.on(ForwardMissing)
def check(event: ForwardMissing, run: Run) -> Iterator[Report]:
    called = event.called
    note, remedy = _cause(called.module)
    yield Report(
        called.call.site,
        f"`{called.name}` is called, but `{short_name(called.module)}` has no `forward`",
        notes=[note],
        help=remedy,
        raises="NotImplementedError",
    )


def _cause(module: Instance) -> tuple[Note, str]:
    built = Note(module.origin, "it is built here")
    cls = module.cls
    if not isinstance(cls, ClassValue):
        return built, "it only holds layers: loop over them, or use `nn.Sequential`"
    source = cls.body.file.source
    methods = {method.name: method for method in cls.methods()}
    if (meant := nearest("forward", methods)) is not None:
        note = Note(Site(source, methods[meant]), f"the class defines `{meant}`")
        return note, f"rename `{meant}` to `forward`"
    inside = [inner for method in methods.values() for inner in definitions(method)]
    after = [d for d in definitions(cls.body.file.tree) if d.lineno > cls.node.lineno][:1]
    for stray in (*inside, *after):
        if stray.name == "forward":
            note = Note(Site(source, stray), "this `forward` is not a method of the class")
            return note, "indent `forward` as far as `__init__`"
    return built, f"define `forward` in `{cls.name}`"
