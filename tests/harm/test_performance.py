"""What the slow or imprecise forms cost on real torch, counted and never timed."""

import os

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.kit.real_torch import run_examples, run_program
from torchlint.checks import all_rules


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(func.overloadpacket.__name__)
        return func(*args, **(kwargs or {}))


def count(rule_name, operator):
    """How often the bad and the good example run one of torch's operators."""
    rule, counts = all_rules()[rule_name], []
    for program in (rule.bad, rule.good):
        with Recording() as recording:
            run_program(program)
        counts.append(recording.names.count(operator))
    return tuple(counts)


def test_create_then_move():
    assert count("create-then-move", "_to_copy") == (1, 0)


def test_inference_with_grad():
    bad, good = run_examples("inference-with-grad")
    assert bad["scores"].grad_fn._saved_mat1.shape == (8, 4)
    assert good["scores"].grad_fn is None


def test_sync_in_loop():
    """On a GPU this operator copies a number to the host, and so waits."""
    assert count("sync-in-loop", "_local_scalar_dense") == (20, 1)


def test_loader_settings():
    bad, good = run_examples("loader-settings")
    assert {int(reader) for reader in bad["loader"]} == {os.getpid()}
    assert os.getpid() not in {int(reader) for reader in good["loader"]}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only a GPU queues its work")
def test_unsynchronized_timing():
    matrix = torch.ones(8192, 8192, device="cuda")
    for _ in range(10):
        matrix @ matrix
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()
    assert torch.cuda.current_stream().query()


def test_unstable_math():
    bad, good = run_examples("unstable-math")
    assert (bad["small"], bad["large"]) == (0, torch.inf)
    assert (good["small"].item(), good["large"].item()) == pytest.approx((1e-9, 100.693), rel=1e-4)
