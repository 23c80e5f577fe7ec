"""Take in uploaded files, each checked before anything opens it."""

import itertools
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from damagemap.commands.report import FILES, REMOVE, take_report
from damagemap.commands.requests import Report, Request
from damagemap.core.flags import Flag
from damagemap.inputs.files import Reading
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
from damagemap.run.open_run import OpenRun
from tiles.atomic import link_or_copy, scratch_folder
from tiles.errors import InputError

MAX_SCENE_BYTES = 20 * 2**30
MAX_FILES = 1000
LIMITS = (
    f"Up to {MAX_FILES:,} files a scene and {MAX_SCENE_BYTES >> 30} GB a file. "
    "Footprints and marks: "
    f"up to {MAX_LAYER_BYTES >> 30} GB, or {MAX_TEXT_BYTES >> 20} MB as GeoJSON, KML or GPX."
)
FILE_KINDS = ("scene", "layer", "layers", "file")
# What a person may type beside the files of a new run.
TYPED_FIELDS = (*Reading.model_fields, "pre_date", "post_date")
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


def page_flags(request: type[Request]) -> list[Flag]:
    """Return the flags that the page offers. The others are for whoever runs the server."""
    return [each for each in request.flags() if each.topic not in ("local", "machine")]


def typed_options(request: type[Request], form: Mapping[str, Any]) -> dict[str, str]:
    """Return what was typed into a form. A page may name no file or address."""
    texts = (each.name for each in page_flags(request) if each.kind not in FILE_KINDS)
    typed = {name: form[name].strip() for name in texts if isinstance(form.get(name), str)}
    if typed.get("crs") and not CRS_NAME.fullmatch(typed["crs"]):
        raise InputError("--crs", "is not a code", "Give one such as EPSG:32610")
    return {name: text for name, text in typed.items() if text}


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
        fix = f"Upload {', '.join(IMAGE_STARTS)} files"
        raise InputError(files[0].name, "is not an image", fix)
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
    """Check the files that people hand back. A zip of answer sheets gives those."""
    taken = []
    for file in _take_layers(sorted(received.glob("answers/*")), received / "checked"):
        members = bundled_files(file, Path(tempfile.mkdtemp(dir=received)))
        taken += members if any(map(is_answer_sheet, members)) else [file]
    if not taken:
        raise InputError("Hand back", "has no files", "Choose some")
    return taken


def take_files(request: type[Request], received: Path, kept: Path) -> dict[str, Any]:
    """Check a form's files, and put them into `kept`. `received` has a folder for each flag."""
    given: dict[str, Any] = {}
    try:
        for each in (each for each in page_flags(request) if each.kind in FILE_KINDS):
            files, folder = sorted(received.glob(f"{each.name}/*")), kept / each.name
            if files and each.name == "post":
                given[each.name] = take_scene(files, folder)
            elif (
                files and each.kind in ("scene", "file") and files[0].suffix.lower() in IMAGE_STARTS
            ):
                given[each.name] = sorted(take_scene(files, folder).iterdir())
            elif files:
                given[each.name] = _take_layers(files, folder)
    except InputError:
        shutil.rmtree(kept, ignore_errors=True)
        raise
    finally:
        shutil.rmtree(received, ignore_errors=True)
    return given


def _take_layers(files: Sequence[Path], folder: Path) -> list[Path]:
    """Check any number of layers. The parts of a Shapefile stay together, and so do photos."""
    groups = defaultdict(list)
    for file in files:
        suffix = file.suffix.lower()
        is_part = suffix in SHAPEFILE_PARTS
        groups["" if suffix in PHOTO_SUFFIXES else file.stem if is_part else file.name].append(file)
    return [take_layer(each, folder / str(number)) for number, each in enumerate(groups.values())]


def take_extras(opened: OpenRun, received: Path, fields: Mapping[str, str]) -> None:
    """Check uploaded areas, facilities and the like, and publish the run with them.

    In place of a file, a person may type "none"; or for the people, a column of the footprints.
    """
    frame = opened.view.require_mapped().buildings.frame
    typed = {name: fields[name].strip() for name in FILES if fields.get(name, "").strip()}
    for name, text in typed.items():
        if text != REMOVE and not (name == "population" and text in frame):
            raise InputError(name, f"cannot be {text!r}", "Choose a file")
    with scratch_folder(received.parent) as kept, opened.recording() as state:
        files = take_files(Report, received, kept)
        take_report(opened, state, Report.of(**typed_options(Report, fields) | typed | files))
    opened.save()
