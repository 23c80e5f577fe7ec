import numpy as np
import pytest

import damagemap
from damagemap.encoders.pretrained import load_pretrained
from damagemap.features.pooling import Chips
from damagemap.migrate.models import open_model
from damagemap.training.fine_tuning import ViewMaker
from tests.towns import truth_of


def changed_layers(run):
    pretrained = load_pretrained("resnet18", None)
    used = open_model(run.folder / "model.safetensors")
    return {
        name
        for name, old in pretrained.weights.items()
        if not np.array_equal(old, used.backbone.weights[name])
    }


@pytest.mark.slow
def test_only_the_full_preset_changes_the_backbone(inputs, cloudy_run, tmp_path):
    settings = damagemap.load_settings("full", fine_tune_steps=3, steps=100)
    run = damagemap.map_damage(inputs, tmp_path / "run", settings=settings)
    assert {"conv1.weight", "layer3.0.conv2.weight"} <= changed_layers(run)
    assert damagemap.evaluate(run.folder, truth_of(inputs))["ap"] > 0.95
    assert not changed_layers(cloudy_run)


def test_views_share_geometry_but_not_colour():
    roof = np.zeros((1, 64, 64), np.uint8)
    roof[:, 10:30, 20:50] = 255
    image = (60 + roof // 2)[..., None].repeat(3, 3)
    views = ViewMaker(Chips(image, image, roof), 0)
    drawn = [views.view(0, strong=True) for _ in range(8)]
    for post, pre, mask in drawn:
        for date in (post, pre):
            assert np.corrcoef(date[..., 0].ravel(), mask.ravel())[0, 1] > 0.9
    assert any(not np.array_equal(post, pre) for post, pre, _ in drawn)
    assert len({mask.tobytes() for *_, mask in drawn}) > 4
