import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
import torchvision
from safetensors.numpy import save_file

from damagemap import InputError
from damagemap.learning.encoders.choice import make_encoder
from damagemap.learning.encoders.devices import choose_device
from damagemap.learning.encoders.pretrained import load_pretrained
from damagemap.learning.encoders.torch_encoder import ResNet, TorchEncoder
from damagemap.learning.features.pooling import Chips, FeatureLayout, encode_chips
from tests.programs import command, flags

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")),
    pytest.param(
        "mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS")
    ),
]


@pytest.fixture(scope="module")
def weights():
    return load_pretrained("resnet18", None)


@pytest.fixture(scope="module")
def chips(town):
    post, pre = (np.stack(np.split(image[20:84], 12, axis=1)) for image in (town.post, town.pre))
    return Chips(post, pre, np.full((12, 64, 64), 255, np.uint8))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.002), ("auto", 0.18)])
def test_every_device_reproduces_the_plain_network(device, precision, tolerance, weights, chips):
    with torch.inference_mode():
        plain = ResNet(weights)(torch.tensor(chips.post))[-1].numpy()
    encoder = make_encoder(weights, device, precision, chips.post, 2)
    result = encoder.run(lambda maps, images: maps(images), chips.post)[-1]
    assert np.linalg.norm(result - plain) < tolerance * np.linalg.norm(plain)


@pytest.mark.parametrize("device", DEVICES)
def test_out_of_memory_shrinks_the_batch(device, weights, chips):
    encoder = make_encoder(weights, device, "float32", chips.post, 2)
    expected, forward = encode_chips(encoder, chips, 1), encoder._backbone.forward

    def cramped(images):
        if len(images) > 4:
            raise torch.OutOfMemoryError
        return forward(images)

    encoder._backbone.forward = cramped
    assert np.allclose(encode_chips(encoder, chips, 1), expected, atol=0.01)


@pytest.mark.parametrize("zoom", [1, 1.5, 2.25])
def test_the_dates_are_compared_place_by_place(zoom, weights, chips):
    encoder = make_encoder(weights, "cpu", "float32", chips.post, 2)
    start = sum(FeatureLayout(weights.spec.stage_widths, has_pre=True).post_groups)

    def likeness(pre):
        return encode_chips(encoder, chips._replace(pre=pre), zoom)[:, start : start + 8].mean()

    moved = [np.roll(chips.post, step, axis) for step in (-4, 4) for axis in (1, 2)]
    assert likeness(chips.post) > max(map(likeness, moved))


def test_a_missing_device_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="no usable cuda"):
        choose_device("cuda")


@pytest.mark.slow
def test_offline_weights_are_asked_for_by_hand_but_predict_needs_none(inputs, clean_run, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    refused = command("map", *flags(inputs), "--out", tmp_path / "a", **offline)
    assert refused.returncode == 2
    assert "damagemap weights --out" in refused.stderr
    unmarked = flags(inputs.model_copy(update={"marks": None}))
    model = clean_run.folder / "model.safetensors"
    assert (
        command(
            "predict", "--model", model, *unmarked, "--out", tmp_path / "b", **offline
        ).returncode
        == 0
    )


def test_resnet50_runs_in_int8_as_in_torch(chips, tmp_path):
    torch.manual_seed(0)
    state = torchvision.models.resnet50()
    save_file({k: v.numpy() for k, v in state.state_dict().items()}, tmp_path / "model.safetensors")
    backbone = load_pretrained("resnet50", str(tmp_path))
    quick, exact = (make_encoder(backbone, "cpu", p, chips.post, 2) for p in ("auto", "float32"))
    features, expected = (encode_chips(e, chips, 1).astype(float) for e in (quick, exact))
    assert quick.precision.startswith("int8")
    assert features.shape == (12, FeatureLayout((64, 256, 512, 1024), has_pre=True).size)
    assert np.linalg.norm(features - expected) < 0.1 * np.linalg.norm(expected)
    with pytest.raises(InputError, match="not hold the weights of a resnet18"):
        load_pretrained("resnet18", str(tmp_path))


@pytest.mark.parametrize("fault", ["garbage", "no kernels"])
def test_an_accelerator_that_fails_its_proof_is_not_used(fault, weights, chips, monkeypatch):
    class Faulty(TorchEncoder):
        def __init__(self, backbone, device, threads, *, mixed):
            super().__init__(backbone, "cpu", threads, mixed=False)
            self.is_faulty = device != "cpu"

        def _maps(self, images):
            if self.is_faulty and fault == "no kernels":
                raise RuntimeError("no kernel image is available")
            return super()._maps(images // 2 if self.is_faulty else images)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("damagemap.learning.encoders.torch_encoder.TorchEncoder", Faulty)
    encoder = make_encoder(weights, "cuda", "auto", chips.post, 2)
    assert (encoder.device, encoder.precision) == ("cpu", "int8")
    assert ("differ" if fault == "garbage" else "no kernel image") in encoder.warning


def test_a_card_that_torch_cannot_use_is_told_of(weights, chips, monkeypatch):
    monkeypatch.setattr("damagemap.learning.encoders.devices._has_nvidia_driver", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "Install a CUDA build" in make_encoder(weights, "auto", "auto", chips.post, 2).warning
    with pytest.raises(InputError, match="Install a CUDA build"):
        choose_device("cuda")


def test_one_thread_does_all_of_a_devices_work(weights, chips):
    encoder, threads = make_encoder(weights, "cpu", "float32", chips.post, 1), set()

    def recipe(maps, images):
        threads.add(threading.get_ident())
        return maps(images)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(partial(encoder.run, recipe), [chips.post] * 3))
    assert len(threads) == 1
