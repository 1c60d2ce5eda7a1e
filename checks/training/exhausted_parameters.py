import ast
from collections.abc import Iterator

from torchlint.analysis.events import LoopFinished
from torchlint.analysis.facts import Fact
from torchlint.analysis.run import Run
from torchlint.analysis.sites import Site
from torchlint.analysis.values import Entity
from torchlint.checks.rule import Note, Report, Rule
from torchlint.findings import Severity
from torchlint.pytorch.module_parts import ParametersConsumed
from torchlint.pytorch.training.optimizers import GeneratorRunThrough, is_one_shot
from torchlint.pytorch.training.recognition import last_name
from torchlint.syntax.bindings import statements

rule = Rule(
    __name__,
    Severity.WARNING,
    summary="A stored `parameters()` generator is used twice.",
    why="""
        `parameters()` gives a generator, and so do `filter` and `itertools.chain`. It is empty once
        an optimizer or a loop has run through it. Clipping it then clips nothing, a parameter
        group gets no parameters, and a second optimizer raises.
    """,
    remedy="Store `list(model.parameters())`, or call `parameters()` for each use.",
    when_to_ignore="The second use is meant to get nothing.",
    bad="""
        import torch
        from torch import nn

        model = nn.Linear(4, 1)
        parameters = model.parameters()
        optimizer = torch.optim.SGD(parameters, lr=0.1)
        model(torch.ones(8, 4)).sum().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
    """,
    good="""
        import torch
        from torch import nn

        model = nn.Linear(4, 1)
        parameters = list(model.parameters())
        optimizer = torch.optim.SGD(parameters, lr=0.1)
        model(torch.ones(8, 4)).sum().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
    """,
    errors=["ValueError: optimizer got an empty parameter list"],
    shown_by="harm",
)

_EAGER = ("list", "tuple", "set", "sorted")
_EMPTIED: Fact[Site | None] = Fact(None)


@rule.on(GeneratorRunThrough)
def report_use(event: GeneratorRunThrough, run: Run) -> Iterator[Report]:
    yield from _use(run, event.generator, run.here())


@rule.on(ParametersConsumed)
def note_consumed(event: ParametersConsumed, run: Run) -> None:
    """`list(parameters)` and comprehensions run to the end, unlike `next` and `filter`."""
    site = run.here()
    is_comprehension = run.frame.parent is not None and run.frame.returns is None
    if is_comprehension or (
        isinstance(site.node, ast.Call) and last_name(site.node.func) in _EAGER
    ):
        _EMPTIED.set(run, event.parameters, site)


@rule.on(LoopFinished)
def report_loop(event: LoopFinished, run: Run) -> Iterator[Report]:
    node, generator = event.loop.site.node, event.loop.iterable
    if isinstance(node, ast.For) and isinstance(generator, Entity) and is_one_shot(run, generator):
        may_stop = any(isinstance(s, ast.Break | ast.Return) for s in statements(node.body))
        yield from _use(run, generator, event.loop.site.at(node.iter), empties=not may_stop)


def _use(run: Run, generator: Entity, site: Site, *, empties: bool = True) -> Iterator[Report]:
    earlier = _EMPTIED.possible(run, generator)
    # In other frameworks `parameters()` gives a list.
    if earlier and all(earlier) and "torch" in site.source.text:
        yield Report(
            site,
            f"`{site.text}` gets no parameters, since their generator is used up",
            help="store them with `list(...)`, or call `parameters()` again",
            notes=[Note(earlier[0], "it is used up here")],
            raises="ValueError",
        )
    elif empties:
        _EMPTIED.set(run, generator, site)
