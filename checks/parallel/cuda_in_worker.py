from collections.abc import Iterator

from torchlint.analysis.calls import Call
from torchlint.analysis.run import Run
from torchlint.checks.parallel._cuda import on_cuda_use
from torchlint.checks.rule import Note, Report, Rule
from torchlint.findings import Severity
from torchlint.pytorch.data.loaders import fetching_loader
from torchlint.pytorch.parallel.processes import worker_count, worker_start_method

rule = Rule(
    __name__,
    Severity.WARNING,
    summary="A data set or `collate_fn` uses CUDA in a DataLoader's worker.",
    why="""
        On Linux, workers are forked from the main process, and a forked process cannot use CUDA
        once its parent has. So the code runs with `num_workers=0` and fails with any other number.
        Where workers are spawned instead, each takes GPU memory for a context of its own.
    """,
    remedy="""
        Return CPU tensors, and move each batch in the training loop. `pin_memory=True` makes that
        move faster.
    """,
    when_to_ignore="Code that torchlint does not follow makes the workers start by `spawn`.",
    bad="""
        import torch
        from torch.utils.data import DataLoader, Dataset


        class Samples(Dataset):
            def __len__(self):
                return 2

            def __getitem__(self, index):
                return torch.ones(3).cuda()


        def first_batch():
            return next(iter(DataLoader(Samples(), num_workers=1)))
    """,
    good="""
        import torch
        from torch.utils.data import DataLoader, Dataset


        class Samples(Dataset):
            def __len__(self):
                return 2

            def __getitem__(self, index):
                return torch.ones(3)


        def first_batch():
            return next(iter(DataLoader(Samples(), num_workers=1)))
    """,
    errors=[
        "RuntimeError: Cannot re-initialize CUDA in forked subprocess. To use CUDA with "
        "multiprocessing, you must use the 'spawn' start method",
        "RuntimeError: CUDA error: initialization error",
    ],
    shown_by="gpu",
)


def used(call: Call, run: Run) -> Iterator[Report]:
    loader = fetching_loader(run)
    if loader and worker_count(run, loader) and worker_start_method(run, loader) in ("", "fork"):
        yield Report(
            call.site,
            f"`{call.site.text}` uses CUDA in a forked worker",
            "return CPU tensors, and move each batch in the training loop",
            notes=[Note(loader.origin, "this loader runs it in its workers")],
        )


on_cuda_use(rule, used)
