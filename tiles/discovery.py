"""Which files make up a scene: a file, a folder, a glob, a URL, Maxar ARD or a STAC item."""

import glob
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urljoin

from tiles.errors import InputError
from tiles.remote import as_https, exists, fetch, is_url, suffix_of, without_secrets

IMAGE_SUFFIXES = (".tif", ".tiff", ".jp2", ".ntf", ".nitf", ".vrt", ".png", ".jpg", ".jpeg")
MAX_FILES = 50_000
ARD_VISUAL = "-visual"
ARD_CLOUD_ENDINGS = ("-clouds.tif", "-cloud-mask.tif", "-clouds.gpkg", "-cloud-mask.gpkg")
STAC_IMAGE_ASSETS = ("visual", "image", "rgb", "data", "analytic")
STAC_CLOUD_ASSETS = ("cloud-mask-raster", "clouds", "cloud-mask", "cloud")


@dataclass(frozen=True)
class SceneFile:
    """One image file, with what its sidecars or its STAC item say about it."""

    path: str
    cloud_mask: str | None = None
    acquired: str | None = None
    band_names: tuple[str, ...] = ()
    credit: str | None = None
    licence: str | None = None
    item_without_mask: str | None = None  # its STAC item, if that lists a mask that is missing
    sensor: str | None = None


def find_scene_files(location: str) -> list[SceneFile]:
    """List the image files at a location. None of them is opened."""
    location = as_https(location)
    if suffix_of(location) == ".json" or (is_url(location) and _answers_in_json(location)):
        return [stac_scene_file(_load_json(location), location)]
    if is_url(location):
        return [SceneFile(location)]
    path = Path(location).expanduser()
    if path.is_file() and path.suffix.lower() == ".zip":
        cause = "is a zip that holds no layer, and images are not read from one"
        raise InputError(location, cause, "Unzip it, and give the folder")
    if path.is_file():
        return [_with_sidecars(path.resolve())]
    if path.is_dir():
        found = [file for file in path.rglob("*") if not _is_hidden(file.relative_to(path))]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not found:
            raise InputError(location, "no such file or folder", "Check the path")
    images = _images_among(found)
    if not images:
        fix = f"Give a file or a folder of files ending in {', '.join(IMAGE_SUFFIXES)}"
        raise InputError(location, "holds no images", fix)
    if len(images) > MAX_FILES:
        cause = f"holds {len(images):,} images, over the limit of {MAX_FILES:,}"
        raise InputError(location, cause, "Split it into several events of a batch")
    files = [_dated(_with_sidecars(image.resolve()), image, path) for image in images]
    masks = {file.cloud_mask for file in files}
    return [file for file in files if file.path not in masks]


def _answers_in_json(url: str) -> bool:
    """Whether an address without a known ending serves a STAC item."""
    if suffix_of(url) in IMAGE_SUFFIXES:
        return False
    with suppress(OSError):
        return fetch(url, range(64))[0].lstrip().startswith(b"{")
    return False


def _dated(file: SceneFile, image: Path, folder: Path) -> SceneFile:
    """Take a file's date from its name or folder, where providers put it."""
    name = image.relative_to(folder).as_posix() if folder.is_dir() else image.name
    days = re.findall(r"(?<![\da-zA-Z])(20[0-3]\d)[-_]?(0\d|1[0-2])[-_]?([0-3]\d)", name)
    return replace(file, acquired="-".join(days[-1])) if days and not file.acquired else file


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _images_among(files: list[Path]) -> list[Path]:
    """Pick the images out of a folder's files."""
    images = sorted(f for f in files if f.suffix.lower() in IMAGE_SUFFIXES and f.is_file())
    # Beside real rasters, a picture without a world file is a preview, and a VRT repeats them.
    located = [image for image in images if not _is_preview(image)]
    return [image for image in located if image.suffix.lower() != ".vrt"] or located or images


def _is_preview(image: Path) -> bool:
    """Whether this is a picture without a world file."""
    if image.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        return False
    suffixes = (".pgw", ".jgw", ".wld", f"{image.suffix}w", f"{image.suffix}.aux.xml")
    return not any(image.with_suffix(s).exists() for x in suffixes for s in (x, x.upper()))


def _with_sidecars(image: Path) -> SceneFile:
    """Add the STAC item that lies beside an image, and a Maxar ARD image's cloud mask."""
    if not image.stem.lower().endswith(ARD_VISUAL):
        item = image.with_suffix(".json")
        with suppress(InputError):  # a file of that name may be anything
            if item.is_file() and "stac_version" in (beside := _load_json(str(item))):
                return _described_by(beside, str(image), None)
        return SceneFile(str(image), band_names=_dimap_bands(image))
    stem = image.stem[: -len(ARD_VISUAL)]
    masks = (image.with_name(stem + ending) for ending in ARD_CLOUD_ENDINGS)
    item = image.with_name(f"{stem}.json")
    mask = next((str(m) for m in masks if m.is_file()), None)
    described = _load_json(str(item)) if item.is_file() else {}
    return _described_by(described, str(image), mask)


def _dimap_bands(image: Path) -> tuple[str, ...]:
    """Return the band names of an Airbus delivery's tile. Its bands lie in their display order."""
    for file in image.parent.glob("DIM_*.[Xx][Mm][Ll]"):
        text = file.read_text("latin-1")
        colours = re.findall(r"<(RED|GREEN|BLUE)_CHANNEL>", text)
        if image.name in text and len(colours) == 3:
            return tuple(colours)
    return ()


def _described_by(item: dict[str, Any], path: str, mask: str | None) -> SceneFile:
    properties = item.get("properties") or {}
    sensor = properties.get("platform") or properties.get("constellation")
    return SceneFile(path, mask, item_date(item), (), *item_credit(item), sensor=sensor)


def item_credit(item: dict[str, Any]) -> tuple[str | None, str | None]:
    """Return who made a STAC item's imagery, and its licence."""
    properties = item.get("properties") or {}
    names = [p.get("name") for p in properties.get("providers") or () if isinstance(p, dict)]
    credit = ", ".join(filter(None, names)) or properties.get("oam:producer_name")
    return credit, properties.get("license") or item.get("license")


def item_date(item: dict[str, Any]) -> str | None:
    """Return when a STAC item's imagery was taken."""
    properties = item.get("properties") or {}
    stamp = properties.get("datetime") or properties.get("start_datetime")
    return str(stamp) if stamp else None


def stac_scene_file(item: dict[str, Any], location: str) -> SceneFile:
    """Find the image and the cloud mask among a STAC item's assets."""
    listed = item.get("assets")
    by_key = listed.items() if isinstance(listed, dict) else ()
    assets = {key: asset for key, asset in by_key if isinstance(asset, dict) and "href" in asset}
    by_role = [key for key, asset in assets.items() if "visual" in asset.get("roles", ())]
    image = next(
        (assets[key] for key in ("visual", *by_role, *STAC_IMAGE_ASSETS) if key in assets), None
    )
    if image is None:
        fix = "Give a STAC item with a 'visual' asset, or the image itself"
        raise InputError(without_secrets(location), "names no image", fix)

    def resolve(href: str) -> str:
        href = as_https(href)
        if is_url(location) or is_url(href):
            return urljoin(location, href)
        return str((Path(location).parent / href).resolve())

    listed_masks = [resolve(assets[key]["href"]) for key in STAC_CLOUD_ASSETS if key in assets]
    mask = next(filter(exists, listed_masks), None)
    without_mask = None
    if listed_masks and not mask:
        without_mask = PurePosixPath(without_secrets(location)).name
    bands = image.get("eo:bands") or image.get("bands") or ()
    keys = ("common_name", "eo:common_name", "name")
    names = tuple(next((str(band[key]) for key in keys if key in band), "") for band in bands)
    described = _described_by(item, resolve(image["href"]), mask)
    return replace(described, band_names=names, item_without_mask=without_mask)


def _load_json(location: str) -> dict[str, Any]:
    try:
        item = json.loads(fetch(location)[0] if is_url(location) else Path(location).read_bytes())
    except (OSError, ValueError) as error:
        cause = f"cannot be read as a STAC item ({error})"
        raise InputError(without_secrets(location), cause, "Check the path or address") from error
    return item if isinstance(item, dict) else {}
