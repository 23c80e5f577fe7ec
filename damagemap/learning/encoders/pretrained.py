"""Pretrained weights: from a folder, the cache, or one download."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

from damagemap.core.progress import Progress, silent
from damagemap.learning.encoders.spec import ENCODERS, Backbone
from tiles.errors import InputError

FILE_NAME = "model.safetensors"
SEGMENTER_NAME = "sam2.1-hiera-tiny"
SEGMENTER_REPOSITORY = f"facebook/{SEGMENTER_NAME}"
SEGMENTER_REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
SEGMENTER_FILES = ("config.json", FILE_NAME)


def load_pretrained(name: str, folder: str | None, progress: Progress = silent) -> Backbone:
    """Load a backbone's weights, from `folder` if one is given."""
    spec = ENCODERS[name]
    repository = spec.repository
    by_hand = (
        f"On a connected machine, download https://huggingface.co/{repository}/resolve/{spec.revision}/"
        f"{FILE_NAME}; copy it into a folder here, and give that folder as --weights"
    )
    path = Path(folder or _cached_or_downloaded(repository, spec.revision, by_hand, progress))
    path = path / FILE_NAME if path.is_dir() else path
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(
            path, f"cannot be read as weights ({error})", by_hand, "machine"
        ) from error
    last = weights.get(f"layer3.1.conv{spec.convolutions}.weight")
    is_deeper = f"layer3.1.conv{spec.convolutions + 1}.weight" in weights
    if last is None or is_deeper:
        raise InputError(path, f"does not hold the weights of a {name}", by_hand, "machine")
    used = [k for k in weights if k.startswith(spec.layer_prefixes) and "num_batches" not in k]
    return Backbone(spec, {key: weights[key] for key in used})


def segmenter_folder(weights: str | None, progress: Progress = silent) -> Path:
    """Return the folder with the segmenter's files: within `weights` if it is there."""
    if weights and (Path(weights) / SEGMENTER_NAME).is_dir():
        return Path(weights) / SEGMENTER_NAME
    by_hand = (
        f"Give --footprints. Or, on a connected machine, download {' and '.join(SEGMENTER_FILES)} "
        f"from https://huggingface.co/{SEGMENTER_REPOSITORY}/tree/{SEGMENTER_REVISION}, and copy "
        f"them into a folder {SEGMENTER_NAME} within the folder that you give as --weights"
    )
    files = [
        _cached_or_downloaded(SEGMENTER_REPOSITORY, SEGMENTER_REVISION, by_hand, progress, name)
        for name in SEGMENTER_FILES
    ]
    return files[0].parent


def _cached_or_downloaded(
    repository: str, revision: str, by_hand: str, progress: Progress, name: str = FILE_NAME
) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import tqdm

    if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(cached)

    class Bar(tqdm):
        """Hands the hub's progress on, in megabytes."""

        def __init__(self, **options: Any) -> None:
            self.done, self.size = options.get("initial", 0), options.get("total") or 0
            super().__init__(disable=True)  # type: ignore[no-untyped-call]

        def update(self, n: int = 1) -> None:
            self.done += n
            progress(f"Downloading {repository}, once", self.done >> 20, self.size >> 20)

    try:
        return Path(hf_hub_download(repository, name, revision=revision, tqdm_class=Bar))
    except Exception as error:  # the hub's client raises its HTTP library's own errors too
        reason = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        cause = f"is not cached and cannot be downloaded ({reason})"
        raise InputError(repository, cause, by_hand, "machine") from error
