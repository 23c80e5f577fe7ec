import huggingface_hub
import numpy as np
import pytest
import shapely
import torch

import damagemap
from damagemap import InputError, Settings
from damagemap.learning.encoders import pretrained
from damagemap.learning.encoders.pretrained import SEGMENTER_NAME, segmenter_folder
from damagemap.learning.finder.outlining import segmenter
from damagemap.learning.finder.outlining.masks import best_for_a_mark
from tiles.grid import Window

pytestmark = pytest.mark.slow
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.mps.is_available(), reason="no MPS")),
]


@pytest.mark.parametrize("device", DEVICES)
def test_a_point_outlines_a_small_or_a_large_building_on_every_device(device):
    window = Window(500, 900, 384, 320)
    rgb = np.random.default_rng(0).integers(70, 90, (*window.shape, 3), np.uint8)
    rgb[30:54, 10:46] += 120
    rgb[100:220, 120:330] += 90
    opened = segmenter.open_segmenter(Settings(device=device))
    found = opened.masks_at(opened.embed(rgb, window), np.array([[530.0, 940], [720, 1060]]))
    true = shapely.box(510, 930, 546, 954), shapely.box(620, 1000, 830, 1120)
    for masks, building in zip(found, true, strict=True):
        outline = best_for_a_mark(masks, 0.5).outline
        assert outline.intersection(building).area > 0.85 * outline.union(building).area
    assert not opened.warning


def test_a_device_that_disagrees_with_the_cpu_fails_its_proof():
    exact, faulty = (segmenter.Segmenter(segmenter_folder(None), "cpu", None) for _ in range(2))
    assert segmenter.proven(faulty, exact) is faulty
    faulty._network.mask_decoder.conv_s0.weight *= -1
    with pytest.raises(RuntimeError, match="differ"):
        segmenter.proven(faulty, exact)


def test_offline_its_weights_come_from_a_folder(tmp_path, monkeypatch):
    cached = segmenter_folder(None)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: 1 / 0)
    offline = Settings(weights=str(tmp_path), device="cpu")
    with pytest.raises(InputError, match=f"{SEGMENTER_NAME}.*damagemap weights --out"):
        segmenter.open_segmenter(offline)
    (folder := tmp_path / SEGMENTER_NAME).mkdir()
    (folder / "config.json").symlink_to(cached / "config.json")
    with pytest.raises(InputError, match="cannot be read as the segmenter"):
        segmenter.open_segmenter(offline)
    (folder / "model.safetensors").symlink_to(cached / "model.safetensors")
    assert segmenter.open_segmenter(offline)


def test_all_weights_are_saved_for_a_machine_offline(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "ENCODERS", {"resnet18": pretrained.ENCODERS["resnet18"]})
    folder = str(damagemap.save_weights(tmp_path / "weights"))
    monkeypatch.setattr(pretrained, "_cached_or_downloaded", lambda *_: 1 / 0)
    assert pretrained.load_pretrained("resnet18", folder).spec.name == "resnet18"
    assert segmenter.open_segmenter(Settings(weights=folder, device="cpu"))


def test_a_card_that_fails_in_float16_is_tried_in_float32(monkeypatch):
    def on(_, device, half):
        if half is torch.float16:
            raise RuntimeError("overflow")
        return device

    monkeypatch.setattr(segmenter, "Segmenter", on)
    monkeypatch.setattr(segmenter, "proven", lambda tried, _: tried)
    assert segmenter._opened.__wrapped__(None, "cuda", "auto") == "cuda"


def test_a_download_shows_its_progress_and_keeps_its_cause(monkeypatch):
    def download(*_, tqdm_class, **__):
        with tqdm_class(total=3 << 20) as bar:
            bar.update(1 << 20)
        raise OSError("No space left on device")

    steps = []
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InputError, match="No space left"):
        segmenter_folder(None, lambda _, *step: steps.append(step))
    assert steps == [(1, 3)]
