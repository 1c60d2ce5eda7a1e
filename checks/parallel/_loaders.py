"""Which loader the running code takes its batches from."""

from dataclasses import dataclass

from torchlint.analysis.choices import options
from torchlint.analysis.events import Loop, LoopFinished
from torchlint.analysis.instances import Instance
from torchlint.analysis.run import Run
from torchlint.analysis.sites import Site
from torchlint.analysis.values import NONE, Value, tick
from torchlint.checks.rule import Rule
from torchlint.pytorch.data.loaders import LoaderIterated
from torchlint.pytorch.data.samplers import BATCH_SAMPLER


@dataclass(frozen=True, slots=True)
class Pass:
    """One pass over a loader. `outer` are the loops that were running when it began."""

    loader: Instance
    site: Site
    outer: tuple[Loop, ...]
    time: int


class _Passes(list[Pass]):
    pass


def follow_passes(rule: Rule) -> None:
    rule.on(LoaderIterated)(_begin)
    rule.on(LoopFinished)(_end)


def open_passes(run: Run) -> list[Pass]:
    passes: list[Pass] = run.entry.scratch.get(_Passes, [])
    return passes


def _begin(event: LoaderIterated, run: Run) -> None:
    passes = run.scratch(_Passes)
    passes[:] = [each for each in passes if each.loader is not event.loader]
    passes.append(Pass(event.loader, run.here(), tuple(run.loops), tick()))


def _end(event: LoopFinished, run: Run) -> None:
    # A generator runs to its end here before its caller takes the first batch.
    if (passes := open_passes(run)) and run.frame.yielded is None:
        depth = len(run.loops)
        passes[:] = [each for each in passes if len(each.outer) < depth or _outlives(each, event)]


def _outlives(each: Pass, event: LoopFinished) -> bool:
    """Whether an iterator was made by hand, before a loop that does not run over it."""
    return each.time < event.loop.started and each.site.node.lineno < event.loop.site.node.lineno


def samplers_of(run: Run, loader: Instance) -> list[Value]:
    """What gives the loader its indices on each path."""
    found: list[Value] = []
    for batches in options(loader.attribute(run, "batch_sampler")):
        if batches == NONE:
            found += options(loader.attribute(run, "sampler"))
        elif isinstance(batches, Instance) and batches.cls is BATCH_SAMPLER:
            found += options(batches.attribute(run, "sampler"))
        else:
            found.append(batches)
    return found
