"""What the api rules warn of, on real torch."""

import os

import pytest
import torch

from tests.kit.real_torch import run_examples


def test_deprecated_api():
    bad, good = run_examples("deprecated-api")
    assert bad["scores"].grad_fn is not None
    assert good["scores"].grad_fn is None


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_unsafe_load(tmp_path):
    mark, checkpoint = tmp_path / "mark", tmp_path / "model.pt"
    torch.save({"weight": MakesFolder(mark)}, checkpoint)
    with pytest.raises(Exception, match="Weights only load failed"):
        torch.load(checkpoint)
    assert not mark.exists()
    torch.load(checkpoint, weights_only=False)
    assert mark.exists()
