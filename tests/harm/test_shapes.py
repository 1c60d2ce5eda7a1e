"""The harm that the shape rules warn of, where torch on a CPU raises nothing."""

import pytest
from torch._subclasses.fake_tensor import FakeTensorMode

from tests.kit.real_torch import run_examples, run_program
from torchlint.checks import all_rules


def test_discarded_result():
    bad, good = run_examples("discarded-result")
    assert bad["x"].shape == (28, 28)
    assert good["x"].shape == (1, 28, 28)


def test_device_mismatch():
    """Fake tensors follow torch's rules for devices without a GPU."""
    rule = all_rules()["device-mismatch"]
    bad, good = (
        text.replace("torch.cuda.is_available()", "True") for text in (rule.bad, rule.good)
    )
    with FakeTensorMode():
        with pytest.raises(RuntimeError, match=r"(?i)device"):
            run_program(bad)
        assert run_program(good)["total"].is_cuda
