import pytest
import torch

from damagemap.core.parameters import FinderParameters
from damagemap.learning.encoders.choice import make_encoder
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.finder.maps import fit_reductions, reduced_maps
from damagemap.learning.finder.scan import TrainedFinder
from damagemap.learning.finder.training import FinderNetwork
from damagemap.learning.model.model import Finder


def test_the_scan_answers_as_the_network_that_was_trained(town):
    images, weights = town.pre[None, :208, :272].copy(), load_pretrained("resnet18", None)
    encoder = make_encoder(weights, "cpu", "auto", images, 1)
    reductions = fit_reductions(encoder, images)
    torch.manual_seed(0)
    network = FinderNetwork().eval().requires_grad_(False)
    stages = reduced_maps(encoder, reductions, images)
    (expected,) = network([torch.tensor(s).permute(0, 3, 1, 2).float() for s in stages]).numpy()
    state = {name: values.numpy() for name, values in network.state_dict().items()}
    trained = TrainedFinder(Finder(weights, reductions, state, FinderParameters()))
    assert expected.std((1, 2)).min() > 0.01
    assert trained.both_answers(encoder, list(images))[0] == pytest.approx(expected, abs=2e-3)
