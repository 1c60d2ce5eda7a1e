"""What torch does, as models for the interpreter."""

import importlib
import pkgutil
from functools import cache


@cache
def load() -> None:
    """Imports every module here, which registers its models."""
    importlib.import_module("torchlint.analysis.stdlib")
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
