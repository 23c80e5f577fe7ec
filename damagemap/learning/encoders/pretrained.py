"""Pretrained weights: from a folder, the cache, or one download."""

import shutil
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file

from damagemap.core.progress import Progress, silent
from damagemap.learning.encoders.spec import ENCODERS, Backbone
from tiles.atomic import atomic_path
from tiles.errors import InputError

FILE_NAME = "model.safetensors"
SEGMENTER_NAME = "sam2.1-hiera-tiny"
SEGMENTER_REPOSITORY = f"facebook/{SEGMENTER_NAME}"
SEGMENTER_REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
SEGMENTER_FILES = ("config.json", FILE_NAME)
BY_HAND = (
    "On a connected machine, run `damagemap weights --out FOLDER`. Copy that folder here, and give "
    "it as --weights"
)


def load_pretrained(name: str, folder: str | None, progress: Progress = silent) -> Backbone:
    """Load a backbone's weights, from `folder` if one is given."""
    spec = ENCODERS[name]
    path = Path(folder or _cached_or_downloaded(spec.repository, spec.revision, progress))
    path = path / name if (path / name).is_dir() else path
    path = path / FILE_NAME if path.is_dir() else path
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        fix = BY_HAND
        raise InputError(path, f"cannot be read as weights ({error})", fix, "machine") from error
    last = weights.get(f"layer3.1.conv{spec.convolutions}.weight")
    is_deeper = f"layer3.1.conv{spec.convolutions + 1}.weight" in weights
    if last is None or is_deeper:
        raise InputError(path, f"does not hold the weights of a {name}", BY_HAND, "machine")
    used = [k for k in weights if k.startswith(spec.layer_prefixes) and "num_batches" not in k]
    return Backbone(spec, {key: weights[key] for key in used})


def segmenter_folder(weights: str | None, progress: Progress = silent) -> Path:
    """Return the folder with the segmenter's files: within `weights` if it is there."""
    if weights and (Path(weights) / SEGMENTER_NAME).is_dir():
        return Path(weights) / SEGMENTER_NAME
    source = SEGMENTER_REPOSITORY, SEGMENTER_REVISION
    return [_cached_or_downloaded(*source, progress, name) for name in SEGMENTER_FILES][-1].parent


def save_weights(out: str | Path, *, progress: Progress = silent) -> Path:
    """Save all pretrained weights into a folder, for `--weights` on a machine without network."""
    files = {
        Path(name, FILE_NAME): _cached_or_downloaded(spec.repository, spec.revision, progress)
        for name, spec in ENCODERS.items()
    }
    segmenter = segmenter_folder(None, progress)
    files |= {Path(SEGMENTER_NAME, name): segmenter / name for name in SEGMENTER_FILES}
    for name, file in files.items():
        with atomic_path(out / name) as draft:
            shutil.copyfile(file, draft)
    return Path(out)


def _cached_or_downloaded(
    repository: str, revision: str, progress: Progress, name: str = FILE_NAME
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
        raise InputError(repository, cause, BY_HAND, "machine") from error
