"""Take in uploaded files, each checked before anything opens it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from damagemap import InputError
from damagemap.session import (
    CRS_NAME,
    IMAGE_STARTS,
    MAX_LAYER_BYTES,
    MAX_TEXT_BYTES,
    SHAPEFILE_PARTS,
    SUFFIXES,
    check_image,
    check_layer,
    link_or_copy,
    pointing_error,
    require_under,
)
from ui.viewer.wording import FIELDS

MAX_SCENE_BYTES = 20 * 2**30
MAX_FILES = 1000
LIMITS = (
    f"Up to {MAX_FILES:,} files a scene and {MAX_SCENE_BYTES >> 30} GB a file. "
    "Footprints and marks: "
    f"up to {MAX_LAYER_BYTES >> 30} GB, or {MAX_TEXT_BYTES >> 20} MB as GeoJSON, KML or GPX."
)
WORLD_FILES = (".tfw", ".tifw", ".pgw", ".pngw", ".jgw", ".jpgw", ".j2w", ".wld")


def safe_name(name: str) -> str:
    return re.sub(r"[^\w .()+-]", "_", name).lstrip(". _")[-150:] or "file"


def typed_answers(form: Mapping[str, Any]) -> dict[str, str]:
    answers = {name: text for name in FIELDS if (text := (form.get(name) or "").strip())}
    if "crs" in answers and not CRS_NAME.fullmatch(answers["crs"]):
        raise InputError("--crs", "is not a code", "Give one such as EPSG:32610")
    return answers


def left_out_of_scene(files: Sequence[Path]) -> list[Path]:
    """All but images, world files and cloud masks. Other sidecars could name other files."""
    return [
        file for file in files if file.suffix.lower() not in (*IMAGE_STARTS, *WORLD_FILES, ".gpkg")
    ]


def _place(files: Sequence[Path], folder: Path) -> list[Path]:
    if len(files) > MAX_FILES:
        raise InputError(folder.name, f"has over {MAX_FILES:,} files", "Use the command line")
    folder.mkdir(parents=True)
    placed = [folder / safe_name(file.name) for file in files]
    for file, target in zip(files, placed, strict=True):
        if target.exists():
            raise InputError(target.name, "was uploaded twice", "Remove or rename one")
        link_or_copy(file, target)
    return placed


def take_scene(files: Sequence[Path], folder: Path) -> Path:
    kept = sorted(set(files) - set(left_out_of_scene(files)))
    for file in kept:
        require_under(file, file.stat().st_size, MAX_SCENE_BYTES)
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
