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
from torchlint.analysis.choices import Choice, options
from torchlint.analysis.events import Event, NameAssigned, NameRead, ParameterBound
from torchlint.analysis.run import Observer, Run
from torchlint.analysis.sites import Site
from torchlint.analysis.values import Unknown, Value
from torchlint.pytorch.tensor import NDARRAY, Tensor
from torchlint.syntax.source import Node, Position, Span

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


class _Places:
    """What was seen at some nodes of the checked file."""

    def __init__(self) -> None:
        self._sites: dict[Node, Site] = {}
        # By node, and by whether the program itself led there, not just an entry point.
        self._seen: dict[tuple[Node, bool], dict[_Seen, None]] = {}

    def record(self, run: Run, node: Node, value: Value) -> None:
        if run.frame.file is not run.file:
            return
        for option in options(run.resolve(value)):
            if (seen := _observe(run.resolve(option))) is not None:
                if node not in self._sites:
                    self._sites[node] = Site(run.file.source, node)
                self._seen.setdefault((node, run.entry.kind == "module"), {})[seen] = None

    def summary(self) -> list[Assignment]:
        found = []
        for node, site in self._sites.items():
            by_program = list(self._seen.get((node, True), ()))
            alone = list(self._seen.get((node, False), ()))
            found.append(_summarise(site, max(by_program, alone, key=_informativeness)))
        return sorted(found, key=lambda item: (item.span.cell or 0, item.span.start))


class ShapeRecorder:
    """Observes one analysis of one file. Values that surely are not tensors are left out."""

    def __init__(self) -> None:
        self._assigned = _Places()
        self._used = _Places()

    @property
    def observers(self) -> Sequence[tuple[type[Event], Observer]]:
        return [(NameAssigned, lambda e, run: self._assigned.record(run, e.target, e.value))]

    @property
    def use_observers(self) -> Sequence[tuple[type[Event], Observer]]:
        """Needed for `uses` alone. They see every name that is read, so they cost more."""
        return [
            (NameRead, self._record_read),
            (ParameterBound, lambda e, run: self._used.record(run, e.node, e.value)),
        ]

    def _record_read(self, event: NameRead, run: Run) -> None:
        if type(event.value) in (Tensor, Unknown, Choice):
            self._used.record(run, event.node, event.value)

    def assignments(self) -> list[Assignment]:
        """In the order of the file."""
        return self._assigned.summary()

    def uses(self) -> list[Assignment]:
        """The parameters, and the names that are read, in the order of the file."""
        return self._used.summary()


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
    span, name = site.span, site.text
    if isinstance(site.node, ast.arg):
        name = site.node.arg
        span = Span(span.start, Position(span.start.row, span.start.column + len(name)), span.cell)
    return Assignment(
        span,
        name,
        TensorType(shape, _agreed(t.dtype for t in types), _agreed(t.device for t in types)),
        variants[:_MOST_VARIANTS],
        any(one.is_tensor for one in seen),
        all(one.is_numpy for one in seen),
        reason,
    )


def _agreed(values: Iterable[T]) -> T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
