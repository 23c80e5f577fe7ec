"""Which files make up a scene: a file, a folder, a glob, a URL, Maxar ARD or a STAC item."""

import glob
import json
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from tiles.errors import InputError

IMAGE_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".png", ".jpg", ".jpeg")
MAX_FILES = 50_000
HTTP_TIMEOUT_S = 30
HTTP_RETRIES = 3
ARD_VISUAL = "-visual"
ARD_CLOUD_ENDINGS = ("-clouds.tif", "-cloud-mask.tif", "-clouds.gpkg", "-cloud-mask.gpkg")
STAC_IMAGE_ASSETS = ("visual", "image", "rgb", "data", "analytic")
STAC_CLOUD_ASSETS = ("cloud-mask-raster", "clouds", "cloud-mask", "cloud")


@dataclass(frozen=True)
class SceneFile:
    path: str
    cloud_mask: str | None = None
    acquired: str | None = None
    band_names: tuple[str, ...] = ()


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def without_secrets(location: str) -> str:
    """A signed URL's query and password must not reach messages, records or reports."""
    if not is_url(location):
        return location
    parts = urlsplit(location)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def find_scene_files(location: str) -> list[SceneFile]:
    if without_secrets(location).lower().endswith(".json"):
        return [_read_stac_item(location)]
    if is_url(location):
        return [SceneFile(location)]
    path = Path(location).expanduser()
    if path.is_file():
        return [_with_ard_sidecars(path.resolve())]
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
    return [_with_ard_sidecars(image.resolve()) for image in images]


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _images_among(files: list[Path]) -> list[Path]:
    images = sorted(f for f in files if f.suffix.lower() in IMAGE_SUFFIXES and f.is_file())
    visual = [image for image in images if image.stem.lower().endswith(ARD_VISUAL)]
    if visual:
        return visual
    # Beside real rasters, a picture without a world file is a preview, and a VRT repeats them.
    located = [image for image in images if not _is_preview(image)]
    return [image for image in located if image.suffix.lower() != ".vrt"] or located or images


def _is_preview(image: Path) -> bool:
    if image.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        return False
    suffixes = (".pgw", ".jgw", ".wld", f"{image.suffix}w", f"{image.suffix}.aux.xml")
    return not any(image.with_suffix(s).exists() for x in suffixes for s in (x, x.upper()))


def _with_ard_sidecars(image: Path) -> SceneFile:
    if not image.stem.lower().endswith(ARD_VISUAL):
        return SceneFile(str(image))
    stem = image.stem[: -len(ARD_VISUAL)]
    masks = (image.with_name(stem + ending) for ending in ARD_CLOUD_ENDINGS)
    item = image.with_name(f"{stem}.json")
    acquired = _item_date(_load_json(str(item))) if item.is_file() else None
    return SceneFile(str(image), next((str(m) for m in masks if m.is_file()), None), acquired)


def _item_date(item: dict[str, Any]) -> str | None:
    properties = item.get("properties") or {}
    stamp = properties.get("datetime") or properties.get("start_datetime")
    return str(stamp) if stamp else None


def _read_stac_item(location: str) -> SceneFile:
    item = _load_json(location)
    listed = item.get("assets")
    assets = {
        key: asset
        for key, asset in (listed.items() if isinstance(listed, dict) else ())
        if isinstance(asset, dict) and "href" in asset
    }
    by_role = [key for key, asset in assets.items() if "visual" in asset.get("roles", ())]
    image = next((assets[key] for key in (*by_role, *STAC_IMAGE_ASSETS) if key in assets), None)
    if image is None:
        fix = "Give a STAC item with a 'visual' asset, or the image itself"
        raise InputError(without_secrets(location), "names no image", fix)

    def resolve(href: str) -> str:
        if is_url(location) or is_url(href):
            return urljoin(location, href)
        return str((Path(location).parent / href).resolve())

    mask = next((resolve(assets[key]["href"]) for key in STAC_CLOUD_ASSETS if key in assets), None)
    bands = image.get("eo:bands") or image.get("bands") or ()
    keys = ("common_name", "eo:common_name", "name")
    names = tuple(next((str(band[key]) for key in keys if key in band), "") for band in bands)
    return SceneFile(resolve(image["href"]), mask, _item_date(item), names)


def _load_json(location: str) -> dict[str, Any]:
    try:
        item = json.loads(_fetch(location) if is_url(location) else Path(location).read_bytes())
    except (OSError, ValueError) as error:
        cause = f"cannot be read as a STAC item ({error})"
        raise InputError(without_secrets(location), cause, "Check the path or address") from error
    return item if isinstance(item, dict) else {}


def _fetch(url: str, retries: int = HTTP_RETRIES) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=HTTP_TIMEOUT_S) as response:
            return bytes(response.read())
    except OSError as error:
        refused = isinstance(error, urllib.error.HTTPError) and error.code < 500
        if refused or not retries:
            raise
    time.sleep(0.5)
    return _fetch(url, retries - 1)
