"""A scene: the files of one date, taken as one image."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from tiles.cloud_masks import CloudRaster, open_cloud_raster
from tiles.discovery import find_scene_files
from tiles.errors import InputError
from tiles.grid import LONLAT, Array, reproject
from tiles.radiometry import Stretch, estimate_stretch
from tiles.remote import is_url, remote_stamp, suffix_of, without_secrets
from tiles.selection import select_sources
from tiles.source import (
    Source,
    content_stamp,
    file_stamp,
    parse_date,
)

RASTER_MASK_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".png")


@dataclass(frozen=True)
class Scene:
    """The checked files of one date. It holds no open file, and can be pickled."""

    name: str
    sources: tuple[Source, ...]
    stretch: Stretch | None
    acquired: str | None
    cloud_rasters: tuple[CloudRaster, ...] = ()
    cloud_polygons: Any = None  # in longitude and latitude
    passed_over: dict[str, str] = field(default_factory=dict)  # each file, with the reason
    items_without_mask: tuple[str, ...] = ()  # STAC items that list a mask that is missing

    @cached_property
    def outline(self) -> Any:
        """The imaged area, in longitude and latitude."""
        return shapely.union_all([source.outline for source in self.sources])

    @property
    def pixel_m(self) -> float:
        return float(np.median([source.pixel_m for source in self.sources]))

    def days_at(self, lonlat: Array) -> Array:
        """Return the day of the file that shows at each place; "" where only one day is stated."""
        days = np.full(len(lonlat), "", "U10")
        if self.acquired and " to " in self.acquired:
            points = shapely.STRtree(reproject(shapely.points(lonlat), LONLAT, LONLAT))
            for source in reversed(self.sources):
                days[points.query(source.outline, "intersects")] = source.acquired or ""
        return days

    @property
    def cloud_mask_files(self) -> list[str]:
        return sorted({source.cloud_mask for source in self.sources if source.cloud_mask})

    @cached_property
    def fingerprint(self) -> str:
        """A key that changes whenever a file, or the way that it is read, changes."""
        files = [
            (s.stamp, s.crs, s.transform[:6], s.width, s.height, s.bands.rgb) for s in self.sources
        ]
        paths = self.cloud_mask_files
        masks = [remote_stamp(path) if is_url(path) else file_stamp(path) for path in paths]
        return hashlib.sha256(repr((files, masks)).encode()).hexdigest()[:20]

    @cached_property
    def content_key(self) -> str:
        """A key for the content, which stays the same when the files are copied or moved."""
        stamps = sorted(s.stamp if is_url(s.path) else content_stamp(s.path) for s in self.sources)
        return hashlib.sha256(repr(stamps).encode()).hexdigest()[:20]


def is_raster_mask(path: str) -> bool:
    return suffix_of(path) in RASTER_MASK_SUFFIXES


def open_scene(
    location: str,
    *,
    bands: tuple[int, ...] | None = None,
    crs: str | None = None,
    cloud_mask: str | None = None,
    acquired: str | None = None,
    before: str | None = None,
) -> Scene:
    """Open and check every file. Cloud masks that are polygons are left for the caller to read."""
    files = find_scene_files(location)
    if cloud_mask:
        files = [replace(file, cloud_mask=cloud_mask, item_without_mask=None) for file in files]
    sources, passed_over = select_sources(
        files, bands, crs, on=parse_date(acquired or ""), before=before
    )
    name = without_secrets(location)
    if acquired and not parse_date(acquired):
        raise InputError(name, f"{acquired!r} is not a date", "Write it as YYYY-MM-DD")
    scene = scene_of(name, sources, crs, has_own_masks=not cloud_mask)
    items = dict.fromkeys(file.item_without_mask for file in files)
    day = parse_date(acquired) if acquired else scene.acquired
    unmasked = tuple(filter(None, items))
    return replace(scene, acquired=day, passed_over=passed_over, items_without_mask=unmasked)


def scene_of(
    name: str, sources: Sequence[Source], crs: str | None = None, *, has_own_masks: bool = True
) -> Scene:
    """Make a scene of files that are already opened."""
    days = sorted({source.acquired for source in sources if source.acquired})
    tagged = " to ".join(sorted({*days[:1], *days[-1:]})) or None
    masks = sorted({s.cloud_mask for s in sources if s.cloud_mask and is_raster_mask(s.cloud_mask)})
    return Scene(
        name=name,
        sources=tuple(sources),
        stretch=estimate_stretch(sources),
        acquired=tagged,
        cloud_rasters=tuple(
            open_cloud_raster(mask, crs, from_provider=has_own_masks) for mask in masks
        ),
    )
