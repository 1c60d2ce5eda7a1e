"""What the parallel mistakes do on real torch."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest
import torch

from tests.kit.ranks import run_on_two_ranks
from tests.kit.real_torch import run_examples, run_program
from torchlint.checks import all_rules

RULES = all_rules()


@pytest.fixture(scope="module")
def on_ranks(tmp_path_factory):
    functions = {
        "wrapper-bypassed": "gradient",
        "missing-distributed-sampler": "samples",
        "rank-conditional-collective": "total",
    }
    programs = {
        f"{form} {name}": (getattr(RULES[name], form), function)
        for name, function in functions.items()
        for form in ("good", "bad")
    }
    return run_on_two_ranks(tmp_path_factory.mktemp("ranks"), programs)


def test_wrapper_bypassed(on_ranks):
    assert on_ranks["good wrapper-bypassed"] == ([[1.0] * 4], [[1.0] * 4])
    assert on_ranks["bad wrapper-bypassed"] == ([[0.0] * 4], [[2.0] * 4])


def test_missing_distributed_sampler(on_ranks):
    first, second = on_ranks["good missing-distributed-sampler"]
    assert sorted(first + second) == [0, 1, 2, 3]
    assert on_ranks["bad missing-distributed-sampler"] == ([0, 1, 2, 3], [0, 1, 2, 3])


def test_rank_conditional_collective(on_ranks):
    assert on_ranks["good rank-conditional-collective"] == (2, 2)
    waiting, gone = on_ranks["bad rank-conditional-collective"]
    assert waiting.startswith("RuntimeError")
    assert gone == 1


def test_sampler_epoch():
    bad, good = run_examples("sampler-epoch")
    assert bad["seen"][0] == bad["seen"][1]
    assert good["seen"][0] != good["seen"][1]


def test_replica_state_lost():
    """Without GPUs, the copy is made by the method that DataParallel uses for it."""
    example = run_program(RULES["replica-state-lost"].bad)
    model = example["Net"]()
    replica = model._replicate_for_data_parallel()
    replica(torch.ones(8, 4))
    assert replica.features.shape == (8, 2)
    assert model.features is None


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_cuda_in_worker(monkeypatch):
    """Without a GPU, only the flag that CUDA's fork handler would set is stood in for."""
    parent = os.getpid()
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: os.getpid() != parent)
    bad, good = run_examples("cuda-in-worker")
    assert good["first_batch"]().shape == (1, 3)
    with pytest.raises(RuntimeError, match="Cannot re-initialize CUDA in forked subprocess"):
        bad["first_batch"]()


@pytest.mark.parametrize(("has_started", "visible"), [(False, 1), (True, 4)])
def test_visible_devices_too_late(monkeypatch, has_started, visible):
    """Without a GPU, this shows only that torch stops reading the variable once CUDA has started.

    It asks the driver from then on, for which a machine with four GPUs is stood in.
    """
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: 4, raising=False)
    monkeypatch.setattr(torch.cuda, "_is_compiled", lambda: True)
    monkeypatch.setattr(torch.cuda, "_raw_device_count_nvml", lambda: 4)
    monkeypatch.setattr(torch.cuda, "_cached_device_count", None)
    monkeypatch.setattr(torch.cuda, "_initialized", has_started)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert torch.cuda.device_count() == 4
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert torch.cuda.device_count() == visible


def test_unguarded_workers(tmp_path):
    def run_where_workers_are_spawned(program):
        script = tmp_path / "script.py"
        choice = "import multiprocessing\nmultiprocessing.set_start_method('spawn', force=True)\n"
        script.write_text(choice + dedent(program))
        return subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)

    rule = RULES["unguarded-workers"]
    assert "tensor([3])" in run_where_workers_are_spawned(rule.good).stdout
    assert "bootstrapping phase" in run_where_workers_are_spawned(rule.bad).stderr
