"""Which calls are followed. Budgets count statements, never time, so results are the same anywhere.

A call that is not followed gives unknown, and what it could reach escapes.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from torchlint.analysis.values import Const, Unknown
from torchlint.syntax import bindings
from torchlint.syntax.parse import ParsedFile

if TYPE_CHECKING:
    from torchlint.analysis.calls import Call
    from torchlint.analysis.functions import Function
    from torchlint.analysis.run import Run

T = TypeVar("T")

MODULE_STEPS = 30_000
CLASS_STEPS = 1_500
FUNCTION_STEPS = 200
_STEPS_PER_STATEMENT = 40
# Kept for the checked file's own helpers, so that a large model does not hide the training loop.
RESERVE = 1_000
_DEEPEST_CALL = 40
_MOST_RECURSIONS = 2
# What all the vague calls of one function may cost in one file. A file of 200 model factories
# learns nothing new from the 200th call of their shared builder with unknown options.
_VAGUE_STEPS = 150
_VAGUE_MODEL_STEPS = 2_000
_PLUMBING_STEPS = 60
_TRIVIAL = 5
_OF_MODELS = ("__init__", "forward")


class _VagueSteps(Counter[ast.AST]):
    pass


class _Plumbing(dict[ParsedFile, bool]):
    pass


def steps_for(base: int, node: bindings.Definition) -> int:
    """The budget of an entry point, which grows with its length."""
    size = sum(1 for _ in bindings.statements(node.body, nested=isinstance(node, ast.ClassDef)))
    return base + _STEPS_PER_STATEMENT * size


def _is_vague(run: Run, function: Function, call: Call) -> bool:
    """It passes unknown `**` arguments on, or gives unknowns to a helper in another file."""
    if _is_plumbing(run, function):
        return not all(type(arg) is Const for arg in (*call.args, *call.keywords.values()))
    if run.entry.kind == "module":
        return False
    if call.more_keywords:
        return True
    is_foreign = function.scope.file is not run.file and function.name not in _OF_MODELS
    return is_foreign and any(isinstance(a, Unknown) for a in (*call.args, *call.keywords.values()))


def _is_plumbing(run: Run, function: Function) -> bool:
    """It is in another file, and one that has no sign of a modelled package: logging, downloads."""
    file = function.scope.file
    known = run.state(_Plumbing)
    if file not in known:
        known[file] = file is not run.file and not run.library.is_mentioned_in(file.source.text)
    return known[file]


def allows(run: Run, function: Function, call: Call) -> bool:
    is_model = function.name in _OF_MODELS
    is_own_helper = function.scope.file is run.file and not is_model
    if run.steps >= run.entry.last_step + RESERVE * is_own_helper or run.depth >= _DEEPEST_CALL:
        return False
    cost = run.state(_VagueSteps)[function.node]
    if cost > _VAGUE_STEPS and _is_vague(run, function, call):
        return is_model and cost <= _VAGUE_MODEL_STEPS and not _is_plumbing(run, function)
    if run.depth < _MOST_RECURSIONS:
        return True
    # One class's methods also nest without recursion: a block inside a block of the same kind.
    receiver = call.args[0] if is_model and call.args else None
    running = (f for f in run.frames() if f.function is function)
    return sum(not is_model or f.receiver is receiver for f in running) < _MOST_RECURSIONS


def spend(run: Run, function: Function, call: Call, body: Callable[[], T]) -> T:
    """Runs a call's body, and keeps account of it."""
    if not _is_vague(run, function, call):
        return body()
    entry, first, last, spent = run.entry, run.steps, run.entry.last_step, run.entry.spent
    if function.name not in _OF_MODELS or _is_plumbing(run, function):
        allowance = _PLUMBING_STEPS if _is_plumbing(run, function) else _VAGUE_MODEL_STEPS
        entry.last_step = min(last, first + allowance)
    try:
        return body()
    finally:
        entry.last_step = last
        if entry.spent and not spent:
            # Whatever it skipped stays within what it was given.
            entry.spent = False
            run.escape(function, *call.args, *call.keywords.values())
        if run.steps - first > _TRIVIAL:
            run.state(_VagueSteps)[function.node] += run.steps - first
