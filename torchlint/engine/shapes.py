"""What each assignment in a file holds, for `torchlint shapes`, hovers and inlay hints.

recorder = ShapeRecorder()
analyse(project, file, Request(rules, observers=recorder.observers))
recorder.assignments()
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from torchlint.analysis import sizes
from torchlint.analysis.choices import options
from torchlint.analysis.events import Event, NameAssigned
from torchlint.analysis.run import Observer, Run
from torchlint.analysis.sites import Site
from torchlint.analysis.values import Unknown, Value
from torchlint.pytorch.tensor import NDARRAY, Tensor
from torchlint.syntax.source import Span

T = TypeVar("T")
Dimension = int | str | None
"""A number, an expression in the user's names, or unknown."""

_MOST_VARIANTS = 16


class TensorType(NamedTuple):
    """None is unknown. `str()` gives `float32[8, hidden, ?]`."""

    shape: tuple[Dimension, ...] | None = None
    dtype: str | None = None
    device: str | None = None

    def __str__(self) -> str:
        shown = ["..."] if self.shape is None else ["?" if d is None else d for d in self.shape]
        return f"{self.dtype or 'Tensor'}[{', '.join(map(str, shown))}]"


@dataclass(frozen=True, slots=True)
class Assignment:
    """One assigned name or attribute, over all the times that its line runs.

    `type` is what holds every time, and `variants` are the distinct types with a known shape.
    `is_tensor` is false for a value of unknown kind. `reason` says why the shape is unknown.
    """

    span: Span
    name: str
    type: TensorType
    variants: tuple[TensorType, ...]
    is_tensor: bool
    is_numpy: bool
    reason: str | None

    @property
    def callers_disagree(self) -> bool:
        return len({variant.shape for variant in self.variants}) > 1

    @property
    def hint(self) -> str | None:
        """The text of an inlay hint; None where nothing is known or callers disagree."""
        shape = self.type.shape
        if shape is None or self.callers_disagree or (shape and set(shape) == {None}):
            return None
        return str(self.type)


class _Seen(NamedTuple):
    type: TensorType
    is_tensor: bool
    is_numpy: bool
    reason: str | None


class ShapeRecorder:
    """Observes one analysis of one file."""

    def __init__(self) -> None:
        self._sites: dict[ast.AST, Site] = {}
        # By target, and by whether the program itself led there, not just an entry point.
        self._seen: dict[tuple[ast.AST, bool], dict[_Seen, None]] = {}

    @property
    def observers(self) -> Sequence[tuple[type[Event], Observer]]:
        return [(NameAssigned, self._record)]

    def _record(self, event: NameAssigned, run: Run) -> None:
        if run.frame.file is not run.file:
            return
        for value in options(run.resolve(event.value)):
            if (seen := _observe(run.resolve(value))) is not None:
                target = event.target
                if target not in self._sites:
                    self._sites[target] = Site(run.file.source, target)
                self._seen.setdefault((target, run.entry.kind == "module"), {})[seen] = None

    def assignments(self) -> list[Assignment]:
        """In the order of the file. Values that surely are not tensors are left out."""
        found = []
        for target, site in self._sites.items():
            by_program = list(self._seen.get((target, True), ()))
            alone = list(self._seen.get((target, False), ()))
            found.append(_summarise(site, max(by_program, alone, key=_informativeness)))
        return sorted(found, key=lambda item: (item.span.cell or 0, item.span.start))


def dimension(size: sizes.Size) -> Dimension:
    if isinstance(size, int):
        return size
    return str(size) if sizes.is_named(size) else sizes.likely(size)


def type_of(tensor: Tensor) -> TensorType:
    state = tensor.state
    device = None if state.device is None else str(state.device)
    return TensorType(
        None if state.shape is None else tuple(map(dimension, state.shape)),
        state.dtype,
        None if device == "?" else device,
    )


def _observe(value: Value) -> _Seen | None:
    if isinstance(value, Tensor):
        reason = value.reason if value.shape is None else None
        return _Seen(type_of(value), True, value.cls is NDARRAY, reason)
    return _Seen(TensorType(), False, False, value.reason) if type(value) is Unknown else None


def _informativeness(seen: Sequence[_Seen]) -> tuple[bool, bool, bool]:
    has_shape = any(one.type.shape is not None for one in seen)
    return has_shape, any(one.is_tensor for one in seen), bool(seen)


def _summarise(site: Site, seen: Sequence[_Seen]) -> Assignment:
    types = [one.type for one in seen]
    variants = tuple(dict.fromkeys(kind for kind in types if kind.shape is not None))
    shapes = [kind.shape for kind in types if kind.shape is not None]
    shape = None
    if len(shapes) == len(types) and len(set(map(len, shapes))) == 1:
        shape = tuple(_agreed(column) for column in zip(*shapes, strict=True))
    reason = None
    if shape is None:
        reason = next((one.reason for one in seen if one.reason), None)
        if len(shapes) == len(types):
            reason = "its rank differs from one time to the next"
    return Assignment(
        site.span,
        site.text,
        TensorType(shape, _agreed(t.dtype for t in types), _agreed(t.device for t in types)),
        variants[:_MOST_VARIANTS],
        any(one.is_tensor for one in seen),
        all(one.is_numpy for one in seen),
        reason,
    )


def _agreed(values: Iterable[T]) -> T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
