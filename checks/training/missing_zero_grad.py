import ast
from collections.abc import Iterator

from torchlint.analysis.events import LoopFinished
from torchlint.analysis.run import Run
from torchlint.analysis.values import Value
from torchlint.checks.rule import Note, Report, Rule
from torchlint.checks.training._loops import Action, Recorder, is_written_in, matches, repeated
from torchlint.checks.training._names import stepped
from torchlint.checks.training._statements import line_after
from torchlint.findings import Fix, Severity
from torchlint.pytorch.training.optimizers import traced_owners
from torchlint.pytorch.training.ownership import may_overlap

rule = Rule(
    __name__,
    Severity.WARNING,
    summary="A training loop steps an optimizer and never clears the gradients.",
    why="""
        `backward` adds to `.grad`, and `step` does not clear it. Each update then uses the sum of
        the gradients of all batches so far. The loss often falls for a while, and then diverges.
    """,
    remedy="Call `optimizer.zero_grad()` once for each step: after it, or before `backward`.",
    when_to_ignore="A hook, or an optimizer from another package, clears the gradients.",
    bad="""
        import torch
        from torch import nn

        model = nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in torch.ones(3, 8, 4):
            model(batch).mean().backward()
            optimizer.step()
    """,
    good="""
        import torch
        from torch import nn

        model = nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in torch.ones(3, 8, 4):
            optimizer.zero_grad()
            model(batch).mean().backward()
            optimizer.step()
    """,
    shown_by="harm",
    fix="Adds `zero_grad()` after the step. It is unsafe, since it changes what is learned.",
)
_recorder = Recorder(rule)
_MEASURES = ("test_", "bench", "profile")


@rule.on(LoopFinished)
def report(event: LoopFinished, run: Run) -> Iterator[Report]:
    loop = event.loop
    activity = _recorder.activity(run, loop)
    if activity is None or not activity.backwards or activity.may_clear_by_hand or run.entry.spent:
        return
    # A test or a benchmark steps to see that it works, or how fast.
    if run.frame.function and run.frame.function.name.lower().startswith(_MEASURES):
        return
    for step in repeated(activity.steps, loop):
        optimizer = step.subject
        # Without its parentheses, `zero_grad` is another rule's finding.
        clearing = [owner for owner, name in activity.mentioned if name == "zero_grad"]
        clearing += [clear.subject for clear in activity.clears]
        if activity.hides(run, optimizer) or any(_clears(run, c, optimizer) for c in clearing):
            continue
        name = stepped(step.call)
        if is_written_in(loop, f" {name}.zero_grad(") or matches(loop, r"^\s*del .*\.grad\b"):
            continue
        yield Report(
            step.call.site,
            f"`{name}` steps in a loop that never clears its gradients",
            help=f"call `{name}.zero_grad()` once for each step",
            label="it uses the sum of all gradients so far",
            notes=[Note(activity.backwards[0], "each pass adds to the gradients here")],
            fix=_fix(run, step, name),
        )


def _clears(run: Run, target: Value, optimizer: Value) -> bool:
    """Whether `target.zero_grad()` may reach this optimizer's parameters."""
    if target is optimizer:
        return True
    mine, theirs = traced_owners(run, optimizer), traced_owners(run, target)
    return may_overlap(run, mine, theirs)


def _fix(run: Run, step: Action, name: str) -> Fix | None:
    site = step.call.site
    edit = line_after(run, site, f"{name}.zero_grad()")
    is_plain = isinstance(site.node, ast.Call) and not name.endswith("...")
    return Fix(f"Call `{name}.zero_grad()` after the step", (edit,)) if edit and is_plain else None
