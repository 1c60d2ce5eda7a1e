import ast
from collections.abc import Iterator

from torchlint.analysis.choices import Choice, options
from torchlint.analysis.classes import ClassValue
from torchlint.analysis.facts import has_escaped
from torchlint.analysis.instances import Instance
from torchlint.analysis.run import Run
from torchlint.analysis.values import Value
from torchlint.checks.rule import Note, Report, Rule
from torchlint.findings import Edit, Fix, Severity
from torchlint.pytorch.modules import is_module
from torchlint.pytorch.parallel.wrappers import COMPILED, SHARDED, wrapped_model, wrapper_class
from torchlint.pytorch.state_dicts import StateDict, StateDictLoaded

rule = Rule(
    __name__,
    Severity.ERROR,
    summary="A state dict is saved from a wrapper and loaded into a bare model, or the reverse.",
    why="""
        `DataParallel` and `DistributedDataParallel` put `module.` before each key of the model's
        state dict, and `torch.compile` puts `_orig_mod.`. With the prefix on one side only, no key
        matches. That raises, or with `strict=False` loads nothing and leaves the weights random.
    """,
    remedy="Always save and load the bare model, as in `model.module.state_dict()`.",
    when_to_ignore="Code that torchlint cannot follow renames the keys or rewrites the file.",
    bad="""
        from torch import nn

        trained = nn.DataParallel(nn.Linear(4, 2))
        nn.Linear(4, 2).load_state_dict(trained.state_dict())
    """,
    good="""
        from torch import nn

        trained = nn.DataParallel(nn.Linear(4, 2))
        nn.Linear(4, 2).load_state_dict(trained.module.state_dict())
    """,
    errors=[
        "RuntimeError: Error(s) in loading state_dict for Linear",
        'Unexpected key(s) in state_dict: "module.conv1.weight", "module.conv1.bias"',
        'Missing key(s) in state_dict: "module.conv1.weight", "module.conv1.bias"',
        'Unexpected key(s) in state_dict: "_orig_mod.conv1.weight"',
    ],
    fix="""
        Takes the state dict from, or loads it into, the model inside the wrapper. It is unsafe
        because files that were saved earlier keep their keys.
    """,
)

_OWN_KEYS = ("state_dict", "load_state_dict", "_load_from_state_dict", "_save_to_state_dict")


@rule.on(StateDictLoaded)
def loaded(event: StateDictLoaded, run: Run) -> Iterator[Report]:
    states = options(run.resolve(event.state))
    for state in states:
        if not isinstance(state, StateDict) or has_escaped(state):
            continue
        for saved, source in _prefixes(run, state.owner):
            expected = list(_prefixes(run, event.target))
            if expected and all(_differ(saved, source, *other) for other in expected):
                yield _report(event, state, saved, expected[0][0], is_certain=len(states) == 1)
                return


def _prefixes(run: Run, value: Value, depth: int = 3) -> Iterator[tuple[str, Value]]:
    """What its wrappers put before each key, and the model inside them, on each path."""
    for option in options(run.resolve(value)):
        inner, kind = wrapped_model(run, option), wrapper_class(option)
        if isinstance(option, Instance) and _makes_own_keys(run, option):
            continue
        if inner is None:
            yield "", option
        elif kind is not SHARDED and depth:
            own = "_orig_mod." if kind is COMPILED else "module."
            yield from ((own + rest, model) for rest, model in _prefixes(run, inner, depth - 1))


def _makes_own_keys(run: Run, module: Instance) -> bool:
    classes = [cls for cls in module.cls.mro if isinstance(cls, ClassValue)]
    return any(method.name in _OWN_KEYS for cls in classes for method in cls.methods())


def _differ(saved: str, source: Value, expected: str, target: Value) -> bool:
    """A model that is not known may be a wrapper itself, unless it is the same on both sides."""
    shorter = source if len(saved) < len(expected) else target
    is_bare = is_module(shorter) and shorter.origin is not None and "module" not in shorter.slots
    return saved != expected and (is_bare or source is target)


def _report(
    event: StateDictLoaded, state: StateDict, saved: str, expected: str, is_certain: bool
) -> Report:
    def keys(prefix: str) -> str:
        return f"start with `{prefix}`" if prefix else "have no prefix"

    message = f"the saved keys {keys(saved)}, but the model's {keys(expected)}"
    if event.strict is False:
        message += ", so nothing is loaded"
    call = state.origin if saved else event.call.site
    fix = None
    is_mechanical = is_certain and not (saved and expected) and type(state.owner) is not Choice
    match call.node:
        case ast.Call(ast.Attribute(owner)) if is_mechanical and not event.call.run.alternatives:
            inner = f"{call.source.segment(owner)}.{(saved or expected).rstrip('.')}"
            if call.source is event.call.site.source:
                fix = Fix("Use the model inside", (Edit(call.source.span(owner), inner),))
    return Report(
        event.call.site,
        message,
        "save and load the model inside the wrapper",
        notes=[Note(state.origin, "the state dict is taken here")],
        severity=None if event.strict and is_certain else Severity.WARNING,
        raises="RuntimeError" if event.strict is not False else None,
        fix=fix,
    )
