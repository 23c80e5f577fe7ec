"""The pretrained backbone's weights: from a folder, the cache, or one download."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from tiles.errors import InputError
from tiles.grid import Array

Weights = dict[str, Array]

FILE_NAME = "model.safetensors"
USED_LAYERS = {
    # Stage 3's second block takes a sixth of the time, and makes no map better.
    "resnet18": ("conv1.", "bn1.", "layer1.", "layer2.", "layer3.0."),
    "resnet50": ("conv1.", "bn1.", "layer1.", "layer2.", "layer3."),
}
PIXEL_MEAN = (0.485, 0.456, 0.406)
PIXEL_STD = (0.229, 0.224, 0.225)


def architecture(weights: Weights) -> str:
    return "resnet50" if "layer1.0.conv3.weight" in weights else "resnet18"


def stage_widths(weights: Weights) -> tuple[int, ...]:
    """The channels of the stem and of stages 1 to 3."""
    return (64, 256, 512, 1024) if architecture(weights) == "resnet50" else (64, 64, 128, 256)


def load_pretrained(backbone: str, folder: str | None) -> Weights:
    repository = f"timm/{backbone}.a1_in1k"
    by_hand = (
        f"On a connected machine, download https://huggingface.co/{repository}/resolve/main/"
        f"{FILE_NAME}; copy it into a folder here, and give that folder as --weights"
    )
    path = Path(folder) if folder else _cached_or_downloaded(repository, by_hand)
    path = path / FILE_NAME if path.is_dir() else path
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(path, f"cannot be read as weights ({error})", by_hand) from error
    if "layer3.1.conv2.weight" not in weights or architecture(weights) != backbone:
        raise InputError(path, f"does not hold the weights of a {backbone}", by_hand)
    return {
        name: values
        for name, values in weights.items()
        if name.startswith(USED_LAYERS[backbone]) and not name.endswith("num_batches_tracked")
    }


def _cached_or_downloaded(repository: str, by_hand: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, FILE_NAME), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, FILE_NAME))
    except Exception as error:  # the hub's client raises its HTTP library's own errors too
        raise InputError(repository, "is not cached and cannot be downloaded", by_hand) from error
