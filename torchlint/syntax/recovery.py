"""What can be read of a text that the running Python refuses."""

from __future__ import annotations

import ast

from torchlint.syntax.problems import Problem, Refusal


def recover(text: str, error: SyntaxError) -> tuple[ast.Module, list[Problem]]:
    raise Refusal("syntax-error", error.msg, error.lineno or 1)
