"""Element types. In a tensor, a dtype is its name in torch, and None if unknown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchlint.analysis.library import LIBRARY, External
from torchlint.analysis.values import Const, Unknown, Value

if TYPE_CHECKING:
    from torchlint.analysis.run import Run

FLOATING = ("float16", "bfloat16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
INTEGRAL = ("uint8", "int8", "int16", "int32", "int64")
ALIASES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}
_PYTHON_TYPES = {"builtins.float": "float64", "builtins.int": "int64", "builtins.bool": "bool"}


@dataclass(frozen=True, slots=True)
class DType(Value):
    name: str

    def attribute(self, run: Run, name: str) -> Value:
        return Const(self.name in FLOATING) if name == "is_floating_point" else Unknown()

    def truth(self, run: Run) -> bool:
        return True

    def binary(self, run: Run, operator: str, other: Value, reflected: bool) -> Value | None:
        if operator in ("==", "!=") and isinstance(other, DType):
            return Const((self == other) == (operator == "=="))
        return None


def dtype_named(value: Value) -> str | None:
    """The dtype that an argument names."""
    if isinstance(value, DType):
        return value.name
    return _PYTHON_TYPES.get(value.name) if isinstance(value, External) else None


for _name in (*FLOATING, *COMPLEX, *INTEGRAL, "bool", *ALIASES):
    LIBRARY.values[f"torch.{_name}"] = DType(ALIASES.get(_name, _name))
