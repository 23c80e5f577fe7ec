"""Take in uploaded files, each checked before anything opens it."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from damagemap import InputError
from damagemap.session import (
    IMAGE_STARTS,
    MAX_LAYER_BYTES,
    MAX_TEXT_BYTES,
    SHAPEFILE_PARTS,
    SUFFIXES,
    check_image,
    check_layer,
    pointing_error,
    require_under,
)

MAX_SCENE_BYTES = 20 * 2**30
MAX_FILES = 1000
LIMITS = (
    f"Up to {MAX_FILES:,} files a scene and {MAX_SCENE_BYTES >> 30} GB a file. "
    "Footprints and marks: "
    f"up to {MAX_LAYER_BYTES >> 30} GB, or {MAX_TEXT_BYTES >> 20} MB as GeoJSON, KML or GPX."
)
WORLD_FILES = (".tfw", ".tifw", ".pgw", ".pngw", ".jgw", ".jpgw", ".j2w", ".wld")


def safe_name(name: str) -> str:
    return re.sub(r"[^\w .()+-]", "_", re.split(r"[/\\]", name)[-1]).lstrip(". ")[-150:] or "file"


def _place(files: Sequence[Path], folder: Path) -> list[Path]:
    if len(files) > MAX_FILES:
        raise InputError(folder.name, f"has over {MAX_FILES:,} files", "Use the command line")
    folder.mkdir(parents=True)
    placed = [folder / safe_name(file.name) for file in files]
    for file, target in zip(files, placed, strict=True):
        if target.exists():
            raise InputError(target.name, "was uploaded twice", "Remove or rename one")
        try:
            target.hardlink_to(file)
        except OSError:
            shutil.copy2(file, target)
    return placed


def take_scene(files: Sequence[Path], folder: Path) -> Path:
    """Keeps images, world files and cloud masks. Other sidecars could name other files."""
    kept = []
    for file in files:
        suffix = file.suffix.lower()
        require_under(file, file.stat().st_size, MAX_SCENE_BYTES)
        if suffix in IMAGE_STARTS or suffix in WORLD_FILES or suffix == ".gpkg":
            kept.append(file)
    if not any(file.suffix.lower() in IMAGE_STARTS for file in kept):
        if files[0].suffix.lower() in (".vrt", ".json"):
            raise pointing_error(files[0].name)
        raise InputError(
            files[0].name, "is not an image", f"Upload {', '.join(IMAGE_STARTS)} files"
        )
    for file in _place(kept, folder):
        if file.suffix.lower() in IMAGE_STARTS:
            check_image(file)
        elif file.suffix.lower() == ".gpkg":
            check_layer(file)
    return folder


def take_layer(files: Sequence[Path], folder: Path) -> Path:
    """One file, or the parts of one Shapefile."""
    main = [file for file in files if file.suffix.lower() in SUFFIXES]
    if len(main) != 1:
        fix = f"Upload one file ending in {', '.join(SUFFIXES)}"
        raise InputError(", ".join(file.name for file in files), "is not one layer", fix)
    parts = [file for file in files if file.suffix.lower() in SHAPEFILE_PARTS[1:]]
    placed = _place(main + parts, folder)
    for file in placed:
        check_layer(file)
    return placed[0]
