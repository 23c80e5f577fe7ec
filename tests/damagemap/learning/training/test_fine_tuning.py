"""NcPU through the whole backbone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import damagemap
from damagemap.commands.evaluate import average_precision
from damagemap.commands.viewer import ServedRun
from damagemap.core.parameters import EmbeddingParameters, NcPUParameters
from damagemap.core.progress import silent
from damagemap.learning.chance import is_beyond_chance
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.encoders.spec import PIXEL_STD, map_arrays
from damagemap.learning.encoders.torch_encoder import TorchEncoder
from damagemap.learning.features.embedding import fit_embedding
from damagemap.learning.features.pooling import Chips, FeatureLayout, chip_batch, encode_chips
from damagemap.learning.learners.interface import Samples
from damagemap.learning.learners.ncpu import NcPU
from damagemap.learning.model.model import Scorer
from damagemap.learning.training import backbone_trial, fine_tuning
from damagemap.learning.training.chip_views import ChipViews
from damagemap.learning.training.fine_tuning import FineTuning, Network
from damagemap.run.retraining import retrain
from tests.towns import truth_of

MARKS, ZOOM = 60, 0.5  # at half the size, a step takes a quarter of the time


def tinted_chips(damaged, seed):
    """Grey blotches. The damaged ones are redder, and just as much less blue."""
    rng = np.random.default_rng(seed)
    grey = rng.uniform(80, 170, (len(damaged), 8, 8, 1)).repeat(8, 1).repeat(8, 2)
    post = grey + np.where(damaged, 1, -1)[:, None, None, None] * np.array([40, 0, -40])
    return Chips(post.astype(np.uint8), None, np.full(post.shape[:3], 255, np.uint8))


@pytest.fixture(scope="module")
def tuning():
    """It starts from a backbone whose first layer cannot tell red from blue."""
    pretrained = load_pretrained("resnet18", None)
    same = pretrained.weights["conv1.weight"].mean(1, keepdims=True)
    blind = same * np.reshape(PIXEL_STD, (3, 1, 1)) / np.mean(PIXEL_STD)
    backbone = replace(
        pretrained, weights=pretrained.weights | {"conv1.weight": blind.astype("f4")}
    )
    chips = tinted_chips(np.arange(300) < 2 * MARKS, 0)
    encoder = TorchEncoder(backbone, "cpu", 1, mixed=False)
    features = encode_chips(encoder, chips, ZOOM).astype(np.float32)
    layout = FeatureLayout(backbone.spec.stage_widths, has_pre=False)
    embedding = fit_embedding(features, layout, EmbeddingParameters())
    x = embedding(features)
    samples = Samples(x[:MARKS], np.full(MARKS, -1), x[:0], np.empty(0, int), x[MARKS:])
    frozen = Network(backbone, Scorer(embedding, NcPU(steps=40, seed=0).fit(samples, silent)))
    return FineTuning(frozen, chips, (MARKS, 0), 25, NcPUParameters(trunk_learning_rate=2e-3), ZOOM)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 3])
def test_it_learns_what_the_frozen_backbone_cannot_see(tuning, seed, tmp_path):
    damaged, tuning = np.arange(200) % 4 == 0, replace(tuning, seed=seed)
    frozen, tuned = (
        average_precision(each.scores(tinted_chips(damaged, 1), ZOOM, "cpu"), damaged, ~damaged, 50)
        for each in (tuning.start, tuning.run("cpu", tmp_path / "state", silent))
    )
    assert frozen < 0.5 and tuned > 0.9


@pytest.mark.slow
def test_a_training_that_was_stopped_resumes_to_the_same_weights(tuning, tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "SAVED_EVERY", 2)
    short, steps = replace(tuning, steps=4), []

    def stopping(stage, done, total):
        steps.append(done)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        short.run("cpu", tmp_path / "stopped", stopping)
    resumed = short.run("cpu", tmp_path / "stopped", stopping).backbone.weights
    assert steps[4:] == [2, 3]
    whole = short.run("cpu", tmp_path / "whole", silent).backbone.weights
    assert all(np.array_equal(resumed[name], whole[name]) for name in whole)
    assert not np.array_equal(whole["conv1.weight"], tuning.start.backbone.weights["conv1.weight"])


@pytest.mark.slow
@pytest.mark.parametrize("is_better", [True, False])
def test_a_trained_backbone_is_kept_only_if_it_is_better(is_better, inputs, tmp_path, monkeypatch):
    precisions = iter([0.5, 0.6 if is_better else 0.5])
    monkeypatch.setattr(backbone_trial, "_precision", lambda *_: next(precisions))
    monkeypatch.setattr(backbone_trial, "is_beyond_chance", lambda *_: True)
    settings = damagemap.load_settings("full", fine_tune_steps=2, learner="nsu")
    run = damagemap.map_damage(inputs, tmp_path / "run", settings=settings)
    opened = ServedRun(run.folder)
    model, stamp = opened.view.state.model(), opened.view.state.facts["blob:model"]
    pretrained = load_pretrained("resnet18", None).weights["conv1.weight"]
    assert np.array_equal(model.backbone.weights["conv1.weight"], pretrained) != is_better
    assert len(model.scorers) == 1 + is_better
    assert any("is not used" in each for each in run.warnings) != is_better
    assert damagemap.evaluate(run.folder, truth_of(inputs))["ap"] > 0.95
    retrain(opened, None, silent)
    assert opened.view.state.facts["blob:model"] == stamp


def test_views_share_geometry_but_not_colour():
    roof = np.zeros((1, 64, 64), np.uint8)
    roof[:, 14:30, 20:50] = 255
    image = (60 + roof // 2)[..., None].repeat(3, 3)
    torch.manual_seed(0)
    batch = ChipViews(Chips(image, image, roof), 1, "cpu")(torch.zeros(1, 8, dtype=int), True)
    on_roof = batch.post_pooling[0][:, 0].numpy()
    for post, pre, weights in zip(batch.post.numpy(), batch.pre.numpy(), on_roof, strict=True):
        assert np.corrcoef(post[2::4, 2::4, 0].ravel(), weights)[0, 1] > 0.85
        assert np.corrcoef(post[8:56, 8:56].ravel(), pre.ravel())[0, 1] > 0.95
        assert not np.allclose(post[8:56, 8:56], pre)
    assert len({weights.tobytes() for weights in on_roof}) == 8


def test_a_batch_on_the_device_is_the_one_that_the_encoders_get():
    images = np.random.default_rng(0).integers(256, size=(3, 2, 64, 64, 3), dtype=np.uint8)
    chips = Chips(images[0], images[1], images[2, ..., 0])
    ours, theirs = [], []
    map_arrays(ours.append, ChipViews(chips, 1, "cpu").plain(torch.arange(2)))
    map_arrays(theirs.append, chip_batch(chips, 1))
    for tensor, array in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(tensor, array, rtol=0.01)


@pytest.mark.parametrize(("gain", "is_kept"), [(0.05, False), (1.5, True)])
def test_a_gain_must_be_more_than_noise(gain, is_kept):
    noise = np.random.default_rng(0).normal(size=40)
    assert is_beyond_chance(noise - noise.mean() + gain) is is_kept
