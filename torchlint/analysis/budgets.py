"""Which calls are followed. Budgets count statements, never time, so results are the same anywhere.

A call that is not followed gives unknown, and what it could reach escapes.
"""

from __future__ import annotations

import ast
from collections import Counter
from typing import TYPE_CHECKING

from torchlint.analysis.values import Unknown
from torchlint.syntax import bindings

if TYPE_CHECKING:
    from torchlint.analysis.calls import Call
    from torchlint.analysis.functions import Function
    from torchlint.analysis.run import Run

MODULE_STEPS = 30_000
CLASS_STEPS = 1_500
FUNCTION_STEPS = 200
_STEPS_PER_STATEMENT = 40
# Kept for the checked file's own helpers, so that a large model does not hide the training loop.
_RESERVE = 1_000
_DEEPEST_CALL = 40
_MOST_RECURSIONS = 2
# What all the vague calls of one function may cost in one file. A file of 200 model factories
# learns nothing new from the 200th call of their shared builder with unknown options.
_VAGUE_STEPS = 250
_VAGUE_MODEL_STEPS = 2_000
_TRIVIAL = 5
_OF_MODELS = ("__init__", "forward")


class _VagueSteps(Counter[ast.AST]):
    pass


def steps_for(base: int, node: bindings.Definition) -> int:
    """The budget of an entry point, which grows with its length."""
    size = sum(1 for _ in bindings.statements(node.body, nested=isinstance(node, ast.ClassDef)))
    return base + _STEPS_PER_STATEMENT * size


def _is_vague(run: Run, function: Function, call: Call) -> bool:
    """It passes unknown `**` arguments on, or gives unknowns to a helper in another file."""
    if run.entry.kind == "module":
        return False
    is_foreign = function.scope.file is not run.file and function.name not in _OF_MODELS
    given = (*call.args, *call.keywords.values())
    return call.more_keywords or (is_foreign and any(isinstance(arg, Unknown) for arg in given))


def allows(run: Run, function: Function, call: Call) -> bool:
    is_model = function.name in _OF_MODELS
    is_own_helper = function.scope.file is run.file and not is_model
    if run.steps >= run.entry.last_step + _RESERVE * is_own_helper or run.depth >= _DEEPEST_CALL:
        return False
    cost = run.state(_VagueSteps)[function.node]
    if cost > (_VAGUE_MODEL_STEPS if is_model else _VAGUE_STEPS) and _is_vague(run, function, call):
        return False
    if run.depth < _MOST_RECURSIONS:
        return True
    # One class's methods also nest without recursion: a block inside a block of the same kind.
    receiver = call.args[0] if is_model and call.args else None
    running = (f for f in run.frames() if f.function is function)
    return sum(not is_model or f.receiver is receiver for f in running) < _MOST_RECURSIONS


def record(run: Run, function: Function, call: Call, steps: int) -> None:
    if steps > _TRIVIAL and _is_vague(run, function, call):
        run.state(_VagueSteps)[function.node] += steps
