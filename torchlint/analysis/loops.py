"""Loops: unrolled while that is known and cheap, else two passes and a widening after each.

The first pass is the real first iteration. The second stands for any later one, and shows what
one iteration leaves to the next.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from torchlint.analysis.assignment import assign
from torchlint.analysis.budgets import RESERVE
from torchlint.analysis.choices import options
from torchlint.analysis.containers import Items
from torchlint.analysis.events import Loop, LoopFinished, LoopStarted
from torchlint.analysis.expressions import condition
from torchlint.analysis.facts import Held
from torchlint.analysis.heap import Mark
from torchlint.analysis.paths import Exits
from torchlint.analysis.values import (
    MISSING,
    NONE,
    Const,
    Elements,
    Entity,
    Unknown,
    Value,
    constant,
    summary,
    tick,
)

if TYPE_CHECKING:
    from torchlint.analysis.run import Run

LoopNode = ast.For | ast.AsyncFor | ast.While

_UNROLLING_STEPS = 6000
_ROUTINE_STEPS = 150
_MOST_WHILE_TURNS = 64
_DEEPEST_SECOND_PASS = 4


class _Passes:
    """Runs the body of one loop."""

    def __init__(self, run: Run, node: LoopNode, iterable: Value | None) -> None:
        self.run = run
        self.node = node
        run.node = node
        self.loop = Loop(run.here(), iterable, tick())
        self.first_step = run.steps

    def around(self, iterate: Callable[[], bool]) -> bool:
        run, frame = self.run, self.run.frame
        outer = frame.breaks, frame.continues
        breaks = frame.breaks = Exits(run, len(frame.cleanups))
        run.loops.append(self.loop)
        run.emit(LoopStarted(self.loop))
        try:
            goes_on = iterate()
        finally:
            run.loops.pop()
            frame.breaks, frame.continues = outer
        if goes_on and self.node.orelse:
            run.forks += 1
            goes_on = run.execute(self.node.orelse)
            run.forks -= 1
        goes_on = breaks.meet(run, NONE if goes_on else None) is not None
        run.node = self.node
        run.emit(LoopFinished(self.loop))
        return goes_on

    def once(self, element: Value | None) -> bool:
        run, frame = self.run, self.run.frame
        continues = frame.continues = Exits(run, len(frame.cleanups))
        if element is not None and not isinstance(self.node, ast.While):
            assign(run, self.node.target, element)
        goes_on = run.execute(self.node.body)
        self.loop.turn += 1
        return continues.meet(run, NONE if goes_on else None) is not None

    def _grace(self) -> int:
        """The checked file's own loops get their second pass even after a large model."""
        return RESERVE if self.run.frame.file is self.run.file else 0

    def can_afford(self, turns: int) -> bool:
        run, done = self.run, self.loop.turn
        sample, most = (1, _ROUTINE_STEPS) if self._is_routine() else (2, _UNROLLING_STEPS)
        if done < sample:
            return run.within_budget() or not done
        cost = (run.steps - self.first_step) * (done + turns) // done
        return cost < most and run.within_budget()

    def _is_routine(self) -> bool:
        iterable = self.loop.iterable
        only_counts = iterable is None or constant(iterable, range) is not None
        return self.loop.is_routine and only_counts

    def over(self, elements: Elements) -> bool:
        known = elements.known
        if known is None:
            return self.unbounded(lambda turn: elements.at(turn))
        mark = self.run.heap.mark()
        for index, element in enumerate(known):
            if not self.can_afford(len(known) - index):
                rest = known[index:]
                if any(type(value) is not Const for value in rest):
                    self.run.give_up()
                _widen(self.run, mark, everything=False)
                return self.later(mark, partial(summary, rest))
            mark = self.run.heap.mark()
            if not self.once(self.run.resolve(element)):
                return False
        return True

    def unbounded(self, element: Callable[[int], Value | None]) -> bool:
        run = self.run
        mark = run.heap.mark()
        if not self.once(element(0)):
            # Only a loop that makes no pass at all gets past here.
            run.heap.rollback(mark)
            return not _is_endless(self.node)
        _widen(run, mark, everything=False)
        return self.later(mark, lambda: element(1))

    def later(self, last_pass: Mark, element: Callable[[], Value | None]) -> bool:
        run = self.run
        if len(run.loops) > _DEEPEST_SECOND_PASS or not run.within_budget(self._grace()):
            run.give_up()
            _forget(run, last_pass)
            return True
        mark = run.heap.mark()
        if self.once(element()):
            _widen(run, mark, everything=True)
        else:
            run.heap.rollback(mark)
        return not _is_endless(self.node)

    def repeat(self, test: ast.expr) -> bool:
        run = self.run
        mark = run.heap.mark()
        while not _is_endless(self.node):
            verdict = run.logic.decide(condition(run, test))
            if verdict is False:
                return True
            if verdict is None or self.loop.turn >= _MOST_WHILE_TURNS or not self.can_afford(8):
                break
            mark = run.heap.mark()
            if not self.once(None):
                return False
        if not self.loop.turn:
            return self.unbounded(lambda turn: None)
        _widen(run, mark, everything=False)
        return self.later(mark, lambda: None)


def for_(run: Run, node: ast.For | ast.AsyncFor) -> bool:
    iterable = run.evaluate(node.iter)
    run.node = node.iter
    elements = iterable.elements(run)
    passes = _Passes(run, node, iterable)
    return passes.around(lambda: passes.over(elements))


def while_(run: Run, node: ast.While) -> bool:
    passes = _Passes(run, node, None)
    return passes.around(lambda: passes.repeat(node.test))


def _is_endless(node: LoopNode) -> bool:
    return isinstance(node, ast.While) and getattr(node.test, "value", None) in (True, 1)


def _widen(run: Run, mark: Mark, everything: bool) -> None:
    """Blurs what changed since the mark. A first pass may settle flags and objects for good."""
    for entity, slots in run.heap.overwritten(mark).items():
        for key, before in slots.items():
            now = entity.slots.get(key, MISSING)
            if now is MISSING or _is_fact(now) or now == before:
                continue
            if everything or (before is not MISSING and _keeps_changing(before, now)):
                widened = now.widen(before)
                if widened is not now:
                    if isinstance(now, Entity) and type(widened) is not type(now):
                        run.escape(now)
                    run.heap.write(entity, key, widened)


def _forget(run: Run, mark: Mark) -> None:
    """One pass says nothing of the objects that the skipped ones put in lists and variables."""
    for entity, slots in run.heap.overwritten(mark).items():
        for key, before in slots.items():
            now = entity.slots.get(key, MISSING)
            if type(now) is Items and not now.complete:
                run.heap.write(entity, key, Items((Unknown(), *now.values), False))
            elif isinstance(now, Entity) and type(now) is type(before) and now is not before:
                run.escape(now)
                run.heap.write(entity, key, Unknown("the analysis budget ran out"))


def _is_fact(value: Value) -> bool:
    return Held in map(type, options(value))


def _keeps_changing(before: Value, now: Value) -> bool:
    if any(
        type(option) is Const and not isinstance(option.value, bool | None)
        for option in options(now)
    ):
        return True
    return isinstance(now, Items) or (type(now) is type(before) and type(now) is not Const)
