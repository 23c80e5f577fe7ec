"""Take in uploaded files, each checked before anything opens it."""

import itertools
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from damagemap.core.config_files import validate
from damagemap.core.flags import flags_of
from damagemap.inputs.files import Inputs, Reading
from damagemap.inputs.mark_files import is_answer_sheet
from damagemap.inputs.untrusted import (
    CRS_NAME,
    IMAGE_STARTS,
    MAX_LAYER_BYTES,
    MAX_TEXT_BYTES,
    check_image,
    check_layer,
    pointing_error,
    require_under,
)
from damagemap.inputs.vectors.formats import SHAPEFILE_PARTS, SUFFIXES, bundled_files
from damagemap.inputs.vectors.photos import PHOTO_SUFFIXES
from damagemap.results.store.folder import UPLOADS
from damagemap.run.open_run import OpenRun
from damagemap.run.pipeline.extra_files import REMOVE, ExtraFiles, add_extras
from tiles.atomic import link_or_copy
from tiles.errors import InputError

MAX_SCENE_BYTES = 20 * 2**30
MAX_FILES = 1000
LIMITS = (
    f"Up to {MAX_FILES:,} files a scene and {MAX_SCENE_BYTES >> 30} GB a file. "
    "Footprints and marks: "
    f"up to {MAX_LAYER_BYTES >> 30} GB, or {MAX_TEXT_BYTES >> 20} MB as GeoJSON, KML or GPX."
)
# What a person may type beside the files, and the part of it that can differ in a later version.
TYPED_FIELDS = (*Reading.model_fields, "pre_date", "post_date")
VERSION_FIELDS = ("bands", "post_date", *flags_of(Inputs, "crs", "grades"))
VERSION_FILES = ("post", "marks", "field_marks")
EXTRA_CHOICES = (
    "areas_layer",
    "area_name",
    "area_code",
    "population_column",
    "facility_name",
    "lang",
)
WORLD_FILES = (".tfw", ".tifw", ".pgw", ".pngw", ".jgw", ".jpgw", ".j2w", ".wld")


def safe_name(name: str) -> str:
    return re.sub(r"[^\w .()+-]", "_", name).lstrip(". _")[-150:] or "file"


def free_name(folder: Path, name: str) -> Path:
    """Return a place for an upload. Every team's file may have the same name."""
    first = folder / safe_name(name)
    others = (first.with_stem(f"{first.stem} ({number})") for number in itertools.count(2))
    return next(file for file in itertools.chain([first], others) if not file.exists())


def size_limit(*, is_scene: bool) -> int:
    """Return the most bytes that one uploaded file may have."""
    return MAX_SCENE_BYTES if is_scene else MAX_LAYER_BYTES


def typed_answers(form: Mapping[str, Any]) -> dict[str, str]:
    answers = {name: text for name in TYPED_FIELDS if (text := (form.get(name) or "").strip())}
    if "crs" in answers and not CRS_NAME.fullmatch(answers["crs"]):
        raise InputError("--crs", "is not a code", "Give one such as EPSG:32610")
    return answers


def left_out_of_scene(files: Sequence[Path]) -> list[Path]:
    """Return the files that are no image, world file or mask. Those could name other files."""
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
    """Check and keep one file, or the parts of one Shapefile, or any number of photos."""
    if all(file.suffix.lower() in PHOTO_SUFFIXES for file in files):
        _place(files, folder / "photos")  # they are only ever opened as JPEGs
        return folder / "photos"
    main = [file for file in files if file.suffix.lower() in SUFFIXES]
    if len(main) != 1:
        fix = f"Upload one file ending in {', '.join(SUFFIXES)}"
        raise InputError(", ".join(file.name for file in files), "is not one layer", fix)
    parts = [file for file in files if file.suffix.lower() in SHAPEFILE_PARTS[1:]]
    placed = _place(main + parts, folder)
    for file in placed:
        check_layer(file)
    return placed[0]


def take_returns(received: Path) -> list[Path]:
    """Check the files that people hand back. A zip of tables gives those; photos stay together."""
    files, taken = sorted(received.glob("answers/*")), []
    photos = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
    layers = [file for file in files if file.suffix.lower() not in SHAPEFILE_PARTS[1:]]
    for number, file in enumerate(file for file in layers if file not in photos):
        parts = [each for each in files if each.stem == file.stem and each not in layers]
        checked = take_layer([file, *parts], received / str(number))
        (folder := received / f"{number}-unpacked").mkdir()
        members = bundled_files(checked, folder)
        taken += members if any(map(is_answer_sheet, members)) else [checked]
    if not (taken or photos):
        raise InputError("Hand back", "has no files", "Choose some")
    return taken + ([take_layer(photos, received / "photos")] if photos else [])


def take_version_files(received: Path, run_folder: Path) -> tuple[dict[str, Any], Path]:
    """Check and keep the files for a next version. `received` has a folder for each kind.

    Returns them as fields of Inputs, and the folder in the run that now holds them.
    """
    kept = run_folder / UPLOADS / f"update-{secrets.token_hex(4)}"
    files = {}
    try:
        for kind in filter(Path.exists, (received / name for name in VERSION_FILES)):
            take = take_scene if kind.name == "post" else take_layer
            files[kind.name] = take(sorted(kind.iterdir()), kept / kind.name)
        if not files:
            fix = "Choose a scene, marks or field reports"
            raise InputError("The new version", "has no files", fix)
    except InputError:
        shutil.rmtree(kept, ignore_errors=True)
        raise
    finally:
        shutil.rmtree(received, ignore_errors=True)
    return files, kept


def take_extras(opened: OpenRun, received: Path, fields: Mapping[str, str]) -> None:
    """Check uploaded areas, facilities and the like, and publish the run with them.

    `received` has a folder for each kind. `fields` are typed choices, which never name a file.
    """
    frame = opened.view.require_mapped().buildings.frame
    given: dict[str, Any] = {key: text.strip() for key, text in fields.items() if text.strip()}
    for key, text in given.items():
        is_column = key == "population" and text in frame
        if key not in EXTRA_CHOICES and text != REMOVE and not is_column:
            raise InputError(key, f"cannot be {text!r}", "Choose a file")
    try:
        for kind in sorted(received.glob("*")):
            files, checked = sorted(kind.iterdir()), received / ".checked" / kind.name
            if kind.name == "logo" or files[0].suffix.lower() in IMAGE_STARTS:
                given[kind.name] = sorted(take_scene(files, checked).iterdir())
            else:
                stems = sorted({file.stem for file in files})
                layers = [[file for file in files if file.stem == stem] for stem in stems]
                given[kind.name] = [take_layer(x, checked / str(n)) for n, x in enumerate(layers)]
        with opened.recording() as state:
            add_extras(state, opened.scenes, validate(ExtraFiles, given, "The form"), None)
    finally:
        shutil.rmtree(received, ignore_errors=True)
    opened.save()
