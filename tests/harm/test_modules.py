import torch

from tests.kit.real_torch import run_examples


def nets(rule):
    return [program["net"] for program in run_examples(rule)]


def is_repeatable(net):
    x = torch.ones(64, 4)
    return torch.equal(net(x), net(x))


def test_layer_in_forward():
    bad, good = nets("layer-in-forward")
    assert (is_repeatable(bad), is_repeatable(good)) == (False, True)
    assert (len(bad.state_dict()), len(good.state_dict())) == (2, 4)


def test_dropout_ignores_eval():
    assert [is_repeatable(net) for net in nets("dropout-ignores-eval")] == [False, True]


def test_unregistered_module():
    assert [len(list(net.parameters())) for net in nets("unregistered-module")] == [0, 6]


def test_unregistered_parameter():
    assert [len(list(net.parameters())) for net in nets("unregistered-parameter")] == [0, 1]


def test_unregistered_buffer():
    bad, good = (net.to("meta") for net in nets("unregistered-buffer"))
    assert (bad.mean.device.type, good.mean.device.type) == ("cpu", "meta")
