import ast
from collections.abc import Iterator

from torchlint.analysis.calls import Call
from torchlint.analysis.events import AttributeStored, ExternalCalled, ExternalUsed, KeywordGiven
from torchlint.analysis.run import Run
from torchlint.analysis.sites import Site
from torchlint.analysis.values import NONE, TRUE
from torchlint.checks.api import _changes
from torchlint.checks.api._changes import VARIABLE, Change, release, remedy
from torchlint.checks.api._context import Use, use_at
from torchlint.checks.api._rewrites import add_keyword, renaming, unwrapping
from torchlint.checks.rule import Report, Rule
from torchlint.findings import Edit, Fix, Severity
from torchlint.pytorch.tensor import Tensor
from torchlint.pytorch.version import is_at_least
from torchlint.pytorch.vision import catalogue
from torchlint.pytorch.vision.models import BuilderCalled
from torchlint.syntax.bindings import bindings

rule = Rule(
    __name__,
    Severity.HINT,
    summary="A name or an argument that the target version of torch or torchvision has deprecated.",
    why="""
        Deprecated code prints warnings today and stops working in a later release. Some of it
        already does nothing: `volatile=True` no longer turns gradients off, so an evaluation loop
        that relies on it builds graphs and uses far more memory.
    """,
    remedy="Use the replacement that the finding names.",
    when_to_ignore="""
        The code must also run on a torch that lacks the replacement. Set `torch-version` to the
        oldest one that you support, and only what that one has deprecated is reported.
    """,
    bad="""
        import torch
        from torch.autograd import Variable

        model = torch.nn.Linear(4, 2)
        scores = model(Variable(torch.randn(8, 4), volatile=True))
    """,
    good="""
        import torch

        model = torch.nn.Linear(4, 2)
        with torch.no_grad():
            scores = model(torch.randn(8, 4))
    """,
    errors=[
        "UserWarning: volatile was removed and now has no effect. Use `with torch.no_grad():`",
        "FutureWarning: `torch.cuda.amp.autocast(args...)` is deprecated.",
        "UserWarning: The parameter 'pretrained' is deprecated since 0.13",
        "UserWarning: The torch.cuda.*DtypeTensor constructors are no longer recommended.",
        "UserWarning: torch.utils.checkpoint: the use_reentrant parameter should be passed",
        "UserWarning: Implicit dimension choice for softmax has been deprecated.",
        "UserWarning: size_average and reduce args will be deprecated",
    ],
    shown_by="harm",
    fix="""
        Uses the new name or argument, where it means the same. Three fixes are unsafe: dropping
        `Variable(x)`, which also detaches `x`; adding `use_reentrant=False`, which picks the
        other implementation of checkpointing; and adding `dim`, which suits the rank that was seen.
    """,
)

_DEPRECATED = {name: change for name, change in _changes.CHANGES.items() if change.deprecated}
_CHECKPOINTS = [f"torch.utils.checkpoint.checkpoint{suffix}" for suffix in ("", "_sequential")]
# The position of `dim`.
_SOFTMAXES = {
    **{f"torch.nn.functional.{name}": 1 for name in ("softmax", "log_softmax", "softmin")},
    **{f"torch.nn.{name}": 0 for name in ("Softmax", "LogSoftmax", "Softmin")},
}
_NO_GRAD = "put the code under `with torch.no_grad():`"


class _Reported(set[tuple[ast.AST, str]]):
    """Looking at the code around a use costs too much to repeat in each pass of a loop."""


def _is_current(run: Run, change: Change) -> bool:
    """Deprecated in the target version, and not yet removed from it."""
    is_removed = change.removed is not None and is_at_least(run, change.removed)
    return change.deprecated is not None and is_at_least(run, change.deprecated) and not is_removed


def _is_exempt(use: Use, change: Change) -> bool:
    """`isinstance(x, Variable)` and `x.type(torch.cuda.FloatTensor)` construct nothing."""
    if use.is_in_annotation:
        return True
    if change.name == VARIABLE:
        # With `volatile`, that argument is reported instead.
        return use.call is None or any(keyword.arg == "volatile" for keyword in use.call.keywords)
    is_stored = isinstance(use.parent, ast.Assign | ast.IfExp)
    return change.instead == "torch.tensor" and use.call is None and not is_stored


def _report(run: Run, site: Site, change: Change) -> Iterator[Report]:
    reported, key = run.state(_Reported), (site.node, change.name)
    use = use_at(run, site) if key not in reported and _is_current(run, change) else None
    if use and change.deprecated and not _is_exempt(use, change):
        reported.add(key)
        yield Report(
            use.site,
            f"`{change.name}` is deprecated since {release(change.deprecated)}",
            help=remedy(change),
            fix=unwrapping(use) if change.name == VARIABLE else renaming(use, change),
        )


def _keywords(run: Run, call: Call, *names: str) -> Iterator[tuple[ast.keyword, Use]]:
    node = call.site.node
    for keyword in node.keywords if isinstance(node, ast.Call) else ():
        if keyword.arg in names and (use := use_at(run, call.site.at(keyword))):
            yield keyword, use


@rule.on(ExternalUsed, *_DEPRECATED)
def named(event: ExternalUsed, run: Run) -> Iterator[Report]:
    yield from _report(run, run.here(), _DEPRECATED[event.name])


@rule.on(ExternalCalled, *_DEPRECATED)
def called_by_imported_name(event: ExternalCalled, run: Run) -> Iterator[Report]:
    callee = event.call.callee
    if not isinstance(callee.node, ast.Name):
        return
    binders = bindings(run.file.tree).get(callee.node.id, ())
    is_renamed = any(isinstance(statement, ast.ImportFrom) for statement in binders)
    if is_renamed or event.name.endswith(f".{callee.node.id}"):
        change = _DEPRECATED[event.name]
        # Scripts assign a typed constructor to its own name, and that line is reported.
        if change.instead != "torch.tensor":
            yield from _report(run, callee, change)


@rule.on(ExternalUsed, *_changes.PRIVATE_ALIASES)
def private_alias(event: ExternalUsed, run: Run) -> Iterator[Report]:
    if is_at_least(run, (1, 11)) and (use := use_at(run, run.here())):
        public = _changes.PRIVATE_ALIASES[event.name]
        yield Report(use.site, f"`{event.name}` is not public", help=f"use `{public}`")


@rule.on(ExternalCalled, VARIABLE)
def volatile_argument(event: ExternalCalled, run: Run) -> Iterator[Report]:
    if "volatile" in event.call.keywords and is_at_least(run, (0, 4)):
        for _, use in _keywords(run, event.call, "volatile"):
            yield Report(use.site, "`volatile` has no effect since torch 0.4", help=_NO_GRAD)


@rule.on(AttributeStored, "volatile")
def volatile_attribute(event: AttributeStored, run: Run) -> Iterator[Report]:
    is_set = isinstance(event.owner, Tensor) and event.value == TRUE
    if is_set and is_at_least(run, (0, 4)) and (use := use_at(run, run.here())):
        yield Report(use.site, "`volatile` has no effect since torch 0.4", help=_NO_GRAD)


@rule.on(ExternalCalled, *_CHECKPOINTS)
def checkpoint_variant(event: ExternalCalled, run: Run) -> Iterator[Report]:
    call, node = event.call, event.call.site.node
    is_given = "use_reentrant" in call.keywords or call.more_keywords
    if event.name.endswith("_sequential") and (len(call.args) > 3 or call.more_args):
        return
    if is_given or not isinstance(node, ast.Call) or not is_at_least(run, (2, 1)):
        return
    if not any(k.arg is None for k in node.keywords) and (use := use_at(run, call.callee)):
        edit = add_keyword(use.site.source, node, "use_reentrant=False")
        yield Report(
            use.site,
            f"`{use.site.text}` without `use_reentrant` is deprecated since torch 2.1",
            help="pass `use_reentrant=False`, as torch recommends, or True for the old behaviour",
            fix=Fix("add `use_reentrant=False`", (edit,)),
        )


@rule.on(ExternalCalled, *_SOFTMAXES)
def implicit_dimension(event: ExternalCalled, run: Run) -> Iterator[Report]:
    call, node = event.call, event.call.site.node
    if not isinstance(node, ast.Call) or call.argument(_SOFTMAXES[event.name], "dim") != NONE:
        return
    if is_at_least(run, (0, 4)) and (use := use_at(run, call.callee)):
        fix = None
        match call.args:
            case [Tensor(rank=int(rank))] if len(node.args) == 1 and not node.keywords:
                # Other callers may pass another rank, so it is not a safe fix.
                text = f"dim={int(rank not in (0, 1, 3))}"
                fix = Fix(f"add `{text}`", (add_keyword(use.site.source, node, text),))
        yield Report(
            use.site,
            f"`{use.site.text}` without `dim` is deprecated since torch 0.4",
            help="name the axis of the classes: torch picks 0 for a 3-D input, and else mostly 1",
            fix=fix,
        )


@rule.on(BuilderCalled)
def pretrained(event: BuilderCalled, run: Run) -> Iterator[Report]:
    name, call, node = event.name, event.call, event.call.site.node
    if not isinstance(node, ast.Call) or not is_at_least(run, (1, 12)):
        return
    legacy = catalogue.table()["legacy_weights"][name]
    given: list[tuple[str, ast.expr, Use]] = [
        (str(keyword.arg), keyword.value, use) for keyword, use in _keywords(run, call, *legacy)
    ]
    if node.args and not isinstance(node.args[0], ast.Starred) and call.args:
        use = use_at(run, call.site.at(node.args[0]))
        given += [("pretrained", node.args[0], use)] if use and len(node.args) == 1 else []
    for old, value, use in given:
        new = old.replace("pretrained", "weights")
        flag = value.value if isinstance(value, ast.Constant) else None
        text = f'{new}="{legacy[old]}"' if flag and legacy[old] else f"{new}=None"
        # Quantised models pick their weights by another argument.
        is_plain = flag is False or (flag is True and legacy[old] and "quantization" not in name)
        yield Report(
            use.site,
            f"`{old}` is deprecated since torchvision 0.13",
            help=f'use `{new}="{legacy[old] or "DEFAULT"}"`, or `{new}=None` for none',
            fix=Fix(f"use `{text}`", (Edit(use.site.span, text),), safe=True) if is_plain else None,
        )


@rule.on(KeywordGiven, "size_average", "reduce")
def old_reduction(event: KeywordGiven, run: Run) -> Iterator[Report]:
    call, name = event.call, event.callee.lower()
    if not name.startswith("torch.nn.") or not name.endswith(("loss", "entropy", "logits", "_div")):
        return
    given = list(_keywords(run, call, "size_average", "reduce"))
    for keyword, use in given if is_at_least(run, (1, 0)) else ():
        if call.keywords.get(str(keyword.arg), NONE) == NONE:
            continue
        fix, flag = None, getattr(keyword.value, "value", None)
        if len(given) == 1 and type(flag) is bool and "reduction" not in call.keywords:
            reduction = "mean" if flag else "none" if keyword.arg == "reduce" else "sum"
            text = f'reduction="{reduction}"'
            fix = Fix(f"use `{text}`", (Edit(use.site.span, text),), safe=True)
        yield Report(
            use.site,
            f"`{keyword.arg}` is deprecated since torch 1.0",
            help='use `reduction="mean"`, `"sum"` or `"none"`',
            fix=fix,
        )


@rule.on(KeywordGiven, "verbose")
def verbose(event: KeywordGiven, run: Run) -> Iterator[Report]:
    change = _changes.SCHEDULER_VERBOSE
    if event.callee in _changes.SCHEDULERS and change.deprecated and _is_current(run, change):
        for _, use in _keywords(run, event.call, change.name):
            message = f"a scheduler's `verbose` is deprecated since {release(change.deprecated)}"
            yield Report(use.site, message, help=f"remove it, and {change.advice}")
