import pytest
import torch

from damagemap.core.parameters import FinderParameters
from damagemap.encoders.choice import make_encoder
from damagemap.encoders.pretrained import load_pretrained
from damagemap.finder.inference import TrainedFinder
from damagemap.finder.maps import fit_reductions, reduced_maps
from damagemap.finder.network import FinderNetwork
from damagemap.model.model import Finder


@pytest.mark.parametrize("dates", [("pre", "post"), ("post",)])
def test_the_scan_answers_as_the_network_that_was_trained(dates, town):
    images = [getattr(town, date)[:208, :272].copy() for date in dates]
    batches, weights = [image[None] for image in images], load_pretrained("resnet18", None)
    encoder = make_encoder(weights, "cpu", "auto", batches[0], 1)
    reductions = fit_reductions(encoder, batches)
    torch.manual_seed(0)
    network = FinderNetwork(len(dates))
    stages = reduced_maps(encoder, reductions, batches)
    expected = network.both_answers([torch.tensor(s).permute(0, 3, 1, 2) for s in stages])
    state = {name: values.numpy() for name, values in network.state_dict().items()}
    answers = TrainedFinder(Finder(weights, reductions, state, FinderParameters())).both_answers(
        encoder, images
    )
    assert expected.std((2, 3)).min() > 0.01
    assert answers == pytest.approx(expected, abs=1e-4)
