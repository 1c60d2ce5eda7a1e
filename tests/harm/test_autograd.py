"""What the autograd mistakes that do not raise do on real torch."""

import torch

from tests.kit.real_torch import run_examples


def test_requires_grad_no_effect():
    bad, good = run_examples("requires-grad-no-effect")
    assert bad["layer"].weight.requires_grad
    assert not good["layer"].weight.requires_grad


def test_deprecated_backward_hook():
    bad, good = run_examples("deprecated-backward-hook")
    assert torch.equal(good["seen"][0], good["x"].grad)
    assert bad["seen"][0].shape != bad["x"].grad.shape
